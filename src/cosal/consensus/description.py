"""A description is one photo as the group sees it: patches, clustered into parts."""

from dataclasses import dataclass, replace
from math import isqrt

import cv2
import numpy as np

from cosal.core.maps import resize
from cosal.core.types import Array, Pixels

GRID = 24  # Patches along a side, as the decoder was trained.
PARTS = 40
COLOUR_BINS = 4 * 6 * 6
_SAMPLES = 4  # Colour samples along a patch's side.
_CHROMA_BINS = np.digitize(np.arange(256), [106, 122, 134, 148, 168]).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Description:
    descriptors: Array
    """They are patches x channels, of unit length."""
    objectness: Array
    """It gives, for each patch, the probability that it shows some object, common or not."""
    colours: Array
    """They are colour bins, patches x samples."""
    part_of: Array
    """This is each patch's part."""
    parts: Array
    """They are parts x channels, of unit length."""

    @classmethod
    def of(cls, descriptors: Array, objectness: Array, pixels: Pixels) -> "Description":
        return cls(descriptors, objectness, _colour_bins(pixels, isqrt(len(descriptors))), *_cluster(descriptors))

    @property
    def grid(self) -> int:
        return isqrt(len(self.part_of))

    @property
    def areas(self) -> Array:
        """Return the parts' areas in patches of the training grid, whatever this photo's own grid."""
        return np.bincount(self.part_of, minlength=PARTS).astype(np.float32) * (GRID / self.grid) ** 2

    def through(self, whitening: Array) -> "Description":
        return replace(self, descriptors=unit(self.descriptors @ whitening), parts=unit(self.parts @ whitening))

    def part_means(self, values: Array) -> Array:
        sums, counts = (np.bincount(self.part_of, weights, PARTS) for weights in (values, None))
        return (sums / np.maximum(counts, 1)).astype(np.float32)

    def part_colours(self) -> Array:
        """Return parts x bins: the share of each part that has each colour."""
        return self._colour_shares(self.part_of, PARTS)

    def patch_colours(self) -> Array:
        """Return patches x bins, of unit length: the root of each colour's share."""
        return np.sqrt(self._colour_shares(np.arange(self.grid**2), self.grid**2))

    def _colour_shares(self, owners: Array, count: int) -> Array:
        cells = owners[:, None] * COLOUR_BINS + self.colours
        counts = np.bincount(cells.ravel(), minlength=count * COLOUR_BINS).reshape(count, -1).astype(np.float32)
        return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def unit(vectors: Array) -> Array:
    return vectors / np.sqrt(np.maximum(np.einsum("...i,...i", vectors, vectors), 1e-12))[..., None]


def _cluster(descriptors: Array) -> tuple[Array, Array]:
    """Run spherical k-means from far-apart starts, so that a small object gets a part of its own."""
    nearest, starts = descriptors @ unit(descriptors.mean(axis=0)), []
    for _ in range(PARTS):
        starts.append(nearest.argmin())
        nearest = np.maximum(nearest, descriptors @ descriptors[starts[-1]])
    parts = descriptors[starts]
    for _ in range(3):
        part_of = (descriptors @ parts.T).argmax(axis=1)
        parts = unit(np.eye(PARTS, dtype=np.float32)[part_of].T @ descriptors)
    return part_of, parts


def _colour_bins(pixels: Pixels, grid: int) -> Array:
    lab = cv2.cvtColor(resize(pixels, (grid * _SAMPLES, grid * _SAMPLES)), cv2.COLOR_RGB2Lab)
    bins = lab[..., 0] // 64 * 36 + _CHROMA_BINS[lab[..., 1]] * 6 + _CHROMA_BINS[lab[..., 2]]
    return bins.reshape(grid, _SAMPLES, grid, _SAMPLES).swapaxes(1, 2).reshape(grid * grid, -1)
