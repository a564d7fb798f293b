"""Learn the kinds that recur in a sample: all of them, the commonest, or those that nobody asked for."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

import numpy as np

from cosal.consensus.candidates import CHANNELS
from cosal.consensus.class_model import ClassModel
from cosal.consensus.kinds import affinity, find_kinds, main_object
from cosal.consensus.learner import Learned, Learner
from cosal.consensus.model import Model
from cosal.consensus.projection import unit
from cosal.core.method import Hints
from cosal.core.types import Array

VARIETY = 0.5  # From this affinity on, a plain run takes two kinds for varieties of one object.
CLAIMED = 0.8  # A class claims each kind that is nearly as like its labels as any.
SEVERAL_KINDS = "its folder holds several kinds of object, and only the commonest is marked: --discover marks them all"


def discovered_kinds(learner: Learner, hints: Hints, room: int) -> Iterator[ClassModel]:
    """Learn each kind that recurs. One takes the name that most of its photos are filed under, or else a number."""
    photos = [
        photo for photo in range(len(learner.sample)) if photo not in hints.labels or hints.labels[photo].shows_object
    ]
    descriptors = {photo: main_object(learner.candidates[photo]) for photo in photos}
    taken = set().union(*hints.filed_under.values(), *(each.categories for each in hints.labels.values()))
    numbered = (name for number in count(1) if (name := f"kind-{number}") not in taken)
    for kind in find_kinds(np.array([*descriptors.values()])):
        for name, members in _by_name({photos[each]: descriptors[photos[each]] for each in kind}, hints).items():
            labels = {each: hints.labels[each].named(name) for each in members if each in hints.labels}
            masks = learner.masks(labels, name or None, room)
            learned = learner.learn(
                [*masks, *(each for each in members if each not in labels)][: 2 * room], masks, room
            )
            if learned and learned.model:
                yield replace(learned.model, name=name or next(numbered))


def _by_name(descriptors: Mapping[int, Array], hints: Hints) -> dict[str, list[int]]:
    """Keep apart what the user has named differently. Each photo joins the nearest one that has a name."""
    names = {photo: min(hints.filed_under[photo]) for photo in descriptors if photo in hints.filed_under}
    uses = Counter(names.values())
    # A lone photo of a name has strayed here from another kind, unless a label says so.
    names = {photo: name for photo, name in names.items() if uses[name] > 1 or photo in hints.labels}
    parts = defaultdict(list)
    for photo, descriptor in descriptors.items():
        parts[names[max(names, key=lambda each: descriptors[each] @ descriptor)] if names else ""].append(photo)
    return parts


def commonest_kind(learner: Learner, learned: Learned, room: int) -> Model | None:
    """Return a model of the commonest kind, if what was learned is a blend of several or leaves some out."""
    evidence, photos = learned.model.evidence, learned.photos
    is_found = (evidence.presence >= 0.5) & bool(learned.model)
    others = [main_object(learner.candidates[photo]) for photo in photos]
    descriptors = np.where(is_found[:, None], learned.model.prototypes, others)
    kinds = find_kinds(descriptors)
    alike = [kind for kind in kinds if affinity(descriptors[kind], descriptors[kinds[0]]) >= VARIETY]
    if len(alike) == len(kinds) or 3 * sum(map(len, alike)) >= 2 * len(photos):
        return None
    fitted = (learner.learn([photos[each] for each in kind], {}, room) for kind in kinds)
    models = [each.model for each in fitted if each and each.model]
    # People on motorbikes and people at home look like two kinds, but the model of one finds the other.
    if any(3 * learner.count_found(each, photos) >= 2 * len(photos) for each in models[:2]):
        return None
    return Model.of((replace(each, is_rival=each is not models[0]) for each in models), SEVERAL_KINDS)


def unclaimed_kinds(learner: Learner, photos: Sequence[int], classes: Sequence[Array]) -> list[list[int]]:
    """Return the kinds among some photos that are unlike what the labels of each class show."""
    descriptors = np.array([main_object(learner.candidates[photo]) for photo in photos])
    if not (kinds := find_kinds(descriptors)) or not classes:
        return []
    means = unit(np.array([descriptors[kind].mean(axis=0) for kind in kinds]))
    similarities = np.vstack(classes)[:, CHANNELS[0]] @ means.T
    is_claimed = (similarities >= CLAIMED * similarities.max(axis=1, keepdims=True)).any(axis=0)
    return [[photos[each] for each in kind] for kind, claimed in zip(kinds, is_claimed, strict=True) if not claimed]
