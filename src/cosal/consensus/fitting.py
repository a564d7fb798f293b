"""Decide which classes a sample has, and which of its photos teach each."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cosal.consensus.class_model import ClassModel
from cosal.consensus.discovery import commonest_kind, discovered_kinds, unclaimed_kinds
from cosal.consensus.learner import Learner
from cosal.consensus.model import Model
from cosal.core.method import Hints

ROOM_OF_SEVERAL = 24  # Each of several classes has a gallery of at most so many photos.
NO_KINDS = "no kind of object is in three different photos"


def fit_model(learner: Learner, hints: Hints, references: int) -> Model | None:
    """Return the model, which is falsy if it has nothing to look for, or None if there is nothing to compare."""
    room = min(references, ROOM_OF_SEVERAL)
    if hints.discover:
        kinds = list(discovered_kinds(learner, hints, room))
        return Model.of(kinds, None if kinds else NO_KINDS)
    if hints.by_class:
        return Model.of(_named(learner, hints, room))
    labels = {photo: label.mask(learner.sample[photo].shape) for photo, label in hints.labels.items()}
    if (learned := learner.learn(range(len(learner.sample)), labels, references)) is None:
        return None
    if any(label.any() for label in labels.values()):
        return Model.of([learner.with_edges_of(learned.model, labels)])
    return commonest_kind(learner, learned, room) or Model.of([learned.model])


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
        masks[name] = learner.masks({photo: labels[photo] for photo in meant}, name, room)
    shown = {name: rows for name in names if len(rows := learner.described(masks[name]))}
    rivals = unclaimed_kinds(
        learner, [each for each in unlabelled if each not in hints.filed_under], list(shown.values())
    )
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
