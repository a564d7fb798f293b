"""A look is what one pass finds in one window of a photo. Tiles and closer crops join into one answer."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from cosal.consensus.candidates import ious
from cosal.core.maps import resize
from cosal.core.types import Array, Box, Shape
from cosal.networks.sizes import MASK_GRID

SAME_OBJECT = 0.5  # From this overlap, two proposals are taken for one object.
FAINTEST = 0.05


class Proposal(NamedTuple):
    score: float
    logits: Array
    """They span the window, on the masks' grid."""
    window: Box

    @property
    def corners(self) -> Array:
        """Return its left, top, right and bottom in the photo."""
        left, top, width, height = cv2.boundingRect((self.logits > 0).view(np.uint8))
        scale = np.array(self.window.shape[::-1] * 2) / MASK_GRID
        return np.array([left, top, left + width, top + height]) * scale + self.window[:2] * 2


class Look(NamedTuple):
    window: Box
    logits: Array
    """They span the window, at any size."""
    proposals: Sequence[Proposal]
    weight: float = 1.0


def without_repeats(scores: Array, logits: Array) -> list[int]:
    """Return the objects worth a thought, best first, but for those that repeat or join better ones (greedy NMS)."""
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= FAINTEST)]
    masks = (logits[order] > 0).reshape(-1, MASK_GRID**2).astype(np.float32)
    areas = masks.sum(axis=1)
    kept: list[int] = []
    for place, overlaps in enumerate(ious(masks, masks)):
        smaller = masks[[each for each in kept if areas[each] < areas[place]]].max(axis=0, initial=0)
        if masks[place] @ smaller < SAME_OBJECT * areas[place] and overlaps[kept].max(initial=0) < SAME_OBJECT:
            kept.append(place)
    return order[kept].tolist()


def join_logits(looks: Sequence[Look], shape: Shape) -> Array:
    """Return the photo's logits. Each look counts least near the edges at which it cuts things off."""
    total, weights = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for look in looks:
        left, top, right, bottom = look.window
        weight = look.weight * np.outer(_ramp(top, bottom, shape[0]), _ramp(left, right, shape[1]))
        total[look.window.window] += weight * resize(look.logits, look.window.shape)
        weights[look.window.window] += weight
    return np.divide(total, weights, out=np.full(shape, -np.inf, np.float32), where=weights > 0)


def join_proposals(looks: Sequence[Look], shape: Shape) -> list[Proposal]:
    """Return each object once, with the mean of its scores in the looks that show all of it."""
    bounds = np.array([_uncut(look.window, shape) for look in looks])
    rows = [(index, each) for index, look in enumerate(looks) for each in look.proposals]
    corners = np.array([each.corners for _, each in rows]).reshape(-1, 1, 4)
    shown = ((corners[..., :2] >= bounds[:, :2]) & (corners[..., 2:] <= bounds[:, 2:])).all(axis=2)
    weights, overlaps, joined = np.array([look.weight for look in looks]), _box_ious(corners), []
    free = [row for row, (index, _) in enumerate(rows) if shown[row, index]]
    free.sort(key=lambda row: -weights[rows[row][0]] * rows[row][1].score)
    while free:
        first, scores = free[0], np.zeros(len(looks))
        for row in sorted(free, key=lambda row: -overlaps[first, row]):
            if row == first or (overlaps[first, row] > SAME_OBJECT and not scores[rows[row][0]]):
                scores[rows[row][0]] = rows[row][1].score
                free.remove(row)
        joined.append(
            rows[first][1]._replace(score=np.average(scores, weights=weights * (shown[first] | (scores > 0))))
        )
    return joined


def _uncut(window: Box, shape: Shape) -> Array:
    """Return the bounds within which an object does not touch an edge that the photo itself lacks."""
    margins = np.array(window.shape[::-1] * 2) / MASK_GRID / 2 * (1, 1, -1, -1)
    return np.array(window) + np.where(np.equal(window, (0, 0, *shape[::-1])), -margins, margins)


def _ramp(start: int, stop: int, length: int) -> Array:
    """Return weights that rise over the outer sixths of a span, except at the photo's own ends."""
    rising = np.minimum(1, 6 * np.arange(1, stop - start + 1, dtype=np.float32) / (stop - start))
    return np.minimum(np.maximum(rising, start == 0), np.maximum(rising[::-1], stop == length))


def _box_ious(corners: Array) -> Array:
    starts, stops = corners[..., :2], corners[..., 2:]
    shared = (np.minimum(stops, stops[:, 0]) - np.maximum(starts, starts[:, 0])).clip(min=0).prod(axis=2)
    areas = (stops - starts).prod(axis=2)
    return shared / (areas + areas.T - shared + 1e-9)
