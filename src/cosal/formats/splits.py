"""Split photos between training and validation, by class and with near duplicates on one side."""

import base64
import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cosal.core.errors import UnreadableImageError
from cosal.core.maps import resize
from cosal.core.types import Array, Source
from cosal.formats.photos import read_photo

GRID, COLOUR_GRID = 16, 4  # A signature holds this many cells a side, of brightness and of colour.
SIGNATURE_LENGTH = (GRID**2 + 2 * COLOUR_GRID**2) * 4 // 3
LEAST_CORRELATION = 0.4  # Only thumbnails that are this alike as they lie are aligned and compared.
MOST_RESIDUAL = 0.5  # This is the squared distance of aligned unit vectors. Unrelated photos start near 0.65.
MOST_RESIDUAL_ON_BACKDROP = 0.1  # There the outline outweighs the rest, and different products start near 0.15.
MOST_CHROMA_DIFFERENCE = 20
NEIGHBOURS = 8  # A photo's search ends when none of this many next best matches is a near duplicate.


@dataclass(frozen=True)
class Candidate:
    """A candidate is what the split needs to know of one photo."""

    category: str
    digest: str
    signature: str
    own_split: str
    """This is `train`, `val` or `test` if the user's folders say so, and otherwise empty."""
    earlier: str
    """This is the side that an earlier call with the same share gave it, or empty."""


def signature_of(source: Source) -> str:
    """Return a tiny thumbnail as text, by which near duplicates are known. It is empty for an unreadable photo."""
    try:
        pixels = read_photo(source, 128, least_short_side=32).pixels
    except UnreadableImageError:
        return ""
    colours = _crop_to_detail(cv2.cvtColor(resize(pixels, (128, 128)), cv2.COLOR_RGB2YCrCb))
    brightness, chroma = resize(colours[..., 0], (GRID, GRID)), resize(colours, (COLOUR_GRID, COLOUR_GRID))[..., 1:]
    return base64.b64encode(brightness.tobytes() + chroma.tobytes()).decode()


def assign_splits(candidates: Sequence[Candidate], share: float) -> list[str]:
    """Return `train`, `val` or `test` for each photo, with about `share` of each class in `val`.

    In order of precedence: the user's own splits stay; near duplicates lie on one side; each class trains, and
    validates if it has a second set of near duplicates; earlier sides stay; the share is met in order of content hash.
    """
    has_own_val = any(each.own_split == "val" for each in candidates)
    # Without a val of the user's, it is carved from their train.
    fixed = ["" if each.own_split == "train" and not has_own_val else each.own_split for each in candidates]
    sets = [
        _Set(members, [candidates[index] for index in members], [fixed[index] for index in members])
        for members in _near_duplicate_sets(candidates)
    ]
    if share > 0:
        _meet_share(sets, share)
        _cover_both_sides(sets)
    else:
        for each in sets:
            each.side = "train" if each.movable else each.side
    sides = [""] * len(candidates)
    for each in sets:
        for index, side in zip(each.indices, each.sides(), strict=True):
            sides[index] = side
    return sides


class _Set:
    """A set of near duplicates moves as one, except for those that the user has placed."""

    def __init__(self, indices: list[int], photos: list[Candidate], fixed: list[str]) -> None:
        self.indices, self.photos, self._fixed = indices, photos, fixed
        self.sizes = Counter(photo.category for photo in photos)
        self.movable = not any(fixed)
        earlier = Counter(photo.earlier for photo in photos)
        self.is_new = not (earlier["train"] or earlier["val"])
        if not self.movable:
            self.side: str = next(side for side in ("val", "test", "train") if side in fixed)
        else:
            self.side = "val" if earlier["val"] > earlier["train"] else "train"

    def sides(self) -> list[str]:
        """Return each photo's side. One of the user's training photos never follows its copy into their test set."""
        return [
            fixed or ("train" if self.side == "test" and photo.own_split else self.side)
            for photo, fixed in zip(self.photos, self._fixed, strict=True)
        ]


def _tally(sets: Sequence[_Set]) -> Counter[tuple[str, str]]:
    """Count the photos of each class and side."""
    return Counter(
        (photo.category, side) for each in sets for photo, side in zip(each.photos, each.sides(), strict=True)
    )


def _move(moved: _Set, side: str, tally: Counter[tuple[str, str]]) -> None:
    for category, size in moved.sizes.items():
        tally[category, moved.side] -= size
        tally[category, side] += size
    moved.side = side


def _meet_share(sets: Sequence[_Set], share: float) -> None:
    """Move each new set to `val` if that lowers the squared error of its classes' counts."""
    tally = _tally(sets)

    def excess(category: str) -> float:
        total = tally[category, "train"] + tally[category, "val"]
        return tally[category, "val"] - min(max(share * total, 1), total - 1)

    for each in sets:
        if each.movable and each.is_new:
            change = math.fsum(size * (2 * excess(category) + size) for category, size in each.sizes.items())
            if change < 0:
                _move(each, "val", tally)


def _cover_both_sides(sets: Sequence[_Set]) -> None:
    """Move one set for each class that lacks a side. No class loses its last training photo for another's sake."""
    tally = _tally(sets)
    by_class: dict[str, list[int]] = defaultdict(list)
    for rank, each in enumerate(sets):
        if each.movable:
            for category in each.sizes:
                by_class[category].append(rank)

    def empties_a_side(each: _Set) -> bool:
        return any(tally[category, each.side] == size for category, size in each.sizes.items())

    for side in ("train", "val"):
        for category in sorted(by_class, key=by_class.__getitem__):  # By content, since names must not matter.
            if tally[category, side]:
                continue
            options = [sets[rank] for rank in by_class[category] if side == "train" or not empties_a_side(sets[rank])]
            if options:
                best = min(options, key=lambda each: (empties_a_side(each), not each.is_new, len(each.photos)))
                _move(best, side, tally)


def _near_duplicate_sets(candidates: Sequence[Candidate]) -> list[list[int]]:
    """Return the indices of each set of photos that near duplicates chain together, in order of content hash."""
    contents = [(hashlib.sha256(each.digest.encode()).digest(), each.signature) for each in candidates]
    order = sorted(range(len(candidates)), key=contents.__getitem__)
    first_with_digest: dict[str, str] = {}
    keys = {}
    for index in order:
        each = candidates[index]
        key = each.signature or each.digest or f"unreadable {index}"
        keys[index] = first_with_digest.setdefault(each.digest, key) if each.digest else key
    signatures = [key for key in dict.fromkeys(keys.values()) if len(key) == SIGNATURE_LENGTH]
    labels = dict(zip(signatures, _Thumbnails(signatures).components().tolist(), strict=True)) if signatures else {}
    sets: dict[int | str, list[int]] = defaultdict(list)
    for index, key in keys.items():
        sets[labels.get(key, key)].append(index)
    return list(sets.values())


class _Thumbnails:
    """Signatures are compared by their detail, since most photos are bright above and dark below."""

    def __init__(self, signatures: Sequence[str]) -> None:
        cells = np.frombuffer(b"".join(map(base64.b64decode, signatures)), np.uint8).reshape(len(signatures), -1)
        brightness = cells[:, : GRID**2].reshape(-1, GRID, GRID)
        self.chroma = cells[:, GRID**2 :].reshape(-1, COLOUR_GRID, COLOUR_GRID, 2).astype(np.int16)
        border = np.hstack([brightness[:, 0], brightness[:, -1], brightness[:, :, 0], brightness[:, :, -1]])
        unevenness = np.percentile(np.abs(border - np.median(border, axis=1, keepdims=True)), 60, axis=1)
        self.limits = np.interp(unevenness, [1, 10], [MOST_RESIDUAL_ON_BACKDROP, MOST_RESIDUAL])
        self.detail = np.empty(brightness.shape, np.float32)
        for detail, grey in zip(self.detail, brightness, strict=True):
            levels = grey.astype(np.float32)
            detail[:] = cv2.GaussianBlur(levels, (0, 0), 0.6) - cv2.GaussianBlur(levels, (0, 0), 1.5)
            detail -= detail.mean()
            detail /= np.linalg.norm(detail) + 0.01  # A flat photo's rounding errors must not become detail.

    def components(self) -> Array:
        """Return a label for each thumbnail, which its near duplicates share."""
        count = len(self.detail)
        labels = np.arange(count)
        # Mirroring negates only the odd part, so one pass of products covers both ways round.
        left, right = self.detail[..., : GRID // 2], self.detail[..., : GRID // 2 - 1 : -1]
        even, odd = (part.reshape(count, -1) * np.float32(0.5**0.5) for part in (left + right, left - right))
        for start in range(0, count, 128):
            stop = start + 128
            evens, odds = even[start:stop] @ even[:stop].T, odd[start:stop] @ odd[:stop].T
            for index, correlations, signs in zip(range(start, count), evens + np.abs(odds), odds, strict=False):
                near = np.flatnonzero(correlations[:index] > LEAST_CORRELATION)
                while (near := near[labels[near] != labels[index]]).size:
                    places = np.argpartition(-correlations[near], min(NEIGHBOURS, near.size) - 1)[:NEIGHBOURS]
                    best, near = near[places], np.delete(near, places)
                    matches = best[self._match(index, best, mirrored=signs[best] < 0)]
                    if not matches.size:
                        break
                    for label in set(labels[matches]):
                        labels[labels == label] = labels[index]
        return labels

    def _match(self, index: int, others: Array, mirrored: Array) -> Array:
        """Return which of `others` are near duplicates of one thumbnail."""
        detail, chroma = self.detail[others], self.chroma[others]
        detail[mirrored], chroma[mirrored] = detail[mirrored, :, ::-1], chroma[mirrored, :, ::-1]
        matches = np.abs(chroma - self.chroma[index]).max(axis=(1, 2, 3)) <= MOST_CHROMA_DIFFERENCE
        if not matches.any():
            return matches
        limit = np.maximum(self.limits[others], self.limits[index])
        return matches & (_tangent_distance(self.detail[index], detail) <= limit)


def _tangent_distance(first: Array, others: Array) -> Array:
    """Return the squared distances that are left after the best small affine warp, to first order."""
    down, across = np.gradient((first + others) / 2, axis=(1, 2))
    x = np.linspace(-1, 1, GRID, dtype=np.float32)
    warps = [gradient * factor for gradient in (down, across) for factor in (1, x, x[:, None])]
    tangents = np.stack(warps, axis=1).reshape(len(others), len(warps), -1)
    difference = (first - others).reshape(len(others), -1, 1)
    projections = tangents @ difference
    steps = np.linalg.solve(tangents @ tangents.mT + 1e-3 * np.eye(len(warps)), projections)
    return np.square(difference).sum(axis=(1, 2)) - (projections * steps).sum(axis=(1, 2))


def _crop_to_detail(colours: Array) -> Array:
    """Cut away a plain backdrop, on which any two products would look alike."""
    edges = cv2.morphologyEx(colours, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2)
    moments = cv2.moments(np.clip(edges, 4, 24) - np.uint8(4))
    if not moments["m00"]:
        return colours
    # Moments change smoothly with the photo, where a bounding box would jump.
    centre = np.array([moments["m01"], moments["m10"]]) / moments["m00"] + 0.5
    radius = 2 * np.sqrt(np.array([moments["mu02"], moments["mu20"]]) / moments["m00"]) + 1
    (top, left), (bottom, right) = np.rint([centre - radius, centre + radius]).clip(0).astype(int)
    return colours[top:bottom, left:right]
