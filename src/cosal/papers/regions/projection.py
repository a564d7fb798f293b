"""Reduce features to their principal axes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from cosal.core.types import Array

MOST_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Projection:
    """On the data that it was fitted to, its outputs have zero mean, and variances that average 1."""

    centre: Array
    axes: Array

    @classmethod
    def fit(cls, features: Sequence[Array], dimensions: int) -> Projection:
        """Fit to an even sample of the rows of several arrays, whose last axis is the channels."""
        random, share = np.random.default_rng(0), -(-MOST_ROWS // len(features))
        tables = (array.reshape(-1, array.shape[-1]) for array in features)
        rows = np.vstack([table[random.permutation(len(table))[:share]] for table in tables], dtype=np.float32)
        centre = rows.mean(axis=0)
        _, lengths, axes = randomized_svd(rows - centre, dimensions, n_iter=2, random_state=0)
        deviation = np.sqrt(np.square(lengths).mean() / len(rows))
        return cls(centre, axes.T / max(float(deviation), 1e-6))

    def __call__(self, features: Array) -> Array:
        return (features - self.centre) @ self.axes
