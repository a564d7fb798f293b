"""Split photos between training and validation, by class and with near duplicates on one side."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from cosal.formats.near_duplicates import SIGNATURE_LENGTH, Thumbnails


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
    labels = dict(zip(signatures, Thumbnails(signatures).components().tolist(), strict=True)) if signatures else {}
    sets: dict[int | str, list[int]] = defaultdict(list)
    for index, key in keys.items():
        sets[labels.get(key, key)].append(index)
    return list(sets.values())
