"""Work out what a group's photos say about each patch of one photo, given a guess at where their object is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cosal.consensus.description import PARTS, Description, unit
from cosal.consensus.gallery import Gallery
from cosal.core.types import Array

RIDGE = 3.0


@dataclass(frozen=True, eq=False)
class Comparison:
    """It sets one photo against a gallery. The photo itself, or a near duplicate, is no evidence and is left out."""

    photo: Description
    own: int
    """This is the gallery's copy of this photo, or one past the last photo."""
    others: Array
    semantic: Array
    """It is other photos x their parts x this photo's parts."""
    visual: Array
    """It is the same, lowered where the colours differ."""

    @classmethod
    def of(cls, photo: Description, gallery: Gallery, own: int) -> "Comparison":
        similarities = gallery.similarities(photo)
        others = np.flatnonzero(np.arange(len(similarities)) != own)
        colour = np.sqrt(gallery.colours[others]) @ np.sqrt(photo.part_colours()).T
        return cls(photo, own, others, similarities[others], similarities[others] * colour)


class Cues(NamedTuple):
    """Cues are what one set of prototypes says about each patch of a photo."""

    score: Array
    """This is the classifier's score, where a usual photo's best part has 1."""
    own_score: Array
    """It is the same, where this photo's best patch has 1."""
    similarity: Array
    """This is the similarity to the object's prototype, where a usual photo's best part has 1."""
    rest: Array
    """It is 11 x patches: plain similarities, matches and colours."""


class Prototypes:
    """They follow from a guess at which parts of the gallery are the common object.

    Arrays with one row more than the gallery has photos leave out photo i in row i, and none in the last.
    """

    def __init__(self, gallery: Gallery, weights: Array) -> None:
        """`weights` is photos x parts, from 0 to 1."""
        self.weights = weights
        sizes = np.sqrt(gallery.areas)
        inside, outside = weights * sizes, (1 - weights) * sizes
        self.classifiers, self.offsets = _ridge_leaving_each_out(gallery.parts, weights, sizes)
        self.prototypes, self.backgrounds = _prototypes(gallery, weights), _prototypes(gallery, 1 - weights)
        scores = np.einsum("pkd,pd->pk", gallery.parts, self.classifiers[:-1]) + self.offsets[:-1, None]
        self.usual_score, self.usual_similarity = _usual_best(scores, weights), usual_similarity(gallery, weights)
        self.colours, self.background_colours = (
            (_shares(side * sizes)[:, None] @ gallery.colours)[:, 0] for side in (inside, outside)
        )

    def cues(self, comparison: Comparison) -> Cues:
        photo, own, others = comparison.photo, comparison.own, comparison.others
        directions = np.stack([self.classifiers[own], self.prototypes[own], self.backgrounds[own]])
        score, similarity, background = directions @ photo.descriptors.T
        score += self.offsets[own]

        weights = np.minimum(1.5 * self.weights[others], 1)
        shows_object = _shows_object(weights)
        penalty = (1 - weights[shows_object])[..., None]
        semantic, visual = (
            np.sort((similarity[shows_object] - penalty).max(axis=1).clip(min=0), axis=0)
            for similarity in (comparison.semantic, comparison.visual)
        )
        quarter = -(-len(semantic) // 4)
        by_part = [
            semantic.mean(axis=0),
            semantic[-quarter:].mean(axis=0),
            semantic[: 2 * quarter].mean(axis=0),
            visual.mean(axis=0),
            visual[: 2 * quarter].mean(axis=0),
            (comparison.semantic - weights[..., None]).max(axis=1).mean(axis=0),
        ]

        colours = self.colours[others][shows_object] + 2e-3
        usual_colours = np.log(colours.mean(axis=0))
        by_colour = [
            (usual_colours - np.log(self.background_colours[others].mean(axis=0) + 2e-3)) / 6,
            (np.log(colours).mean(axis=0) - usual_colours) / 2,
        ]
        by_patch = [similarity, background, np.full_like(score, self.usual_similarity)]
        colour_cues = np.array(by_colour)[:, photo.colours].mean(axis=2)
        return Cues(
            np.clip(score / self.usual_score, -1, 2),
            np.clip(score / max(score.max(), 0.02), -1, 1),
            np.clip(similarity / self.usual_similarity, -1, 2),
            np.vstack([*by_patch, np.array(by_part)[:, photo.part_of], colour_cues]),
        )


def usual_similarity(gallery: Gallery, weights: Array) -> float:
    """Return how like the other photos' object the best part of a usual photo is."""
    return _usual_best(np.einsum("pkd,pd->pk", gallery.parts, _prototypes(gallery, weights)[:-1]), weights)


def _usual_best(values: Array, weights: Array) -> float:
    return max(float(np.median(values.max(axis=1)[_shows_object(weights)])), 0.02)


def _shows_object(weights: Array) -> Array:
    return weights.max(axis=1) >= 0.5 * weights.max()


def _prototypes(gallery: Gallery, weights: Array) -> Array:
    return unit(_leaving_each_out(_shares(weights * np.sqrt(gallery.areas))[:, None] @ gallery.parts)[:, 0])


def _shares(weights: Array) -> Array:
    """Scale each photo's weights to sum to 1, unless they are so slight that the photo should not count."""
    return weights / (weights.sum(axis=1, keepdims=True) + 0.5)


def _leaving_each_out(terms: Array) -> Array:
    total = terms.sum(axis=0, keepdims=True)
    return np.concatenate([total - terms, total])


def _ridge_leaving_each_out(parts: Array, targets: Array, sizes: Array) -> tuple[Array, Array]:
    """Fit a weighted ridge regression. Each photo is taken out by Woodbury's identity, not by fitting again."""
    channels = parts.shape[2]
    mean, centre = (targets * sizes).sum() / sizes.sum(), np.tensordot(sizes, parts, 2) / sizes.sum()
    rows, values = (parts - centre) * np.sqrt(sizes)[..., None], (targets - mean) * np.sqrt(sizes)
    flat = rows.reshape(-1, channels)
    inverse = np.linalg.inv(flat.T @ flat + RIDGE * np.eye(channels, dtype=np.float32))
    influence = (flat @ inverse).reshape(rows.shape)
    whole = np.tensordot(values, influence, 2)
    leverage = np.eye(PARTS, dtype=np.float32) - influence @ rows.swapaxes(1, 2)
    residuals = np.linalg.solve(leverage, (values - rows @ whole)[..., None])
    classifiers = np.vstack([whole - (influence * residuals).sum(axis=1), whole])
    return classifiers, mean - classifiers @ centre
