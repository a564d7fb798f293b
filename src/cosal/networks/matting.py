"""The edge stage redraws a map near its outline as true alpha, at the photo's own resolution.

Photos are Pillow images here, because making an array of all of a large one would take as long as the rest.
"""

from functools import cache
from math import ceil
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from cosal.core.maps import outline_of, resize
from cosal.core.types import Array, Mask
from cosal.core.windows import cover, enlarged_window, widened, within
from cosal.networks.definition import Network
from cosal.networks.heads import Head, load_head
from cosal.networks.placement import Placement

SHORT_SIDE = 900  # The matting head sees a photo reduced by a whole factor, to at most this.
MULTIPLE = 8  # The heads take windows whose sides are multiples of this.
FAINTEST = 5  # So near to 0 or 255, an answer is rounded to it.
HAZE = 32  # A fainter alpha counts only beside a stronger one.
LABEL_REACH = 3


class Stage(NamedTuple):
    head: Head
    block: int
    """It bounds a window's side, in the head's own pixels."""
    margin: int
    reach: int
    """It redraws so far from the outline, in the reduced photo's pixels."""
    largest_step: int = 4
    """Its head can raise the resolution by so much."""


MATTING = Stage("matting_head", 256, 16, 20)
STRANDS = Stage("matting_head", 192, 8, 3, largest_step=2)
SNAPPING = Stage("upsampling_head", 192, 8, 5)
UPSAMPLING = Stage("upsampling_head", 128, 8, 1)


def refine(levels: Array, photo: Image.Image) -> Array:
    """Return an 8-bit map of any size at the photo's. Far from its outline it is only resized."""
    small, factor = _reduced(photo, min(SHORT_SIDE, SNAPPING.largest_step * min(levels.shape)))
    alpha = resize(levels, (small.height, small.width)).copy()
    weights = _near(outline_of(alpha >= 128), SNAPPING.reach)
    return _upsampled(_redrawn(SNAPPING, alpha, small, weights, 1), weights, photo, factor, UPSAMPLING)


def matte(photo: Image.Image, mask: Array, levels: Array | None) -> Array:
    """Return the alpha of what a mask marks. It and its map have 8 bits and the photo's size. A label has no map."""
    small, factor = _reduced(photo, SHORT_SIDE)
    rough = np.asarray(Image.fromarray(mask).reduce(factor))
    outline = outline_of(rough >= 128)
    weights = _near(outline, MATTING.reach)
    if levels is None:
        prior, alpha = rough, _redrawn(MATTING, rough.copy(), small, weights, 1)
        # Strands may reach far, but the outline stays near where the user put it.
        held = _blended(alpha, rough, _near(outline, LABEL_REACH))
        alpha = np.where((alpha >= 128) == (rough >= 128), alpha, held)
    else:
        soft = np.asarray(Image.fromarray(levels).reduce(factor))
        prior = _blended(np.where(cv2.absdiff(soft, rough) < 127, soft, rough), rough, weights)
        alpha = _redrawn(MATTING, prior.copy(), small, weights, 1)
    # A hole counts only if the map was sure of it. A mere dip, as on a dark eye, would grow into one.
    alpha = 255 - _attached(255 - _attached(alpha, rough >= 128), prior < 64)
    full = _upsampled(alpha, weights, photo, factor, STRANDS)
    if levels is not None:
        return full
    # The head takes a small piece without an edge in the photo for a speck.
    if (lost := (rough >= 128) & (_attached(rough, alpha >= 128) == 0)).any():
        np.maximum(full, mask, out=full, where=resize(lost * np.uint8(255), mask.shape) > 0)
    return _with_thin_strokes(full, mask, 2 * factor)


def _attached(alpha: Array, mask: Mask) -> Array:
    """Return the alpha without haze, and without its pieces that have nothing of the mask."""
    count, pieces = cv2.connectedComponents(cv2.dilate((alpha >= HAZE).view(np.uint8), np.ones((5, 5), np.uint8)))
    is_kept = np.bincount(pieces[mask], minlength=count) > 0
    is_kept[0] = False
    return alpha * is_kept[pieces]


def _with_thin_strokes(alpha: Array, label: Array, radius: int) -> Array:
    """Put back a label's thin cuts and parts. The heads would take them for flaws."""
    kernel = np.ones((2 * radius + 1,) * 2, np.uint8)
    inside = cv2.erode(cv2.dilate(label, kernel), kernel, iterations=3)
    near = cv2.dilate(cv2.erode(label, kernel), kernel, iterations=3)
    return np.where(np.where(label > 0, (near == 0) & (alpha < 64), (inside > 0) & (alpha >= 128)), label, alpha)


def _reduced(photo: Image.Image, short_side: int) -> tuple[Image.Image, int]:
    factor = ceil(min(photo.size) / short_side)
    return photo.reduce(factor) if factor > 1 else photo, factor


def _upsampled(alpha: Array, weights: Array, photo: Image.Image, factor: int, first: Stage) -> Array:
    """Carry an alpha up from the reduced photo. The first step has its own stage."""
    stage, reduced_by = first, factor
    places = outline_of(alpha >= 128) | (cv2.inRange(alpha, 16, 239) > 0)
    while factor > 1:
        finer = ceil(factor / stage.largest_step)
        image, step = photo.reduce(finer) if finer > 1 else photo, factor / finer
        alpha = cv2.resize(np.pad(alpha, (0, 1), "edge"), None, fx=step, fy=step)[: image.height, : image.width]
        alpha = _redrawn(stage, alpha, image, np.minimum(weights, _near(places, stage.reach)), reduced_by / finer)
        factor, stage = finer, UPSAMPLING
    return alpha


def _near(places: Mask, reach: int) -> Array:
    """Return 255 within reach of some places, and fade to 0 beyond."""
    fade = reach // 4 + 1
    reached = cv2.dilate(places * np.uint8(255), np.ones((2 * (reach + fade) + 1,) * 2, np.uint8))
    return cv2.blur(reached, (2 * fade + 1,) * 2)


def _redrawn(stage: Stage, alpha: Array, image: Image.Image, weights: Array, scale: float) -> Array:
    """Blend a head's answer into `alpha`, in place. The weights have `scale` times fewer pixels a side."""
    shape, answers = (image.height, image.width), []
    for box in cover(weights > 0, round(stage.block / scale), scale, shape):
        seen = widened(box, stage.margin, shape)
        answer = _run(stage.head, np.asarray(image.crop(seen))[..., :3], alpha[seen.window])
        answers.append((box, answer[within(box, seen).window]))
    for box, answer in answers:  # Only now, since each window's margin lies in its neighbours.
        alpha[box.window] = _blended(answer, alpha[box.window], enlarged_window(weights, scale, box))
    return alpha


def _blended(first: Array, second: Array, weights: Array) -> Array:
    return cv2.blendLinear(first, second, weights / np.float32(255), (255 - weights) / np.float32(255))


def _run(head: Head, pixels: Array, alpha: Array) -> Array:
    below, beside = (-length % MULTIPLE for length in alpha.shape)
    pixels, alpha = (cv2.copyMakeBorder(each, 0, below, 0, beside, cv2.BORDER_REFLECT) for each in (pixels, alpha))
    [answer] = _network(head)(pixels[None], alpha[None, None] / np.float32(255))
    return cv2.addWeighted(answer[0, 0], 255 + 2 * FAINTEST, answer[0, 0], 0, -FAINTEST, dtype=cv2.CV_8U)


@cache
def _network(head: Head) -> Network:
    """The heads always run on the CPU: the windows are small, and no two have one shape."""
    return load_head(head, Placement())
