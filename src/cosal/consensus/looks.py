"""A look is what one pass finds in one window of a photo."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from cosal.consensus.candidates import ious
from cosal.core.types import Array, Box
from cosal.networks.sizes import MASK_GRID

SAME_OBJECT = 0.5  # From this overlap, two proposals are taken for one object.
FAINTEST = 0.05


class Proposal(NamedTuple):
    score: float
    logits: Array
    """They span the window, on the masks' grid."""
    window: Box
    category: str = ""
    presence: float = 1.0
    """This is the probability that its class is in the photo, which the score supposes."""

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
    stuff: Sequence[Proposal]
    """These are the coarse maps of its classes, for whatever no object explains."""
    weight: float = 1.0

    def distinct(self) -> Look:
        """Return it with each object once."""
        scores, masks = np.array([each.score for each in self.proposals]), [each.logits > 0 for each in self.proposals]
        kept = without_repeats(scores, np.reshape(masks, (len(masks), MASK_GRID**2)))
        return self._replace(proposals=[self.proposals[each] for each in kept])

    def moved(self, window: Box) -> Look:
        return self._changed(lambda each: each._replace(window=window))

    def mirrored(self) -> Look:
        return self._changed(lambda each: each._replace(logits=each.logits[:, ::-1].copy()))

    def _changed(self, change: Callable[[Any], Any]) -> Look:
        return change(self)._replace(proposals=list(map(change, self.proposals)), stuff=list(map(change, self.stuff)))


def without_repeats(scores: Array, masks: Array) -> list[int]:
    """Return the objects worth a thought, best first, but for those that repeat or join better ones (greedy NMS)."""
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= FAINTEST)]
    masks = masks[order].astype(np.float32)
    areas = masks.sum(axis=1)
    kept: list[int] = []
    for place, overlaps in enumerate(ious(masks, masks)):
        smaller = masks[[each for each in kept if areas[each] < areas[place]]].max(axis=0, initial=0)
        if masks[place] @ smaller < SAME_OBJECT * areas[place] and overlaps[kept].max(initial=0) < SAME_OBJECT:
            kept.append(place)
    return order[kept].tolist()


def box_ious(first: Array, second: Array) -> Array:
    """Return the IoU of each of the first boxes with each of the second."""
    starts, stops = np.maximum(first[:, None, :2], second[:, :2]), np.minimum(first[:, None, 2:], second[:, 2:])
    shared = (stops - starts).clip(min=0).prod(axis=2)
    areas = [(each[:, 2:] - each[:, :2]).prod(axis=1) for each in (first, second)]
    return shared / (areas[0][:, None] + areas[1] - shared + 1e-9)
