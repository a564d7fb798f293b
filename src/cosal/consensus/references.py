"""Choose the photos that a group's model is built from, and the seeds in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cosal.consensus.description import Description
from cosal.consensus.gallery import NEAR_DUPLICATE, SAME_PHOTO, Gallery, sort_into_duplicates
from cosal.consensus.seeds import are_on_backdrop, are_on_shared_object, find_seeds, follow_labels
from cosal.core.method import labelled_first
from cosal.core.types import Array


@dataclass(frozen=True, eq=False)
class References:
    indices: Sequence[int]
    """This is each one's place among all the photos."""
    photos: Sequence[Description]
    covers: Mapping[int, Array]
    """It gives, for the labelled ones, the share of each patch that the label covers."""
    duplicate_threshold: float
    gallery: Gallery
    seeds: Array


def choose_references(
    photos: Sequence[Description], covers: Mapping[int, Array], limit: int, unrelated: bool = False
) -> References | None:
    """Return None if the photos are all near duplicates, or share only a backdrop, and no label shows an object.

    If the distinct photos are known to be `unrelated`, only near copies can be the group.
    """
    order = labelled_first([bool(covers[i].any()) if i in covers else None for i in range(len(photos))], limit)
    duplicate_sets = [
        [order[place] for place in duplicates]
        for duplicates in sort_into_duplicates([photos[index] for index in order])
    ]
    # Near duplicates count once: they would make their background and distractors common.
    firsts = {duplicates[0] for duplicates in duplicate_sets}
    distinct, burst = [index for index in order if index in firsts or index in covers], max(duplicate_sets, key=len)

    def references(indices: list[int], duplicate_threshold: float) -> References:
        chosen = [photos[index] for index in indices[:limit]]
        known = {place: covers[index] for place, index in enumerate(indices[:limit]) if index in covers}
        gallery = Gallery.of(chosen)
        shares = {place: chosen[place].part_means(cover) for place, cover in known.items()}
        seeds = follow_labels(gallery, shares) if shares else find_seeds(gallery)
        return References(indices[:limit], chosen, known, duplicate_threshold, gallery, seeds)

    if any(cover.any() for cover in covers.values()):
        # A photo is always judged by the others, so one that is alone stands in twice.
        return (
            references(distinct, NEAR_DUPLICATE)
            if len(duplicate_sets) > 1
            else references(burst * (1 + (len(burst) == 1)), SAME_PHOTO)
        )
    if len(duplicate_sets) < 2 or (unrelated and len(burst) < 2):
        return None
    found = references(distinct, NEAR_DUPLICATE)
    if len(burst) > 1 and (unrelated or not are_on_shared_object(found.gallery, found.seeds)):
        found = references(burst, SAME_PHOTO)  # The group is one subject that barely moves, and some negatives.
    return None if are_on_backdrop(found.gallery, found.seeds) or not found.seeds.any() else found
