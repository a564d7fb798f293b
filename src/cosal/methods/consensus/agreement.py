"""The rounds in which a group agrees on its object. Training runs this very code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cosal.methods.consensus.description import Description
from cosal.methods.consensus.evidence import Belief, Comparison, Gallery
from cosal.methods.consensus.seeds import find_seeds
from cosal.values import Array

BACKDROP_OBJECTNESS, BACKDROP_LIKENESS = 0.015, 0.6
LEAST_LIKENESS = 0.3
PLAIN_STRAY = 0.2
SEED_LIKENESS_CUE = 9


class Question(NamedTuple):
    """What the selector is given for one photo."""

    cues: Array
    """Channels x rows x columns."""
    members: Array
    """Patches x parts: each patch's soft assignment."""
    kinship: Array
    """Parts x parts, with rows that sum to 1: how much each part resembles the others in this photo."""

    @property
    def seed_likeness(self) -> float:
        """How like the seeds the photo's best three patches are, where a usual photo of the group has 1."""
        return float(np.sort(self.cues[SEED_LIKENESS_CUE], axis=None)[-3:].mean())


class Answer(NamedTuple):
    logits: Array
    """Rows x columns: where the object is, supposing that it is there."""
    presence: float
    """The probability that it is there."""
    quality: float
    """The expected Jaccard."""


@dataclass(frozen=True, eq=False)
class Agreement:
    gallery: Gallery
    same_shot: float
    """The sameness from which a gallery photo is no evidence for a photo."""
    anchor: Belief
    """The seeds. They stay fixed, so that the rounds cannot drift to another object."""
    latest: Belief
    rounds: int = 0
    has_strays: bool = False
    """Whether some photo plainly lacked the object in the last round."""

    @classmethod
    def start(cls, photos: Sequence[Description], same_shot: float, allowed: Array | None = None) -> "Agreement":
        gallery = Gallery.of(photos)
        return cls(
            gallery, same_shot, Belief(gallery, find_seeds(photos, allowed)), Belief(gallery, gallery.objectness)
        )

    @property
    def is_on_backdrop(self) -> bool:
        """Whether the seeds are much the same everywhere, and nothing like an object."""
        # One photo has no say: where there is no object at all, some patch of backdrop always stands out.
        objectness = float(np.sort(self._seed_objectness(axis=1))[:-1].mean())
        return objectness < BACKDROP_OBJECTNESS and self.anchor.usual_likeness > BACKDROP_LIKENESS

    @property
    def is_on_shared_object(self) -> bool:
        return self.anchor.usual_likeness >= LEAST_LIKENESS and not self.is_on_backdrop

    def _seed_objectness(self, axis: int | None = None) -> Array:
        seeds = self.anchor.weights
        return (seeds * self.gallery.objectness).sum(axis) / (seeds.sum(axis) + 1e-6)

    def revised(self, photos: Sequence[Description], answers: Sequence[Answer]) -> "Agreement":
        weights = [
            photo.part_means(probability(answer.logits).ravel()) * np.float32(min(1, 2 * answer.presence))
            for photo, answer in zip(photos, answers, strict=True)
        ]
        has_strays = min(answer.presence for answer in answers) < PLAIN_STRAY
        return replace(
            self, has_strays=has_strays, latest=Belief(self.gallery, np.stack(weights)), rounds=self.rounds + 1
        )

    def questioner(self, photo: Description) -> Callable[["Agreement"], Question]:
        """Work out once whatever the rounds do not change, and return what asks about a photo in any of them."""
        comparison = Comparison.of(photo, self.gallery, self.same_shot)
        grid = photo.descriptors.reshape(photo.grid, photo.grid, -1)
        constants = [1 / len(comparison.others), float(self._seed_objectness())]
        fixed = np.vstack(
            [
                photo.objectness,
                np.log((photo.objectness + 0.02) / (1.02 - photo.objectness)) / 4,
                comparison.semantic.max(axis=1).mean(axis=0)[photo.part_of],
                *(np.einsum("ijd,ijd->ij", grid, np.roll(grid, 1, axis)).ravel() for axis in (0, 1)),
                np.outer(constants, np.ones(photo.grid**2)),
                self.anchor.cues(comparison),
            ]
        )
        members = _softmax(photo.descriptors @ photo.parts.T / 0.05)
        kinship = _softmax(photo.parts @ photo.parts.T / 0.15 + np.log(photo.areas + 1e-3) / 2)

        def ask(agreement: "Agreement") -> Question:
            is_first = np.full(photo.grid**2, agreement.rounds == 0)
            cues = np.vstack([fixed, agreement.latest.cues(comparison), is_first], dtype=np.float32)
            return Question(cues.reshape(-1, photo.grid, photo.grid), members, kinship)

        return ask


def probability(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _softmax(logits: Array) -> Array:
    weights = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
    return weights / weights.sum(axis=1, keepdims=True)
