"""Candidates are what a group chooses among: a photo's whole objects, and regions for things that have no instances."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np

from cosal.consensus.projection import Projection, unit
from cosal.core.maps import resize
from cosal.core.types import Array, Pixels
from cosal.networks.sizes import APPEARANCE, GRID, OBJECTS, REGIONS, SEMANTIC

COLOUR_BINS = 4 * 6 * 6
PROJECTED = SEMANTIC + APPEARANCE
CHANNELS = slice(0, SEMANTIC), slice(SEMANTIC, PROJECTED), slice(PROJECTED, None)
_SAMPLES = 4  # Colour samples along a patch's side.
_CHROMA_BINS = np.digitize(np.arange(256), [106, 122, 134, 148, 168]).astype(np.uint8)
_FROM_CENTRE = np.abs(np.indices((GRID, GRID)).reshape(2, -1) - (GRID - 1) / 2).max(axis=0).astype(np.float32)


class Trait(IntEnum):
    """These are the columns of `Candidates.traits`. Each runs from about 0 to 1."""

    IOU = 0
    OBJECTNESS = 1
    IS_OBJECT = 2
    SALIENCY = 3
    SHARE_OF_SALIENCY = 4
    SIZE = 5
    """It is the fourth root of the share of the photo."""
    ON_BORDER = 6
    OFF_CENTRE = 7


class Candidates(NamedTuple):
    """Each array is candidates x channels, objects first. For several photos, each has one more axis in front."""

    features: Array
    """These are the backbone's, averaged under each mask. Saved models keep them, since no training changes them."""
    context: Array
    """This is the photo's mean feature."""
    descriptors: Array
    """Each joins three unit vectors, at `CHANNELS`: the projection's two, and the root of each colour's share."""
    traits: Array

    @classmethod
    def of(
        cls, covers: Array, scores: Array, patches: Array, saliency: Array, colours: Array, projection: Projection
    ) -> Candidates:
        """Describe masks, which are candidates x patches, from the objects' scores and what each patch shows."""
        areas, weights = covers.sum(axis=1) + 1e-3, np.square(covers) + 1e-9
        weights /= weights.sum(axis=1, keepdims=True)
        on_border = _FROM_CENTRE.max() == _FROM_CENTRE
        traits = [
            *np.pad(np.column_stack([scores, np.ones(OBJECTS)]), ((0, REGIONS), (0, 0))).T,
            weights @ saliency,
            covers @ saliency / (saliency.sum() + 1),
            (areas / GRID**2) ** 0.25,
            np.sqrt(covers[:, on_border].mean(axis=1)),
            weights @ _FROM_CENTRE / (GRID / 2),
        ]
        pooled = (weights @ patches).astype(np.float16), patches.mean(axis=0), np.sqrt(weights @ colours)
        return cls.described(*pooled, np.stack(traits, 1, dtype=np.float32), projection)

    @classmethod
    def described(
        cls, features: Array, context: Array, colours: Array, traits: Array, projection: Projection
    ) -> Candidates:
        return cls(features, context, np.hstack([projection(features, context), colours]), traits)

    @classmethod
    def stack(cls, photos: Sequence[Candidates]) -> Candidates:
        return cls(*map(np.stack, zip(*photos, strict=True)))

    def trait(self, trait: Trait) -> Array:
        return self.traits[..., trait]

    @property
    def standing(self) -> Array:
        """Return how much like an object each is, by itself."""
        return np.maximum(self.trait(Trait.OBJECTNESS), self.trait(Trait.SALIENCY) / 2)

    @property
    def areas(self) -> Array:
        """Return the shares of the photo."""
        return self.trait(Trait.SIZE) ** 4


def choose_objects(covers: Array, scores: Array) -> Array:
    """Return the places of the best proposals. Each counts the less, the more of it a better one has (Matrix NMS)."""
    worth = np.sqrt(scores.prod(axis=1))
    overlaps = np.where(worth[:, None] < worth, ious(covers, covers), 0).max(axis=1)
    return np.argsort(-worth * np.maximum(1 - overlaps / 0.75, 1e-3 * (1 - overlaps)), kind="stable")[:OBJECTS]


def find_regions(descriptors: Array) -> Array:
    """Return regions x patches, by spherical k-means from far-apart starts, so that a small thing gets its own."""
    nearest, starts = descriptors @ unit(descriptors.mean(axis=0)), []
    for _ in range(REGIONS):
        starts.append(nearest.argmin())
        nearest = np.maximum(nearest, descriptors @ descriptors[starts[-1]])
    centres = descriptors[starts]
    for _ in range(3):
        covers = np.eye(REGIONS, dtype=np.float32)[:, (descriptors @ centres.T).argmax(axis=1)]
        centres = unit(covers @ descriptors)
    return covers


def similarities(first: Array, second: Array) -> list[Array]:
    """Return, for each channel, the cosine of each of the first descriptors with each of the second."""
    return [first[..., part] @ second[..., part].swapaxes(-1, -2) for part in CHANNELS]


def paired_similarities(first: Array, second: Array) -> list[Array]:
    return [np.einsum("...i,...i", first[..., part], second[..., part]) for part in CHANNELS]


def normalised(sums: Array) -> Array:
    return np.concatenate([unit(sums[..., part]) for part in CHANNELS], axis=-1)


def ious(first: Array, second: Array) -> Array:
    """Return the soft IoU of each of the first masks with each of the second. It is 1 for equal ones."""
    shared = first @ second.T
    return shared / (np.square(first).sum(axis=1)[:, None] + np.square(second).sum(axis=1) - shared + 1e-6)


def shares_inside(first: Array, second: Array) -> Array:
    """Return how much of each of the first masks lies in each of the second."""
    return np.minimum(first @ second.T / (np.square(first).sum(axis=1, keepdims=True) + 1e-6), 1)


def colour_bins(pixels: Pixels) -> Array:
    """Return patches x samples."""
    lab = cv2.cvtColor(resize(pixels, (GRID * _SAMPLES, GRID * _SAMPLES)), cv2.COLOR_RGB2Lab)
    bins = lab[..., 0] // 64 * 36 + _CHROMA_BINS[lab[..., 1]] * 6 + _CHROMA_BINS[lab[..., 2]]
    return bins.reshape(GRID, _SAMPLES, GRID, _SAMPLES).swapaxes(1, 2).reshape(GRID * GRID, -1)


def colour_shares(bins: Array) -> Array:
    """Return patches x bins."""
    cells = np.arange(len(bins))[:, None] * COLOUR_BINS + bins
    counts = np.bincount(cells.ravel(), minlength=len(bins) * COLOUR_BINS)
    return counts.reshape(len(bins), -1).astype(np.float32) / bins.shape[1]
