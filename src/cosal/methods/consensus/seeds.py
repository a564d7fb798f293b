"""Decide what the group is about: find one thing that every photo has a good match for."""

from collections.abc import Sequence

import numpy as np

from cosal.methods.consensus.description import PARTS, Description, unit
from cosal.values import Array

CANDIDATES = 96
WEAKEST_SHARE = 0.6  # Only the weaker matches count, so a thing in every photo beats one that is clear in most.
OBJECTNESS_POWER = 0.3  # Enough to rule out sky and grass, but not a fork or a couch.
TEMPERATURE = 0.015


def find_seeds(photos: Sequence[Description], allowed: Array | None = None) -> Array:
    """Photos x parts, from 0 to 1: where each photo shows the common thing. `allowed` limits the candidates."""
    parts = np.stack([photo.parts for photo in photos])
    objectness = np.stack([photo.part_means(photo.objectness) for photo in photos])
    count, every_photo = len(photos), np.arange(len(photos))
    flat = parts.reshape(count * PARTS, -1)

    def similarities(vectors: Array) -> Array:
        return (vectors @ flat.T).reshape(len(vectors), count, PARTS)

    commonness = (similarities(flat).max(axis=2).sum(axis=1) - 1).clip(min=0)
    promise = commonness * (0.05 + objectness.ravel()) ** OBJECTNESS_POWER
    candidates = np.argsort(-promise, kind="stable")
    if allowed is not None:
        candidates = candidates[allowed.ravel()[candidates]]
    concepts = flat[candidates[:CANDIDATES]]
    for _ in range(2):
        matches = (similarities(concepts) + 0.05 * objectness).argmax(axis=2)
        matched = parts[every_photo, matches]
        concepts = unit(matched.sum(axis=1))

    agreement = np.einsum("cpd,cpd->cp", unit(matched.sum(axis=1, keepdims=True) - matched), matched)
    weakest = np.sort(agreement, axis=1)[:, : max(2, int(WEAKEST_SHARE * count))].mean(axis=1)
    scores = weakest * (0.05 + objectness[every_photo, matches].mean(axis=1)) ** OBJECTNESS_POWER
    if allowed is not None:
        scores *= allowed[every_photo, matches].mean(axis=1)
    # Runners-up that resemble the winner are other parts of the same thing, and they fill its seeds out.
    votes = np.exp((scores - scores.max()) / TEMPERATURE) * (concepts @ concepts[scores.argmax()] > 0.4)
    # A photo whose best match is far weaker than usual may not show the thing at all.
    trust = np.clip(2.5 * agreement / np.maximum(np.median(agreement, axis=1, keepdims=True), 0.05) - 0.75, 0, 1)
    seeds = np.zeros((count, PARTS), np.float32)
    np.maximum.at(seeds, (every_photo[None], matches), (votes[:, None] * trust).astype(np.float32))
    return seeds
