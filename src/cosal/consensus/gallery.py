"""A gallery is a group's reference photos, reduced to their parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cosal.consensus.description import PARTS, Description, unit
from cosal.core.types import Array

NEAR_DUPLICATE = 0.9  # Saved again, resized or cropped a little, a photo keeps a sameness above this.
SAME_PHOTO = 0.99
WHITENING = 0.15  # The power of each direction's variance that divides it. At 0.5, all would be equal.


@dataclass(frozen=True, eq=False)
class Gallery:
    """Every array is photos x parts (x channels)."""

    parts: Array
    areas: Array
    objectness: Array
    colours: Array

    @classmethod
    def of(cls, photos: Sequence[Description]) -> "Gallery":
        return cls(
            np.stack([photo.parts for photo in photos]),
            np.stack([photo.areas for photo in photos]),
            np.stack([photo.part_means(photo.objectness) for photo in photos]),
            np.stack([photo.part_colours() for photo in photos]),
        )

    def whitening(self) -> Array:
        """Return a matrix that damps the directions which all of a group's parts share, such as those of "kitchen"."""
        shares = np.sqrt(self.areas) / np.sqrt(self.areas).sum()
        rows = (self.parts * np.sqrt(shares)[..., None]).reshape(shares.size, -1)
        variances, axes = np.linalg.eigh(rows.T @ rows)
        return (axes * (variances + variances.mean()) ** -WHITENING) @ axes.T

    def through(self, whitening: Array) -> "Gallery":
        return replace(self, parts=unit(self.parts.reshape(-1, len(whitening)) @ whitening).reshape(self.parts.shape))

    def similarities(self, photo: Description) -> Array:
        """Return gallery photos x their parts x the photo's parts."""
        return (self.parts.reshape(-1, self.parts.shape[2]) @ photo.parts.T).reshape(-1, PARTS, PARTS)

    def sameness(self, photo: Description) -> Array:
        """Return, for each gallery photo, how fully it and `photo` match each other, in background and in objects."""
        areas, similarities = photo.areas, self.similarities(photo)
        ours = np.stack([areas, areas * (photo.part_means(photo.objectness) + 1e-3)])
        theirs = np.stack([self.areas, self.areas * (self.objectness + 1e-3)])
        found_there = ours @ similarities.max(axis=1).T / ours.sum(axis=1, keepdims=True)
        found_here = (theirs * similarities.max(axis=2)).sum(axis=2) / theirs.sum(axis=2)
        return np.minimum(found_there, found_here).min(axis=0)

    def place_of(self, photo: Description, duplicate_threshold: float) -> int:
        """Return the gallery's copy of this photo, or one past the last photo."""
        return self.place_of_any([photo], duplicate_threshold)

    def place_of_any(self, crops: Sequence[Description], duplicate_threshold: float) -> int:
        """Return the gallery's closest copy of any of one photo's crops, or one past the last photo."""
        return int(np.append(np.max([self.sameness(each) for each in crops], axis=0), duplicate_threshold).argmax())


def sort_into_duplicates(photos: Sequence[Description]) -> list[list[int]]:
    """Put each photo's index with that of the first earlier one that it is a near copy of."""
    gallery = Gallery.of(photos)
    duplicate_sets: dict[int, list[int]] = {}
    for index, photo in enumerate(photos):
        sameness = gallery.sameness(photo)
        duplicate_sets.setdefault(
            next((first for first in duplicate_sets if sameness[first] >= NEAR_DUPLICATE), index), []
        ).append(index)
    return list(duplicate_sets.values())
