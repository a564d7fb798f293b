"""Cover a thin band with small windows, so that work on a large photo goes with its outline's length."""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np

from cosal.core.maps import mask_to_box
from cosal.core.types import Array, Box, Mask, Shape


def cover(band: Mask, block: int, scale: float, shape: Shape) -> Iterator[Box]:
    """Yield boxes that do not overlap and hold all of a band, in a picture `scale` times as large as it."""
    for top, left in product(*(range(0, length, block) for length in band.shape)):
        if box := mask_to_box(band[top : top + block, left : left + block]):
            corners = np.minimum(np.rint(np.add(box, (left, top) * 2) * scale), shape[::-1] * 2)
            if all((box := Box(*corners.astype(int).tolist())).shape):
                yield box


def widened(box: Box, margin: int, shape: Shape) -> Box:
    left, top, right, bottom = box
    return Box(
        max(0, left - margin), max(0, top - margin), min(shape[1], right + margin), min(shape[0], bottom + margin)
    )


def moved(box: Box, across: int, down: int) -> Box:
    return Box(box.left + across, box.top + down, box.right + across, box.bottom + down)


def within(box: Box, outer: Box) -> Box:
    """Return a box as seen from the corner of another."""
    return moved(box, -outer.left, -outer.top)


def enlarged_window(values: Array, scale: float | Array, box: Box) -> Array:
    """Return one box of what `values` would be at `scale` times their size, which may differ between x and y."""
    warp = np.column_stack([np.eye(2) / scale, np.add(box[:2], 0.5) / scale - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(values, warp, box.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
