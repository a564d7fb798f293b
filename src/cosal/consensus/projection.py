"""A projection turns the backbone's features into the unit vectors by which things are compared."""

from functools import cache
from typing import NamedTuple

import numpy as np

from cosal.core.types import Array
from cosal.networks.heads import read_bundle


class Projection(NamedTuple):
    """Each matrix is inputs x outputs, with one more row for the bias."""

    semantic: Array
    """It was trained to tell classes apart, and also takes the photo's mean feature, so as to discount the scene."""
    appearance: Array
    """These principal axes saw no labels, and keep what tells one thing from another of its class."""

    def __call__(self, features: Array, context: Array) -> Array:
        """Map things x channels to two unit vectors each, the semantic one first. `context` is the photo's mean."""
        features, (own, scene, bias) = features.astype(np.float32), np.split(self.semantic, [len(context), -1])
        semantic = features @ own + (context @ scene + bias)
        return np.hstack([unit(semantic), self.looks(features)])

    def looks(self, features: Array, axes: int | None = None) -> Array:
        """Return the appearance vectors alone, or their first axes."""
        return unit(features.astype(np.float32, copy=False) @ self.appearance[:-1, :axes] + self.appearance[-1, :axes])


@cache
def packaged_projection() -> Projection:
    return Projection(**dict(read_bundle("projection")))


def unit(vectors: Array) -> Array:
    return vectors / np.sqrt(np.maximum(np.einsum("...i,...i", vectors, vectors), 1e-12))[..., None]
