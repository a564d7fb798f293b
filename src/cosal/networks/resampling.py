"""Resample a position embedding to the last bit as PyTorch's antialiased bicubic `interpolate` does on x86-64.

The last bit counts: 8-bit activations magnify it, and on hard groups that moves scores by as much as 0.02.
"""

import numpy as np

from cosal.core.types import Array

LANES = 4  # After a sum's first term, PyTorch rounds whole vectors of products, and fuses those left over.


def resample_square(values: Array, side: int) -> Array:
    """Resize float32 rows x columns x channels to side x side x channels."""
    return _resample_rows(_resample_rows(values.swapaxes(0, 1), side).swapaxes(0, 1), side)


def _resample_rows(values: Array, count: int) -> Array:
    scale = np.float32(len(values) / count)
    stretch, resampled = max(scale, np.float32(1)), np.zeros((count, *values.shape[1:]), np.float32)
    for index, total in enumerate(resampled):
        centre = scale * np.float32(index + 0.5)
        rows = np.arange(max(int(centre - 2 * stretch + 0.5), 0), min(int(centre + 2 * stretch + 0.5), len(values)))
        taps = _cubic(np.abs((rows.astype(np.float32) - centre + 0.5) * (1 / stretch)))
        taps /= taps.cumsum()[-1]
        for term, (row, tap) in enumerate(zip(rows, taps, strict=True)):
            is_fused = term > (len(rows) - 1) // LANES * LANES
            total[:] = _fused(values[row], tap, total) if is_fused else values[row] * tap + total
    return resampled


def _cubic(distance: Array) -> Array:
    """Evaluate Keys's cubic kernel, with a = -0.5, at distances of up to 2."""
    near = _fused(_fused(distance, 1.5, -2.5) * distance, distance, 1)
    far = _fused(_fused(distance - 5, distance, 8), distance, -4) * -0.5
    return np.where(distance < 1, near, far)


def _fused(first: Array, second: Array | float, addend: Array | float) -> Array:
    """Multiply and add with one rounding."""
    return (first.astype(np.float64) * second + addend).astype(np.float32)
