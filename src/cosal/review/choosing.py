"""Choose the photos that take a new result. A few labels, from the hardest photos, can mislead the model."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from cosal.core.instances import union
from cosal.review.editing import MOSTLY, Objects
from cosal.review.regions import overlap

NOTICEABLE = 0.95  # Two masks differ if they agree less than this.
PRIOR_PHOTOS = 3  # The old results start with the credit of so many labels that agree with them.


class Sketch(NamedTuple):
    """A sketch is a result at a small size, with the name of each object's class."""

    objects: Objects
    confidence: float

    @property
    def best_score(self) -> float:
        return max((each.score for each in self.objects), default=0.0)


def improved(
    old: Mapping[str, Sketch], new: Mapping[str, Sketch], checks: Sequence[tuple[Sketch, Sketch]]
) -> list[str]:
    """Return the photos whose new result is the better bet. Each check is a label, and the prediction under it.

    A result that marks other things has to be surer than the old one, in its photo and over the group. The old one
    counts only as far as the labels bear it out. A result that marks the same things has to move as the labels did.
    """
    confirmed = [each for each in checks if _mark_the_same(*each)]
    trust = (len(confirmed) + PRIOR_PHOTOS) / (len(checks) + PRIOR_PHOTOS)
    may_be_absent = any(not label.objects for label, _ in checks)
    scores = {name: each.best_score or may_be_absent * each.confidence for name, each in new.items()}
    has_won = bool(new) and fmean(scores.values()) > trust * fmean(old[name].best_score for name in new)
    growths = {_growth(*each) for each in confirmed} - {0}

    def is_improved(name: str) -> bool:
        if _mark_the_same(old[name], new[name]):
            return {_growth(new[name], old[name])} == growths
        return has_won and scores[name] > trust * old[name].best_score

    return list(filter(is_improved, new))


def agreement(first: Sketch, second: Sketch) -> float:
    """Return their Jaccard, in which a pixel matches only within its class."""
    every, shared, total = [*first.objects, *second.objects], 0, 0
    for name in {each.category for each in every}:
        a, b = (union((i for i in each.objects if i.category == name), every[0].shape) for each in (first, second))
        shared, total = shared + int(np.count_nonzero(a & b)), total + int(np.count_nonzero(a | b))
    return shared / total if total else 1.0


def _mark_the_same(first: Sketch, second: Sketch) -> bool:
    """Return whether they mostly agree, and neither lacks an object that the other is sure of."""
    return agreement(first, second) >= MOSTLY and all(
        sum(overlap(each, other) for other in theirs.objects if other.category == each.category) >= MOSTLY * each.area
        for ours, theirs in ((first, second), (second, first))
        for each in ours.objects
        if each.score >= MOSTLY
    )


def _growth(later: Sketch, earlier: Sketch) -> int:
    """Return 1 if as many objects have grown noticeably, -1 if they have shrunk, and otherwise 0."""
    after, before = (sum(i.area for i in each.objects) for each in (later, earlier))
    if len(later.objects) != len(earlier.objects):
        return 0
    return (before < NOTICEABLE * after) - (after < NOTICEABLE * before)
