"""Draw what the page shows: thumbnails, crops of objects, and outlines as SVG paths."""

import colorsys
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from cosal.core.instances import Instance
from cosal.core.types import Array, Box, Pixels

Colour = tuple[int, int, int]

FIRST_HUE, GOLDEN_TURN = 0.42, 0.382  # Each new hue falls into the widest gap between the earlier ones.
CROP_SIDE, CROP_MARGIN = 240, 0.2


class Palette:
    """A class keeps its colour for as long as the review is open."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._numbers = {name: number for number, name in enumerate(classes)}

    def colour(self, category: str) -> Colour:
        number = self._numbers.setdefault(category, len(self._numbers))
        red, green, blue = colorsys.hsv_to_rgb(FIRST_HUE + GOLDEN_TURN * number, 0.72 - 0.25 * (number // 5 % 2), 255)
        return round(red), round(green), round(blue)

    def rename(self, old: str, new: str) -> None:
        self._numbers.setdefault(new, self._numbers.get(old, len(self._numbers)))


def outlined(pixels: Pixels, objects: Sequence[Instance], palette: Palette) -> Pixels:
    """Return a dimmed photo on which objects of its size stand out, each outlined in its class's colour."""
    picture = cv2.convertScaleAbs(pixels, alpha=0.5)
    for each in objects:
        cv2.copyTo(pixels[each.box.window], each.crop.view(np.uint8), picture[each.box.window])
    for each in objects:
        cv2.drawContours(picture, _contours(each), -1, palette.colour(each.category), 1, cv2.LINE_AA)
    return picture


def crop_window(instance: Instance) -> Box:
    """Return a square around an object, as far as the photo reaches."""
    reach = (0.5 + CROP_MARGIN) * max(*instance.box.shape, max(instance.shape) / 25)
    corners = np.reshape(instance.box, (2, 2)).mean(axis=0) + np.array([[-reach], [reach]])
    return Box(*np.rint(corners).clip(0, instance.shape[::-1]).astype(int).ravel().tolist())


@lru_cache(512)
def svg_path(instance: Instance) -> str:
    """Return its outline through the centres of its outermost pixels, in which pixel (0, 0) is that point."""
    rings = (ring.ravel().tolist() for ring in _contours(instance))
    return "".join(f"M{' '.join(map(str, ring))}Z" for ring in rings)


def _contours(instance: Instance) -> Sequence[Array]:
    inside = instance.crop.view(np.uint8)
    return cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=instance.box[:2])[0]
