"""Spoil a true alpha, to stand in for a method's map or a label."""

import cv2
import numpy as np
from numpy.random import Generator

from cosal.core.types import Array, Pixels
from training.chance import log_uniform, smooth_noise


def roughened(random: Generator, pixels: Pixels, alpha: Array, error: float) -> Array:
    """Return an alpha that lacks details, and whose outline is off by about `error` pixels."""
    side, is_own = len(alpha), error < 0.6 and random.random() < 0.8  # The refiners also take their own answers.
    if not is_own and random.random() < 0.85:
        # People who outline hair take most of it in, and so do the networks that learn from them.
        gaps = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (1 + 2 * round(error * random.uniform(0, 2.5)),) * 2)
        veiled = cv2.blur(alpha * (alpha < 0.9), (11, 11)) > random.uniform(0.15, 0.6)
        alpha = cv2.morphologyEx(np.float32(veiled | (alpha > random.uniform(0.25, 0.7))), cv2.MORPH_CLOSE, gaps)
    # Along some of an outline a network is sure, and along the rest vague and further off.
    doubt = np.clip(smooth_noise(random, side, 60) * 0.5 + random.normal(-0.1, 0.4), 0, 1) * (not is_own)
    shifts = [smooth_noise(random, side, cell) for cell in random.uniform(8, 30 + 8 * error, 2)]
    columns, rows = np.float32(np.indices(alpha.shape)[::-1] + np.multiply(shifts, error * (0.45 + doubt)))
    rough = cv2.remap(alpha, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    rough = cv2.GaussianBlur(rough, (0, 0), 0.3 + error * random.uniform(0.5, 1.3))
    if is_own:
        return rough
    rough += doubt * (cv2.blur(rough, (1 + 2 * round(random.uniform(2, 3 + 4 * error)),) * 2) - rough)
    # Its errors follow the photo's own edges.
    shades = cv2.GaussianBlur(pixels @ random.standard_normal(3, np.float32), (0, 0), random.uniform(1, 2.5))
    shades = (shades - shades.mean()) / (shades.std() + 10)
    errors = shades + smooth_noise(random, side, log_uniform(random, 8, 50))
    rough += min(1, error / 2) * (0.13 * random.random() * errors + random.normal(0, 0.08))
    if error > 1 and random.random() < 0.4:  # These are vague patches, and at worst specks and false holes.
        spots = 0.7 * smooth_noise(random, side, log_uniform(random, 5, 24)) + 0.7 * shades
        rough += np.clip(spots - random.uniform(0, 2), 0, 1) * random.uniform(0.5, 1.4) * (0.5 - rough)
    if random.random() < 0.15:
        return np.float32(rough > 0.5)
    return 0.5 + 0.5 * np.tanh((rough - 0.5) * log_uniform(random, 3.5, 8) * (1 - 0.4 * doubt))
