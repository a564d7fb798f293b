"""Decide which classes a sample has, and which of its photos teach each."""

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
from cosal.core.method import Hints, labelled_first
from cosal.core.records import Label
from cosal.core.types import Array, Mask

ROOM_OF_SEVERAL = 24  # Each of several classes has a gallery of at most so many photos.
VARIETY = 0.5  # From this affinity on, a plain run takes two kinds for varieties of one object.
CLAIMED = 0.8  # A class claims each kind that is nearly as like its labels as any.
SEVERAL_KINDS = "its folder holds several kinds of object, and only the commonest is marked: --discover marks them all"
NO_KINDS = "no kind of object is in three different photos"


def fit_model(learner: Learner, hints: Hints, references: int) -> Model | None:
    """Return the model, which is falsy if it has nothing to look for, or None if there is nothing to compare."""
    room = min(references, ROOM_OF_SEVERAL)
    if hints.discover:
        kinds = list(_discovered(learner, hints, room))
        return Model.of(kinds, None if kinds else NO_KINDS)
    if hints.by_class:
        return Model.of(_named(learner, hints, room))
    labels = {photo: label.mask(learner.sample[photo].shape) for photo, label in hints.labels.items()}
    if (learned := learner.learn(range(len(learner.sample)), labels, references)) is None:
        return None
    if any(label.any() for label in labels.values()):
        return Model.of([learner.with_edges_of(learned.model, labels)])
    return _commonest(learner, learned, room) or Model.of([learned.model])


def _commonest(learner: Learner, learned: Learned, room: int) -> Model | None:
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
    return Model.of((replace(each, is_rival=each is not models[0]) for each in models), SEVERAL_KINDS)


def _named(learner: Learner, hints: Hints, room: int) -> Iterator[ClassModel]:
    """Learn each class from its labels, and from the photos filed under it or else those most like its labels.

    The kinds among unsorted photos that no class claims become rivals. Without them, one dog would match every sheep.
    """
    labels = {photo: label for photo, label in hints.labels.items() if "" not in label.categories}
    unlabelled = [photo for photo in range(len(learner.sample)) if photo not in hints.labels]
    names = sorted(set().union(*hints.filed_under.values(), *(each.categories for each in labels.values())))
    masks = {}
    for name in names:
        # A label in another class's folder was not drawn with this one in mind.
        meant = (each for each in labels if name in {*hints.filed_under.get(each, [name]), *labels[each].categories})
        masks[name] = _masks(learner, {photo: labels[photo] for photo in meant}, name, room)
    shown = {name: rows for name in names if len(rows := learner.described(masks[name]))}
    rivals = _unclaimed(learner, [each for each in unlabelled if each not in hints.filed_under], list(shown.values()))
    others = sorted(set(unlabelled).difference(*rivals))
    for name in names:
        filed = [photo for photo in unlabelled if name in hints.filed_under.get(photo, ())]
        photos = [*masks[name], *(filed or learner.nearest(shown[name], others, room) if name in shown else filed)]
        learned = learner.learn(photos, masks[name], room) if photos else None
        if learned is None and filed:  # A lone photo serves as an example.
            learned = learner.learn(filed[:1], {filed[0]: np.ones((1, 1), bool)}, room)
        if learned:
            yield replace(learned.model, name=name)
    for kind in rivals:
        if learned := learner.learn(kind[:room], {}, room):
            yield replace(learned.model, is_rival=True)


def _unclaimed(learner: Learner, photos: Sequence[int], classes: Sequence[Array]) -> list[list[int]]:
    """Return the kinds among some photos that are unlike what the labels of each class show."""
    descriptors = np.array([main_object(learner.candidates[photo]) for photo in photos])
    if not (kinds := find_kinds(descriptors)) or not classes:
        return []
    means = unit(np.array([descriptors[kind].mean(axis=0) for kind in kinds]))
    similarities = np.vstack(classes)[:, CHANNELS[0]] @ means.T
    is_claimed = (similarities >= CLAIMED * similarities.max(axis=1, keepdims=True)).any(axis=0)
    return [[photos[each] for each in kind] for kind, claimed in zip(kinds, is_claimed, strict=True) if not claimed]


def _discovered(learner: Learner, hints: Hints, room: int) -> Iterator[ClassModel]:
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
            masks = _masks(learner, labels, name or None, room)
            learned = learner.learn(
                [*masks, *(each for each in members if each not in labels)][: 2 * room], masks, room
            )
            if learned and learned.model:
                yield replace(learned.model, name=name or next(numbered))


def _by_name(descriptors: Mapping[int, Array], hints: Hints) -> dict[str, list[int]]:
    """Keep apart what the user has named differently. Each photo joins the nearest one that has a name."""
    names = {photo: min(hints.filed_under[photo]) for photo in descriptors if photo in hints.filed_under}
    uses = Counter(names.values())
    names = {
        photo: name for photo, name in names.items() if uses[name] > 1 or photo in hints.labels
    }  # Or it is a stray.
    parts = defaultdict(list)
    for photo, descriptor in descriptors.items():
        parts[names[max(names, key=lambda each: descriptors[each] @ descriptor)] if names else ""].append(photo)
    return parts


def _masks(learner: Learner, labels: Mapping[int, Label], name: str | None, room: int) -> dict[int, Mask]:
    """Return the masks of one class, or of all, in as many labelled photos as a gallery takes."""
    photos, shows = list(labels), [name in each.categories if name else each.shows_object for each in labels.values()]
    chosen = [photos[each] for each in labelled_first(shows, room)[: min(room, sum(shows) + room // 4)]]
    return {photo: labels[photo].mask(learner.sample[photo].shape, name) for photo in chosen}
