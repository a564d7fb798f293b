"""Do arithmetic on instances of one photo. Each step works within their boxes, so large photos cost little."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from cosal.core.instances import Instance
from cosal.core.maps import mask_to_box, resize, resize_mask
from cosal.core.types import Array, Box, Mask, Shape
from cosal.core.windows import enlarged_window, moved, within
from cosal.formats.drawings import bounds

JUDGING_SIDE = 512
SLIVER = 7  # In pixels at that size.


def of_logits(logits: Array, shape: Shape) -> Instance | None:
    """Return where logits that span the photo are positive, without specks or pinholes."""
    logits = np.where(_is_speck(logits > 0) | _is_speck(logits <= 0), -logits, logits)
    if (coarse := mask_to_box(logits > 0)) is None:
        return None
    scales = np.divide(shape, logits.shape)[::-1]
    box = bounds((np.reshape(coarse, (2, 2)) + np.array([[-1], [1]])) * scales, shape)
    assert box
    # 8 bits are enough to place the edge, and several times faster on a large photo.
    window = enlarged_window(np.clip(128 + 16 * logits, 0, 255).astype(np.uint8), scales, box)
    return _tight(box, window >= 128, shape)


def of_stroke(points: Array, radius: float, shape: Shape) -> Instance | None:
    """Return what a stroke covers. Its points run from 0 to 1, and `radius` is a share of the longer side."""
    path, width = np.floor(points * shape[::-1]), min(max(1, round(2 * radius * max(shape))), 32767)
    if (box := bounds(np.array([path.min(axis=0) - width, path.max(axis=0) + width]), shape)) is None:
        return None
    page, path = np.zeros(box.shape, np.uint8), (path - box[:2]).astype(np.int32)
    cv2.polylines(page, [np.vstack([path, path[-1]])], False, 1, width)
    return _tight(box, page.view(bool), shape)


def overlap(first: Instance, second: Instance) -> int:
    box = _shared(first.box, second.box)
    return int(np.count_nonzero(_seen_in(box, first) & _seen_in(box, second))) if box else 0


def iou(first: Instance, second: Instance) -> float:
    return (shared := overlap(first, second)) / (first.area + second.area - shared)


def joined(first: Instance, others: Sequence[Instance]) -> Instance:
    """Return their union, in the first one's class."""
    boxes = np.array([each.box for each in (first, *others)])
    box = Box(*boxes[:, :2].min(axis=0).tolist(), *boxes[:, 2:].max(axis=0).tolist())
    crop = _seen_in(box, first)
    for each in others:
        crop[within(each.box, box).window] |= each.crop
    return Instance.within(box, crop, first.shape, first.category, first.score)


def without(whole: Instance, others: Sequence[Instance]) -> Instance | None:
    crop = whole.crop
    for each in others:
        if _shared(whole.box, each.box):
            crop &= ~_seen_in(whole.box, each)
    return part_of(whole, crop)


def trimmed(whole: Instance, region: Instance) -> Instance | None:
    """Take a region out, with the thin rim that would stay because two outlines never quite agree."""
    if not overlap(whole, region):
        return whole
    cut, scale = _seen_in(whole.box, region), min(1.0, JUDGING_SIDE / max(whole.shape))
    left, kernel = whole.crop & ~cut, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (SLIVER, SLIVER))
    small = max(1, round(scale * left.shape[0])), max(1, round(scale * left.shape[1]))
    opened = cv2.morphologyEx(resize_mask(left, small).view(np.uint8), cv2.MORPH_OPEN, kernel, borderValue=0)
    near = cv2.dilate(resize_mask(cut, small).view(np.uint8), kernel, iterations=2)
    is_rim = (near > 0) & (cv2.dilate(opened, np.ones((3, 3), np.uint8)) == 0)
    return part_of(whole, left & (resize(is_rim * np.uint8(255), whole.box.shape) < 128))


def on_the_left(whole: Instance, points: Array) -> Instance | None:
    """Return its part on one side of the line through two points, which run from 0 to 1."""
    start, stop = points * whole.shape[::-1] - whole.box[:2] - 0.5
    (rows, columns), (across, down) = map(np.arange, whole.box.shape), stop - start
    return part_of(whole, whole.crop & (across * (rows[:, None] - start[1]) < down * (columns - start[0])))


def seen_through(window: Box, instance: Instance) -> Instance:
    """Return it in a crop of its photo that holds all of it."""
    return replace(instance, box=within(instance.box, window), shape=window.shape)


def part_of(whole: Instance, crop: Mask) -> Instance | None:
    """Return the instance that a mask within its box leaves of it."""
    if np.count_nonzero(crop) == whole.area:
        return whole
    part = _tight(whole.box, crop, whole.shape)
    return part and replace(part, category=whole.category, score=whole.score)


def _tight(box: Box, crop: Mask, shape: Shape) -> Instance | None:
    inner = mask_to_box(crop)
    return inner and Instance.within(moved(inner, box.left, box.top), crop[inner.window], shape)


def _shared(first: Box, second: Box) -> Box | None:
    box = Box(*np.maximum(first, second)[:2].tolist(), *np.minimum(first, second)[2:].tolist())
    return box if min(box.shape) > 0 else None


def _seen_in(box: Box, instance: Instance) -> Mask:
    page = np.zeros(box.shape, bool)
    if shared := _shared(box, instance.box):
        page[within(shared, box).window] = instance.crop[within(shared, instance.box).window]
    return page


def _is_speck(side: Mask) -> Mask:
    _, parts, statistics, _ = cv2.connectedComponentsWithStats(side.view(np.uint8))
    areas = statistics[:, cv2.CC_STAT_AREA]
    return side & (areas < min(12, 0.05 * side.sum()))[parts]
