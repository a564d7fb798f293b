"""Choose the photos that a group's model is built from."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cosal.consensus.candidates import Candidates
from cosal.consensus.gallery import NEAR_DUPLICATE, SAME_PHOTO, sort_into_duplicates
from cosal.core.method import labelled_first


class References(NamedTuple):
    indices: Sequence[int]
    """This is each one's place among all the photos."""
    duplicate_threshold: float


def reference_options(photos: Sequence[Candidates], shows_object: Mapping[int, bool], limit: int) -> list[References]:
    """Return the sets of photos that may be the group, the likeliest first. `shows_object` has the labelled photos."""
    order = labelled_first([shows_object.get(index) for index in range(len(photos))], limit)
    duplicate_sets = [[order[place] for place in each] for each in sort_into_duplicates([photos[i] for i in order])]
    # Near duplicates count once: they would make their background and distractors common.
    firsts = {duplicates[0] for duplicates in duplicate_sets}
    distinct = References([each for each in order if each in firsts or each in shows_object][:limit], NEAR_DUPLICATE)
    burst = max(duplicate_sets, key=len)[:limit]
    if len(duplicate_sets) == 1:
        # A photo is always judged by the others, so one that is alone stands in twice.
        return [References(burst * (1 + (len(burst) == 1)), SAME_PHOTO)] * any(shows_object.values())
    # The group may be one subject that barely moves, and some negatives.
    return [distinct] + [References(burst, SAME_PHOTO)] * (len(burst) > 1 and not any(shows_object.values()))
