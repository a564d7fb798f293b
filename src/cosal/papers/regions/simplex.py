"""Project vectors on the probability simplex."""

import numpy as np

from cosal.core.types import Array


def project_on_simplex(rows: Array) -> Array:
    """Return, for each row, the nearest vector that is non-negative and sums to 1."""
    descending = -np.sort(-rows, axis=-1)
    shifts = (descending.cumsum(axis=-1) - 1) / np.arange(1, rows.shape[-1] + 1)
    return np.maximum(rows - shifts.max(axis=-1, keepdims=True), 0)
