"""Draw overlays and previews."""

from collections.abc import Sequence
from itertools import cycle

import cv2
import numpy as np

from cosal.core.instances import Instance
from cosal.core.types import Mask, Pixels

PREVIEW_SIDE = 360
PREVIEW_SOURCE_SIDE = 640  # Previews are reduced from this size, which the default method has at hand.
OUTLINE_COLOURS = (64, 255, 160), (255, 96, 224), (255, 224, 48), (64, 192, 255), (255, 128, 48), (176, 144, 255)


def on_chequers(pixels: Pixels, mask: Mask) -> Pixels:
    """Return the object on the pattern that stands for transparency."""
    squares = (np.indices(mask.shape) // 10).sum(axis=0) % 2
    return np.where(mask[..., None], pixels, (215 + 25 * squares).astype(np.uint8)[..., None])


def overlay(pixels: Pixels, instances: Sequence[Instance]) -> Pixels:
    """Return the objects in their own colours on a dimmed photo of any size, each outlined in the next colour."""
    shape = pixels.shape[0], pixels.shape[1]
    picture = cv2.transform(pixels, 0.2 * np.eye(3) + 0.22 * np.array([0.3, 0.59, 0.11]))
    shown = [(each.box, each.crop.view(np.uint8)) for each in filter(None, (each.resized(shape) for each in instances))]
    for box, inside in shown:
        cv2.copyTo(pixels[box.window], inside, picture[box.window])
    for (box, inside), colour in zip(shown, cycle(OUTLINE_COLOURS)):
        outlines, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(box.left, box.top))
        cv2.drawContours(picture, outlines, -1, colour, 1 + max(shape) // 600, cv2.LINE_AA)
    return picture
