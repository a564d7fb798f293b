"""Choose which superpixels become nodes of the graph."""

from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np

from cosal.consensus.projection import unit
from cosal.core.types import Array
from cosal.papers.fass.encoding import FassEncoding
from cosal.papers.fass.settings import FassSettings, ViewName

FEWEST_A_PHOTO, FEWEST_A_SIDE = 3, 10
MOST_EXAMPLES = 4000
MARGIN = 0.05


def choose_candidates(
    encodings: Sequence[FassEncoding], truths: Mapping[int, Array], settings: FassSettings
) -> list[Array]:
    """Return each photo's candidate superpixels. `truths` has the labelled photos' superpixels' labels."""
    chosen = [
        each.saliency >= min(settings.threshold, np.sort(each.saliency)[-FEWEST_A_PHOTO:][0]) for each in encodings
    ]
    if settings.recruit:
        deepest = max(settings.views, key=get_args(ViewName).index)
        chosen = list(map(np.logical_or, chosen, _like_the_object(encodings, truths, deepest), strict=True))
    for side in (False, True):
        # In clean photos every candidate is the object, and then all that could spread is 1.
        if sum(np.count_nonzero(chosen[index] & (truth == side)) for index, truth in truths.items()) < FEWEST_A_SIDE:
            for index, truth in truths.items():
                ranked = np.argsort(-encodings[index].saliency, kind="stable")
                chosen[index][ranked[truth[ranked] == side][:FEWEST_A_SIDE]] = True
    return chosen


def _like_the_object(encodings: Sequence[FassEncoding], truths: Mapping[int, Array], view: ViewName) -> list[Array]:
    """Return superpixels about as like the labelled object as its background, and all that touch the object."""
    features = [unit(each.views[view]) for each in encodings]
    rows = np.random.default_rng(0).permutation(sum(map(len, truths.values())))
    examples, labels = np.vstack([features[index] for index in truths])[rows], np.hstack(list(truths.values()))[rows]
    sides = examples[labels][:MOST_EXAMPLES], examples[~labels][:MOST_EXAMPLES]
    found = []
    for index, each in enumerate(encodings):
        inside, outside = ((features[index] @ side.T).max(axis=1, initial=-1) for side in sides)
        like = truths.get(index, inside > outside - MARGIN)
        found.append(like | (each.superpixels.graph() @ like > 0) if index in truths else like)
    return found
