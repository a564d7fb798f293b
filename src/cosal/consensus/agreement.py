"""A group agrees on its object in rounds. Training runs this very code."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cosal.consensus.description import Description
from cosal.consensus.evidence import Comparison, Cues, Prototypes
from cosal.consensus.gallery import Gallery
from cosal.consensus.seeds import seed_objectness
from cosal.core.maps import probability
from cosal.core.types import Array


class HeadInputs(NamedTuple):
    arrays: tuple[Array, Array, Array]
    """These are the cues, channels x rows x columns; each patch's soft assignment to the parts; and how much
    each part resembles the others in this photo, in rows that sum to 1."""
    by_seeds: Cues
    photo: Description
    """It is whitened."""


class HeadOutputs(NamedTuple):
    logits: Array
    """These are rows x columns, and say where the object is, supposing that it is there."""
    presence: float
    """This is the probability that it is there."""
    quality: float
    """This is the expected Jaccard."""

    def weights(self, photo: Description) -> Array:
        """Return how far each of the photo's parts is the object."""
        return photo.part_means(probability(self.logits).ravel()) * np.float32(min(1, 2 * self.presence))


@dataclass(frozen=True, eq=False)
class Agreement:
    whitening: Array
    gallery: Gallery
    """It is whitened."""
    anchor: Prototypes
    """These are the seeds. They stay fixed, so that the rounds cannot drift to another object."""
    latest: Prototypes
    rounds: int = 0

    @classmethod
    def start(cls, gallery: Gallery, seeds: Array, whitening: Array) -> "Agreement":
        seen = gallery.through(whitening)
        return cls(whitening, seen, Prototypes(seen, seeds), Prototypes(seen, gallery.objectness))

    def revised(self, weights: Array) -> "Agreement":
        """Take photos x parts of weights, which say how far each part is now held to be the object."""
        return replace(self, latest=Prototypes(self.gallery, weights), rounds=self.rounds + 1)

    def input_maker(self, photo: Description, own: int) -> Callable[["Agreement"], HeadInputs]:
        """Work out once whatever the rounds do not change, and return what makes a photo's inputs in any of them.

        `own` is the photo's place in the gallery, as `Gallery.place_of` gives it.
        """
        photo = photo.through(self.whitening)
        comparison = Comparison.of(photo, self.gallery, own)
        grid = photo.descriptors.reshape(photo.grid, photo.grid, -1)
        constants = [1 / len(comparison.others), float(seed_objectness(self.gallery, self.anchor.weights))]
        by_seeds = self.anchor.cues(comparison)
        fixed = np.vstack(
            [
                photo.objectness,
                np.log((photo.objectness + 0.02) / (1.02 - photo.objectness)) / 4,
                comparison.semantic.max(axis=1).mean(axis=0)[photo.part_of],
                *(np.einsum("ijd,ijd->ij", grid, np.roll(grid, 1, axis)).ravel() for axis in (0, 1)),
                np.outer(constants, np.ones(photo.grid**2)),
                *by_seeds,
            ]
        )
        members = _softmax(photo.descriptors @ photo.parts.T / 0.05)
        affinity = _softmax(photo.parts @ photo.parts.T / 0.15 + np.log(photo.areas + 1e-3) / 2)

        def make_inputs(agreement: "Agreement") -> HeadInputs:
            is_first = np.full(photo.grid**2, agreement.rounds == 0)
            cues = np.vstack([fixed, *agreement.latest.cues(comparison), is_first], dtype=np.float32)
            return HeadInputs((cues.reshape(-1, photo.grid, photo.grid), members, affinity), by_seeds, photo)

        return make_inputs


def _softmax(logits: Array) -> Array:
    weights = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
    return weights / weights.sum(axis=1, keepdims=True)
