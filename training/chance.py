"""Draw the random values that several kinds of composite need."""

import cv2
import numpy as np
from numpy.random import Generator

from cosal.core.types import Array


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def smooth_noise(random: Generator, side: int, cell: float) -> Array:
    """Return a square of about unit variance that changes over `cell` pixels."""
    coarse = random.standard_normal((2 + int(side / cell),) * 2, np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)
