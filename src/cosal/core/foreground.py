"""Take the background's colour out of half-transparent pixels, after Forte and Pitié's blur fusion (2021)."""

import cv2
import numpy as np

from cosal.core.types import Array
from cosal.core.windows import cover, enlarged_window

SHORT_SIDE = 400  # The colours on either side of the edge are averaged on a grid of about so many points.
SIGMAS = 1, 4, 16  # On that grid. Each counts only where the nearer ones find little.
BLOCK = 128


def unmix(pixels: Array, alpha: Array) -> None:
    """Give each half-transparent pixel of an RGBA array the object's own colour, in place. No other changes."""
    mixed = cv2.inRange(alpha, 1, 254)
    step = max(1, round(min(alpha.shape) / SHORT_SIDE))
    colours, opacity = (each[step // 2 :: step, step // 2 :: step].astype(np.float32) for each in (pixels, alpha))
    colours[..., 3] = 1
    sides = [_nearby(colours, (each / 255) ** 8 + 1e-6) for each in (opacity, 255 - opacity)]
    for box in cover(mixed, BLOCK, 1, alpha.shape[:2]):
        places = np.nonzero(mixed[box.window])
        share, window = alpha[box.window][places][:, None] / np.float32(255), pixels[box.window][..., :3]
        front, back = (enlarged_window(each, step, box)[places] for each in sides)
        # What the two colours leave unexplained goes to each side by its share of the pixel.
        rest = window[places] - back - share * (front - back)
        window[places] = np.clip(front + rest * share / (share**2 + (1 - share) ** 2) + 0.5, 0, 255)


def _nearby(colours: Array, weights: Array) -> Array:
    """Return the weighted mean colour around each point. The last channel of `colours` is 1."""
    sums = colours * weights[..., None]
    total = cv2.GaussianBlur(sums, (0, 0), SIGMAS[0])
    for sigma in SIGMAS[1:]:
        small = cv2.resize(sums, [-(-each // sigma) for each in weights.shape[::-1]], interpolation=cv2.INTER_AREA)
        total += cv2.resize(cv2.GaussianBlur(small, (0, 0), 1.2), weights.shape[::-1]) / sigma**2
    return total[..., :3] / total[..., 3:]
