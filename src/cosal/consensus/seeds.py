"""Decide what the group is about: find one thing that every photo has a good match for."""

from collections.abc import Mapping

import numpy as np

from cosal.consensus.description import PARTS, unit
from cosal.consensus.evidence import usual_similarity
from cosal.consensus.gallery import Gallery
from cosal.core.types import Array

CANDIDATES = 96
WEAKEST_SHARE = 0.5  # Only the weaker matches count, so a thing in every photo beats one that is clear in most.
OBJECTNESS_POWER = 0.3  # Enough to rule out sky and grass, but not a fork or a couch.
TEMPERATURE, LEAST_AFFINITY = 0.025, 0.3
BACKDROP_OBJECTNESS, BACKDROP_SIMILARITY = 0.015, 0.6
LEAST_SIMILARITY = 0.3
UNLIKE, AS_PLAINLY, AS_COMMON = 0.55, 0.8, 0.85
RIDGE, UNLABELLED_WEIGHT = 1.5, 0.05


def find_seeds(gallery: Gallery, allowed: Array | None = None) -> Array:
    """Return photos x parts, from 0 to 1: where each photo shows the common thing. `allowed` limits the candidates."""
    parts, objectness = gallery.parts, gallery.objectness
    count, every_photo = len(parts), np.arange(len(parts))
    flat = parts.reshape(count * PARTS, -1)

    def similarities(vectors: Array) -> Array:
        return (vectors @ flat.T).reshape(len(vectors), count, PARTS)

    commonness = (similarities(flat).max(axis=2).sum(axis=1) - 1).clip(min=0)
    candidates = np.argsort(-promise(commonness, objectness.ravel()), kind="stable")
    if allowed is not None:
        candidates = candidates[allowed.ravel()[candidates]]
    concepts = flat[candidates[:CANDIDATES]]
    for _ in range(2):
        matches = (similarities(concepts) + 0.05 * objectness).argmax(axis=2)
        matched = parts[every_photo, matches]
        concepts = unit(matched.sum(axis=1))

    agreement = np.einsum("cpd,cpd->cp", unit(matched.sum(axis=1, keepdims=True) - matched), matched)
    weakest = np.sort(agreement, axis=1)[:, : max(2, int(WEAKEST_SHARE * count))].mean(axis=1)
    scores = promise(weakest, objectness[every_photo, matches].mean(axis=1))
    if allowed is not None:
        scores *= allowed[every_photo, matches].mean(axis=1)
    # Runners-up that resemble the winner are other parts of the same thing, and they fill its seeds out.
    votes = np.exp((scores - scores.max()) / TEMPERATURE) * (concepts @ concepts[scores.argmax()] > LEAST_AFFINITY)
    trust = _trust(agreement, np.maximum(np.median(agreement, axis=1, keepdims=True), 0.05))
    seeds = np.zeros((count, PARTS), np.float32)
    np.maximum.at(seeds, (every_photo[None], matches), (votes[:, None] * trust).astype(np.float32))
    return seeds


def promise(commonness: Array, objectness: Array) -> Array:
    """Return a score that ranks things by how common they are, with a mild preference for objects."""
    return commonness * (0.05 + objectness) ** OBJECTNESS_POWER


def follow_labels(gallery: Gallery, shares: Mapping[int, Array]) -> Array:
    """Return seeds that agree with labels. `shares` has, for some photos, how much of each part their label covers."""
    labelled, covered = list(shares), np.stack(list(shares.values()))
    if not covered.any():
        return _avoiding(gallery, labelled)
    seeds, weights = (
        np.zeros(gallery.areas.shape, np.float32),
        np.full(gallery.areas.shape, UNLABELLED_WEIGHT, np.float32),
    )
    seeds[labelled] = np.minimum(1, covered / np.maximum(covered.max(axis=1, keepdims=True), 0.1))
    weights[labelled] = 1 + 3 * seeds[labelled]
    others = np.setdiff1d(np.arange(len(seeds)), labelled)
    parts = gallery.through(gallery.whitening()).parts.reshape(seeds.size, -1)
    parts = parts - parts.mean(axis=0)
    # A classifier of the labelled parts picks each other photo's best, and then learns from those too.
    for _ in range(2 if len(others) else 0):
        weighted = parts.T * weights.ravel()
        classifier = np.linalg.solve(
            weighted @ parts + RIDGE * np.eye(len(weighted), dtype=np.float32), weighted @ seeds.ravel()
        )
        scores = (parts @ classifier).reshape(seeds.shape)[others]
        best = np.maximum(scores.max(axis=1, keepdims=True), 1e-6)
        seeds[others] = np.clip(2 * scores / best - 0.6, 0, 1) * _trust(best, np.median(best))
        weights[others] = UNLABELLED_WEIGHT + 0.7 * seeds[others]
    # People label the oddest photos. The group's own seeds know the usual object better, if the labels bear them out.
    own = find_seeds(gallery)[others]
    similarity = gallery.parts[labelled] @ unit(np.tensordot(own, gallery.parts[others], 2))
    inside, outside = (np.where(side, similarity, 0).max(axis=1) for side in (seeds[labelled] >= 0.6, covered < 0.1))
    if (inside - outside)[covered.any(axis=1)].mean() > 0:
        seeds[others] = np.maximum(own, seeds[others] / 2)
    return seeds


def _avoiding(gallery: Gallery, empty: list[int]) -> Array:
    """Return the group's own seeds, or the next best if a photo that lacks the object shows them as plainly as any."""
    seeds = find_seeds(gallery)
    seeds[empty] = 0
    similarity = (gallery.parts @ gallery.parts[empty].reshape(len(empty) * PARTS, -1).T).max(axis=2)
    shown = (gallery.parts[empty] @ unit(np.tensordot(seeds, gallery.parts, 2))).max()
    if seeds.any() and shown >= AS_PLAINLY * usual_similarity(gallery, seeds):
        others = find_seeds(gallery, similarity <= np.maximum(UNLIKE, similarity.min()))
        others[empty] = 0
        if others.any() and usual_similarity(gallery, others) >= AS_COMMON * usual_similarity(gallery, seeds):
            return others
    return seeds


def _trust(match: Array, usual: Array) -> Array:
    """A photo whose best match is far weaker than usual may not show the thing at all."""
    return np.clip(2.5 * match / usual - 0.75, 0, 1)


def are_on_backdrop(gallery: Gallery, seeds: Array) -> bool:
    """Return whether the seeds are much the same everywhere, and nothing like an object."""
    # One photo has no weight: where there is no object at all, some patch of backdrop always stands out.
    objectness = float(np.sort(seed_objectness(gallery, seeds, axis=1))[:-1].mean())
    return objectness < BACKDROP_OBJECTNESS and usual_similarity(gallery, seeds) > BACKDROP_SIMILARITY


def are_on_shared_object(gallery: Gallery, seeds: Array) -> bool:
    return usual_similarity(gallery, seeds) >= LEAST_SIMILARITY and not are_on_backdrop(gallery, seeds)


def seed_objectness(gallery: Gallery, seeds: Array, axis: int | None = None) -> Array:
    return (seeds * gallery.objectness).sum(axis) / (seeds.sum(axis) + 1e-6)
