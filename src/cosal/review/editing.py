"""Change a mask by a click, a box or a brush stroke. Points are x and y, from 0 to 1."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from cosal.core.instances import Instance, connected_instances, main_category, union
from cosal.core.maps import reduced, resize, resize_mask
from cosal.core.records import Label
from cosal.core.types import Array, Mask

Mode = Literal["add", "remove", "only"]

JUDGING_SIDE = 512
SLIVER = 7  # In pixels at that size.
SIZE_BONUS = 0.1


def rank_guesses(mask: Mask, guesses: Array, scores: Array, mode: Mode) -> Array:
    """Put SAM's likeliest guess first. One that would change nothing, or wipe out all, is seldom what is meant."""
    current, regions = resize_mask(mask, guesses.shape[1:]), guesses > 0
    areas, shared = regions.sum(axis=(1, 2)) + 1, (regions & current).sum(axis=(1, 2))
    changed = {"add": areas - shared, "remove": shared, "only": areas}[mode]
    merit = scores * (changed / areas) ** 0.25 + SIZE_BONUS * np.sqrt(changed / (changed.max() + 1))
    if mode == "remove":
        merit -= 0.5 * (shared > 0.85 * current.sum())
    return guesses[np.argsort(-merit, kind="stable")]


def with_region(mask: Mask, logits: Array, mode: Mode) -> Mask:
    logits = np.where(_is_speck(logits > 0) | _is_speck(logits <= 0), -logits, logits)
    # 8 bits are enough to place the edge, and several times faster on a large photo.
    region = resize(np.clip(128 + 16 * logits, 0, 255).astype(np.uint8), (mask.shape[0], mask.shape[1])) >= 128
    if mode != "remove":
        return region if mode == "only" else mask | region
    # The two outlines never quite agree, and would leave a thin rim of what was removed.
    left, kernel = mask & ~region, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (SLIVER, SLIVER))
    small = reduced(left * np.uint8(255), JUDGING_SIDE)
    solid = cv2.dilate(cv2.morphologyEx(small, cv2.MORPH_OPEN, kernel), np.ones((3, 3), np.uint8))
    near = cv2.dilate(resize((logits > 0) * np.uint8(255), small.shape), kernel, iterations=2)
    return left & ~resize_mask((near > 0) & (solid == 0), (mask.shape[0], mask.shape[1]))


def with_stroke(mask: Mask, points: Array, radius: float, mode: Mode) -> Mask:
    """Paint a stroke, whose `radius` is a share of the photo's longer side."""
    page, path = mask.astype(np.uint8), np.floor(points * mask.shape[::-1]).astype(np.int32)
    width = max(1, round(2 * radius * max(mask.shape)))
    cv2.polylines(page, [np.vstack([path, path[-1]])], False, int(mode != "remove"), min(width, 32767))
    return page.view(bool)


def with_classes_of(mask: Mask, earlier: Sequence[Instance]) -> Label:
    """Keep what is left of the earlier instances. An added part joins the one that it touches most, or their class."""
    kept, shape = [each.mask & mask for each in earlier], earlier[0].shape
    categories, added = [each.category for each in earlier], mask & ~union(earlier, shape)
    for part in (each.mask for each in connected_instances(added)[0]):
        rim = cv2.dilate(part.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        if any(contacts := [np.count_nonzero(rim & each) for each in kept]):
            kept[np.argmax(contacts)] |= part
        else:
            kept.append(part)
            categories.append(main_category(earlier))
    return Label.of(mask, [*filter(None, map(Instance.of, kept, categories, strict=True))])


def _is_speck(side: Mask) -> Mask:
    _, parts, statistics, _ = cv2.connectedComponentsWithStats(side.view(np.uint8))
    areas = statistics[:, cv2.CC_STAT_AREA]
    return side & (areas < min(12, 0.05 * side.sum()))[parts]
