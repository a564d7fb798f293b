"""Share a map's pixels out among the objects that were found, and make instances of what none of them explains."""

from collections.abc import Sequence

import cv2
import numpy as np

from cosal.consensus.looks import Proposal
from cosal.core.instances import Instance
from cosal.core.maps import mask_to_box, resize
from cosal.core.types import Array, Mask

LEAST_SCORE = 0.2
LEAST_PIECE = 0.1  # Of an object's largest piece. A smaller one goes to whichever object it touches.
LEAST_REST = 0.3  # Of the whole mask. Less is taken for the objects' fringe.


def partition(mask: Mask, proposals: Sequence[Proposal], stuff: Sequence[Proposal]) -> list[Instance]:
    """Return instances that cover the mask and a margin, but for its stray pieces. `stuff` takes the unexplained."""
    kept = sorted((each for each in proposals if each.score >= LEAST_SCORE), key=lambda each: -each.score)
    owners = _claims(mask, kept)
    area, fringe = np.count_nonzero(mask), np.ones((min(mask.shape) // 96 * 2 + 1,) * 2, np.uint8)
    rest = cv2.morphologyEx((mask & (owners == 0)).view(np.uint8), cv2.MORPH_OPEN, fringe)
    if not owners.any() and not rest.any():
        rest = mask.view(np.uint8)
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(rest)
    sizes = stats[1:, cv2.CC_STAT_AREA]
    for piece in np.flatnonzero(sizes >= LEAST_REST * (area if owners.any() else sizes.max(initial=0))):
        inside = pieces == piece + 1
        owner = max(
            stuff, key=lambda each: np.tanh(resize(each.logits, each.window.shape)[inside[each.window.window]]).sum()
        )
        kept.append(owner._replace(score=owner.score * sizes[piece] / area))
        owners[inside] = len(kept)
    owners = _grown(owners, mask)
    # Neighbours overlap by a pixel, so that no seam opens between them at another size.
    shares = (owners == number for number in range(1, len(kept) + 1))
    found = (
        Instance.of(share | _dilated(share & mask, 3), each.category, float(each.score * each.presence))
        for share, each in zip(shares, kept, strict=True)
    )
    return sorted(filter(None, found), key=lambda each: -each.score)


def _claims(mask: Mask, proposals: Sequence[Proposal]) -> Array:
    """Return 0 where no object claims a pixel of the mask, and n where the nth is the surest."""
    owners, best = np.zeros(mask.shape, np.uint16), np.zeros(mask.shape, np.float32)
    for number, (score, logits, box, *_) in enumerate(proposals, 1):
        claim = score * resize(np.tanh(logits / 2), box.shape)
        owners[box.window][(claim > best[box.window]) & mask[box.window]] = number
        np.maximum(best[box.window], claim, out=best[box.window])
    for number, each in enumerate(proposals, 1):
        if (bounds := mask_to_box(owners == number)) is None:
            continue
        window = owners[bounds.window]
        _, pieces, stats, _ = cv2.connectedComponentsWithStats((window == number).view(np.uint8))
        sizes = stats[:, cv2.CC_STAT_AREA] * (np.arange(len(stats)) > 0)
        # An object that others or the map leave little of is a repeat, or a mistake.
        is_left = sizes.sum() >= LEAST_REST * np.mean(each.logits > 0) * np.prod(each.window.shape)
        if (is_dropped := (sizes > 0) & ((sizes < LEAST_PIECE * sizes.max()) | ~is_left)).any():
            window[is_dropped[pieces]] = 0
    return owners


def _grown(owners: Array, mask: Mask) -> Array:
    """Give the nearest owner to each pixel in or near a piece of the mask that has one."""
    if not owners.any():
        return owners
    count, pieces = cv2.connectedComponents(_dilated(mask, 7).view(np.uint8))
    is_owned, sources = np.bincount(pieces[owners > 0], minlength=count) > 0, owners[owners > 0]
    if sources.min() == sources.max():
        return is_owned[pieces] * sources[0]
    _, nearest = cv2.distanceTransformWithLabels(
        (owners == 0).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return is_owned[pieces] * sources[nearest - 1]


def _dilated(mask: Mask, size: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), np.ones((size, size), np.uint8)).view(bool)
