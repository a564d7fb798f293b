"""Implement minimum barrier saliency with a backgroundness cue, MB+ (Zhang et al., ICCV 2015)."""

import cv2
import numpy as np
from numba import njit
from scipy.special import expit
from skimage.morphology import reconstruction

from cosal.core.maps import min_max, to_8_bit
from cosal.core.types import Array, Map, Pixels
from cosal.papers.proposals.priors import border_mask, distance_from_centre, whiten


def mb_plus(pixels: Pixels) -> Map:
    lab = cv2.medianBlur(cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab), 5)
    border = border_mask(lab.shape, 1)
    barrier = sum(barrier_distance(np.ascontiguousarray(lab[..., channel]), border) for channel in range(3))
    centred = 1 - min_max(distance_from_centre(lab.shape))
    saliency = _open_and_close(min_max((min_max(np.asarray(barrier)) + _unlike_border(pixels)) * centred))
    if not saliency.any():
        return saliency
    middle = (saliency[saliency >= 0.5].mean() + saliency[saliency < 0.5].mean()) / 2
    return min_max(expit(10 * (saliency - middle)))


@njit(cache=True, nogil=True)
def barrier_distance(channel: Array, seeds: Array) -> Array:
    """Approximate the least (highest - lowest) value on any path to the seeds, which include the whole border."""
    height, width = channel.shape
    high, low = channel.astype(np.int32), channel.astype(np.int32)
    distance = np.where(seeds, 0, 256).astype(np.int32)
    for step in (1, -1, 1):
        for row in range(1, height - 1) if step > 0 else range(height - 2, 0, -1):
            for column in range(1, width - 1) if step > 0 else range(width - 2, 0, -1):
                for before in ((row - step, column), (row, column - step)):
                    highest = max(high[before], channel[row, column])
                    lowest = min(low[before], channel[row, column])
                    if highest - lowest < distance[row, column]:
                        distance[row, column] = highest - lowest
                        high[row, column], low[row, column] = highest, lowest
    return distance


def _unlike_border(pixels: Pixels) -> Map:
    """Return the colour distance from four border strips, less the largest: the object may touch one of them."""
    rows, columns = (max(1, length // 10) for length in pixels.shape[:2])
    strips = pixels[:rows], pixels[-rows:], pixels[:, :columns], pixels[:, -columns:]
    distances = np.stack([min_max(np.abs(whiten(pixels, strip)).sum(axis=0)) for strip in strips])
    return min_max(distances.sum(axis=0) - distances.max(axis=0))


def _open_and_close(saliency: Map) -> Map:
    side = max(3, int(50 * np.sqrt(saliency.mean())))
    square, levels = np.ones((side, side), np.uint8), to_8_bit(saliency)
    opened = reconstruction(cv2.erode(levels, square), levels).astype(np.uint8)
    return min_max(reconstruction(cv2.dilate(opened, square), opened, method="erosion"))
