"""Choose the windows of a photo that deserve a closer look."""

from collections.abc import Sequence

import numpy as np

from cosal.consensus.looks import Proposal
from cosal.core.maps import mask_to_box
from cosal.core.types import Array, Box, Mask, Shape

MARGIN = 0.12  # Of the size of what a window is around.
SMALLEST_WINDOW = 0.3  # Of the photo's sides.
SMALL = 0.2  # An object under this share of a window's sides gets its own.
MOST_WINDOWS = 4


def closer_windows(mask: Mask, proposals: Sequence[Proposal], shape: Shape) -> list[Box]:
    """Return a window around all of a mask, which has any size, and others around the objects that are small in it."""
    sides, box = np.array(shape[::-1]), mask_to_box(mask)
    if box is None:
        return []
    windows = [around(np.reshape(box, (2, 2)) / mask.shape[::-1], MARGIN)]
    for each in sorted(proposals, key=lambda each: -each.score):
        start, stop = corners = each.corners.reshape(2, 2) / sides
        holding = [high - low for low, high in windows if holds(np.array([low, high]), corners)]
        own = around(corners, 1)
        least = min((each.prod() for each in holding), default=1)
        if (stop - start).prod() < SMALL**2 * least and 2 * np.diff(own, axis=0).prod() < least:
            windows.append(own)
    pixels = (np.concatenate([np.floor(low * sides), np.ceil(high * sides)]) for low, high in windows[:MOST_WINDOWS])
    return [Box(*each.astype(int).tolist()) for each in pixels]


def holds(outer: Array, inner: Array) -> bool:
    return bool((outer[0] <= inner[0]).all() and (inner[1] <= outer[1]).all())


def around(corners: Array, margin: float, smallest: float = SMALLEST_WINDOW) -> Array:
    """Widen a start and a stop, which are shares of the photo's sides, and keep them within it."""
    size = np.clip((corners[1] - corners[0]) * (1 + 2 * margin), smallest, 1)
    start = np.clip(corners.mean(axis=0) - size / 2, 0, 1 - size)
    return np.stack([start, np.minimum(start + size, 1)])
