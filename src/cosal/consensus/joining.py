"""Join the looks at a photo's tiles or closer crops into one answer."""

from collections.abc import Sequence

import numpy as np

from cosal.consensus.candidates import ious
from cosal.consensus.looks import SAME_OBJECT, Look, Proposal, without_repeats
from cosal.core.maps import resize
from cosal.core.types import Array, Box, Shape
from cosal.networks.sizes import MASK_GRID

COMMON_GRID = 128  # The proposals of all looks are compared on about so many cells a side.


def join_looks(looks: Sequence[Look], shape: Shape) -> Look:
    stuff = [each for look in looks for each in look.stuff]
    return Look(Box(0, 0, *shape[::-1]), join_logits(looks, shape), join_proposals(looks, shape), stuff)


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
    """Return each object once. Every look that shows all of it votes, with the score of its nearest proposal."""
    bounds = np.array([_uncut(look.window, shape) for look in looks])
    proposals = [each for look in looks for each in look.proposals]
    sources = np.repeat(np.arange(len(looks)), [len(look.proposals) for look in looks])
    corners = np.array([each.corners for each in proposals]).reshape(-1, 1, 4)
    shown = ((corners[..., :2] >= bounds[:, :2]) & (corners[..., 2:] <= bounds[:, 2:])).all(axis=2)
    if not (is_whole := shown[np.arange(len(sources)), sources]).any():
        return []
    masks, scores = (
        np.array([_on_common_grid(each, shape) for each in proposals]),
        np.array([i.score for i in proposals]),
    )
    support = scores * np.clip((ious(masks, masks) - SAME_OBJECT) / 0.4 + 0.5, 0, 1)
    votes = np.stack([support[:, sources == index].max(axis=1, initial=0) for index in range(len(looks))], axis=1)
    votes[np.arange(len(sources)), sources] = scores
    weights = shown * np.array([look.weight for look in looks]) + 1e-9
    scores = is_whole * np.average(votes, axis=1, weights=weights)
    return [proposals[each]._replace(score=float(scores[each])) for each in without_repeats(scores, masks > 0.5)]


def _on_common_grid(proposal: Proposal, shape: Shape) -> Array:
    scale = COMMON_GRID / np.sqrt(np.prod(shape)) * (max(shape) / min(shape)) ** 0.25
    cells = np.zeros(np.ceil(np.multiply(shape, scale)).astype(int) + 1, np.float32)
    left, top, right, bottom = np.rint(np.multiply(proposal.window, scale)).astype(int).tolist()
    window = Box(left, top, max(right, left + 1), max(bottom, top + 1))
    cells[window.window] = resize(proposal.logits, window.shape) > 0
    return cells.ravel()


def _uncut(window: Box, shape: Shape) -> Array:
    """Return the bounds within which an object does not touch an edge that the photo itself lacks."""
    margins = np.array(window.shape[::-1] * 2) / MASK_GRID / 2 * (1, 1, -1, -1)
    return np.array(window) + np.where(np.equal(window, (0, 0, *shape[::-1])), -margins, margins)


def _ramp(start: int, stop: int, length: int) -> Array:
    """Return weights that rise over the outer sixths of a span, except at the photo's own ends."""
    rising = np.minimum(1, 6 * np.arange(1, stop - start + 1, dtype=np.float32) / (stop - start))
    return np.minimum(np.maximum(rising, start == 0), np.maximum(rising[::-1], stop == length))
