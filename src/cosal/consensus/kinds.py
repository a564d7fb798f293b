"""Sort photos into the kinds of object that recur, without being told how many there are."""

import numpy as np

from cosal.consensus.candidates import CHANNELS, Candidates, Trait
from cosal.consensus.projection import unit
from cosal.core.types import Array

SAME_KIND = 0.3  # The mean cosine between two sets of photos from which they are one kind.
FEWEST_PHOTOS = 3


def main_object(photo: Candidates) -> Array:
    """Return the semantic descriptor of what a photo is most likely a picture of."""
    weights = (photo.trait(Trait.OBJECTNESS) * (0.1 + photo.trait(Trait.SALIENCY)) * np.sqrt(photo.areas)) ** 2
    return unit(weights @ photo.descriptors[:, CHANNELS[0]])


def find_kinds(descriptors: Array) -> list[list[int]]:
    """Return the indices of each kind, the commonest first, by average linkage. Photos of no kind are left out."""
    if len(descriptors) < FEWEST_PHOTOS:
        return []
    similarities = descriptors @ descriptors.T
    np.fill_diagonal(similarities, -np.inf)
    kinds = {index: [index] for index in range(len(descriptors))}
    while similarities.max() >= SAME_KIND:
        kept, joined = divmod(int(similarities.argmax()), len(similarities))
        sizes = len(kinds[kept]), len(kinds[joined])
        similarities[kept] = similarities[:, kept] = np.average(similarities[[kept, joined]], axis=0, weights=sizes)
        similarities[joined] = similarities[:, joined] = -np.inf
        kinds[kept] += kinds.pop(joined)
    return sorted((sorted(each) for each in kinds.values() if len(each) >= FEWEST_PHOTOS), key=len, reverse=True)


def affinity(first: Array, second: Array) -> float:
    """Return how alike two kinds' photos are, as a share of how alike those of one kind are."""
    within = [
        (np.square(each.sum(axis=0)).sum() - len(each)) / (len(each) * (len(each) - 1)) for each in (first, second)
    ]
    return float(first.mean(axis=0) @ second.mean(axis=0) / np.sqrt(np.prod(np.maximum(within, 0.01))))
