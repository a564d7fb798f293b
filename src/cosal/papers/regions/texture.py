"""Compute colour and texture descriptors of regions, after DRFI (Jiang et al. 2013)."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from skimage.feature import local_binary_pattern

from cosal.core.maps import min_max
from cosal.core.types import Array, Pixels
from cosal.papers.regions.partition import Regions
from cosal.papers.regions.superpixels import to_lab

FILTER_RADIUS = 9


@dataclass(frozen=True, eq=False)
class Appearance:
    """It holds values for each pixel, ready to be pooled over any regions."""

    lab: Array
    colours: Array
    """These are RGB, Lab and HSV, each channel scaled to about [0, 1]."""
    responses: Array
    """These are the scaled magnitudes of 15 filters."""
    strongest: Array
    """It says which filter answers most."""

    @classmethod
    def of(cls, pixels: Pixels) -> Appearance:
        lab = to_lab(pixels)
        hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV_FULL)
        colours = np.dstack([pixels / np.float32(255), lab / np.float32(100), hsv / np.float32(255)])
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
        # Rounding keeps the transform's noise on a flat photo from being stretched into texture.
        magnitudes = [np.abs(cv2.filter2D(grey, -1, kernel)).round(2) for kernel in leung_malik_filters()]
        responses = np.dstack([min_max(magnitude) for magnitude in magnitudes])
        return cls(lab, colours, responses, responses.argmax(axis=2))

    def describe(self, regions: Regions) -> Array:
        """Return regions x 39: mean colours, mean responses, and the histogram of strongest filters."""
        votes = regions.histogram(self.strongest, self.responses.shape[2]) / regions.sizes[:, None]
        return np.hstack([regions.mean(self.colours), regions.mean(self.responses), votes])


def local_binary_patterns(pixels: Pixels) -> Array:
    """Return a bit for each of a pixel's 8 neighbours at radius 1: whether it is at least as light."""
    return local_binary_pattern(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), 8, 1).astype(np.uint8)


@cache
def leung_malik_filters() -> Array:
    """Return 15 x 19 x 19: edges and bars at six angles, a Gaussian and two Laplacians, of zero mean and L1 norm 1."""
    y, x = np.mgrid[-FILTER_RADIUS : FILTER_RADIUS + 1, -FILTER_RADIUS : FILTER_RADIUS + 1]
    variance, squared_radius = 2.0, x**2 + y**2
    filters = []
    for angle in np.arange(6) * np.pi / 6:
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        envelope = np.exp(-(across**2 + along**2 / 9) / (2 * variance))
        filters += [across * envelope, (across**2 - variance) * envelope]
    filters.append(np.exp(-squared_radius / (2 * variance)))
    filters += [(squared_radius - 2 * v) * np.exp(-squared_radius / (2 * v)) for v in (variance, 9 * variance)]
    centred = np.array([kernel - kernel.mean() for kernel in filters])
    return (centred / np.abs(centred).sum(axis=(1, 2), keepdims=True)).astype(np.float32)
