"""Choose the photos that take a new result. A few labels, from the hardest photos, can mislead the model."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from cosal.core.instances import union
from cosal.review.editing import MOSTLY, Objects
from cosal.review.regions import overlap

PRIOR_PHOTOS = 2  # The old results start with the credit of so many labels that agree with them.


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

    Of two results that mark the same things, the surer one stays. Otherwise the old one counts only as far as the
    labels bear the old model out, and the new one has to beat that both in its photo and over the group.
    """
    trust = (sum(agreement(*each) for each in checks) + PRIOR_PHOTOS) / (len(checks) + PRIOR_PHOTOS)
    may_be_absent = any(not label.objects for label, _ in checks)
    scores = {name: each.best_score or may_be_absent * each.confidence for name, each in new.items()}
    has_won = bool(new) and fmean(scores.values()) > trust * fmean(old[name].best_score for name in new)

    def is_improved(name: str) -> bool:
        if _mark_the_same(old[name], new[name]):
            return new[name].best_score > old[name].best_score
        return has_won and scores[name] > trust * old[name].best_score

    return list(filter(is_improved, new))


def agreement(first: Sketch, second: Sketch) -> float:
    """Return their Jaccard, in which a pixel matches only within its class."""
    every, shared, total = [*first.objects, *second.objects], 0, 0
    for name in {each.category for each in every}:
        a, b = (union((i for i in each.objects if i.category == name), every[0].shape) for each in (first, second))
        shared, total = shared + np.count_nonzero(a & b), total + np.count_nonzero(a | b)
    return shared / total if total else 1.0


def _mark_the_same(first: Sketch, second: Sketch) -> bool:
    """Return whether they mostly agree, and neither lacks an object that the other is sure of."""
    return agreement(first, second) >= MOSTLY and all(
        sum(overlap(each, other) for other in theirs.objects if other.category == each.category) >= MOSTLY * each.area
        for ours, theirs in ((first, second), (second, first))
        for each in ours.objects
        if each.score >= MOSTLY
    )
