"""These priors say where backgrounds and objects tend to be, and how far a colour is from a sample of background."""

import numpy as np

from cosal.core.types import Array, Mask


def border_mask(shape: tuple[int, ...], depth: int) -> Mask:
    border = np.ones(shape[:2], bool)
    border[depth:-depth, depth:-depth] = False
    return border


def distance_from_centre(shape: tuple[int, ...], scale: tuple[float, float] = (1, 1)) -> Array:
    """Return the distances in pixels, divided by `scale` along rows and columns."""
    rows, columns = ((np.arange(shape[axis]) - (shape[axis] - 1) / 2) / scale[axis] for axis in (0, 1))
    return np.hypot(rows[:, None], columns).astype(np.float32)


def whiten(image: Array, sample: Array) -> Array:
    """Return 3 x height x width: 8-bit colours in units of the sample's spread, which is floored for flat samples."""
    colours = sample.reshape(-1, 3).astype(np.float64)
    variances, axes = np.linalg.eigh(np.cov(colours.T, bias=True) + 50 * np.eye(3))
    transform = (axes / np.sqrt(variances)).T.astype(np.float32)
    centred = image.reshape(-1, 3) - colours.mean(axis=0).astype(np.float32)
    return (transform @ centred.T).reshape(3, *image.shape[:2])
