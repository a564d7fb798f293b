"""A gallery is a group's reference photos, reduced to their candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cosal.consensus.candidates import PROJECTED, Candidates, Trait
from cosal.core.types import Array

NEAR_DUPLICATE = 0.93  # Saved again, resized or cropped a little, a photo keeps a sameness above this.
SAME_PHOTO = 0.995


@dataclass(frozen=True, eq=False)
class Gallery:
    candidates: Candidates
    labelled: Array
    """It says which photos have a label."""

    @classmethod
    def of(cls, photos: Sequence[Candidates], labelled: Sequence[int] = ()) -> Gallery:
        return cls(Candidates.stack(photos), np.isin(np.arange(len(photos)), labelled))

    def __len__(self) -> int:
        return len(self.labelled)

    @cached_property
    def projected(self) -> Array:
        """Return all candidates' descriptors without their colours, one a row."""
        return self.candidates.descriptors[..., :PROJECTED].reshape(-1, PROJECTED).copy()

    @cached_property
    def spread(self) -> tuple[Array, Array]:
        """Return the mean of `projected`, and its covariance, shrunk halfway to a sphere."""
        centre = self.projected.mean(axis=0)
        rows = self.projected - centre
        covariance = rows.T @ rows / len(rows)
        return centre, covariance + (covariance.diagonal().mean() + 1e-6) * np.eye(PROJECTED, dtype=np.float32)

    def similarities(self, descriptors: Array) -> Array:
        """Return photos x their candidates x these descriptors: the mean of the two projected cosines."""
        return (self.projected @ (descriptors[:, :PROJECTED].T / 2)).reshape(len(self), -1, len(descriptors))

    def sameness(self, photo: Candidates, similarities: Array) -> Array:
        """Return, for each gallery photo, how fully it and `photo` match each other, in background and in objects."""
        found_there = _weights(photo) @ similarities.max(axis=1).T
        found_here = (_weights(self.candidates) * similarities.max(axis=2)).sum(axis=2)
        return np.minimum(found_there, found_here).min(axis=0)


def sort_into_duplicates(photos: Sequence[Candidates]) -> list[list[int]]:
    """Put each photo's index with that of the first earlier one that it is a near copy of."""
    gallery = Gallery.of(photos)
    duplicate_sets: dict[int, list[int]] = {}
    for index, photo in enumerate(photos):
        sameness = gallery.sameness(photo, gallery.similarities(photo.descriptors))
        duplicate_sets.setdefault(
            next((first for first in duplicate_sets if sameness[first] >= NEAR_DUPLICATE), index), []
        ).append(index)
    return list(duplicate_sets.values())


def _weights(photos: Candidates) -> Array:
    """Return two weightings of the candidates: the regions by area, and by their share of the saliency."""
    weights = (
        (1 - photos.trait(Trait.IS_OBJECT))
        * photos.areas
        * np.stack([np.ones_like(photos.areas), photos.trait(Trait.SALIENCY) + 1e-3])
    )
    return weights / weights.sum(axis=-1, keepdims=True)
