"""Change a photo's objects. Each function returns all of them, and leaves those that it does not touch as they are."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from cosal.core.instances import Instance, union
from cosal.core.types import Array
from cosal.review.regions import iou, joined, on_the_left, overlap, trimmed, without

Mode = Literal["add", "extend", "remove", "split", "only"]
Objects = Sequence[Instance]

SIZE_BONUS = 0.1
MOSTLY = 0.5


def rank_guesses(objects: Objects, guesses: Array, scores: Array, mode: Mode) -> Array:
    """Put the likeliest guess first. One that would change nothing, or a whole object for a part, is seldom meant."""
    shape, regions = guesses.shape[1:], guesses > 0
    small = [*filter(None, (each.resized(shape) for each in objects))]
    areas, shared = regions.sum(axis=(1, 2)) + 1, (regions & union(small, shape)).sum(axis=(1, 2))
    changed = {"add": areas - shared, "extend": areas - shared, "only": areas}.get(mode, shared)
    merit = scores * (changed / areas) ** 0.25 + SIZE_BONUS * np.sqrt(changed / (changed.max() + 1))
    if mode in ("remove", "split") and small:
        inside = np.array([(regions[:, *each.box.window] & each.crop).sum(axis=(1, 2)) for each in small])
        merit -= 0.5 * (inside.max(axis=0) > 0.85 * np.take([each.area for each in small], inside.argmax(axis=0)))
    return guesses[np.argsort(-merit, kind="stable")]


def closest_guess_first(guesses: Array, wanted: Instance) -> Array:
    """Rank guesses by how well they agree with a rough outline of any size."""
    rough = wanted.resized(guesses.shape[1:])
    agreement = [iou(region, rough) if rough and (region := Instance.of(each > 0)) else 0 for each in guesses]
    return guesses[np.argsort(np.negative(agreement), kind="stable")]


def with_outline(objects: Objects, region: Instance, mode: Mode, selected: Collection[Instance] = ()) -> Objects:
    """Use what a click has outlined. A new object takes the region's class."""
    match mode:
        case "add":
            return _added(objects, region)
        case "extend":
            return painted(objects, region, selected)
        case "remove":
            return [*filter(None, (trimmed(each, region) for each in objects))]
        case "split":
            whole = _most_touched(objects, region)
            return _divided(objects, whole, trimmed(whole, region)) if whole else objects
    return [region]


def painted(objects: Objects, region: Instance, selected: Collection[Instance] = ()) -> Objects:
    """Give a region to a selected object that it touches, else to any that it touches, else to a selected one."""
    owner = _most_touched(selected, region) or _most_touched(objects, region) or next(iter(selected), None)
    if owner is None:
        return [*objects, region]
    return [*filter(None, (joined(each, [region]) if each == owner else without(each, [region]) for each in objects))]


def erased(objects: Objects, region: Instance) -> Objects:
    return [*filter(None, (without(each, [region]) for each in objects))]


def cut(objects: Objects, line: Instance, ends: Array) -> Objects:
    """Divide the object that a straight line crosses most."""
    whole = _most_touched(objects, line)
    return _divided(objects, whole, on_the_left(whole, ends)) if whole else objects


def deleted(objects: Objects, selected: Collection[Instance]) -> Objects:
    return [each for each in objects if each not in selected]


def merged(objects: Objects, selected: Collection[Instance]) -> Objects:
    """Make one object of the selected ones, in the class of the largest."""
    largest, *others = sorted(selected, key=lambda each: -each.area)
    return [*deleted(objects, selected), joined(largest, others)]


def reclassed(objects: Objects, selected: Collection[Instance], category: str) -> Objects:
    return [replace(each, category=category, score=1.0) if each in selected else each for each in objects]


def _added(objects: Objects, new: Instance) -> Objects:
    """A new object replaces the pieces of its class within it, is cut out of one around it, and yields to the rest."""
    kept, neighbours = [], []
    for each in objects:
        shared = overlap(each, new)
        if shared > MOSTLY * each.area and each.category == new.category:
            continue
        if shared > MOSTLY * new.area:
            kept.append(trimmed(each, new))
        else:
            kept.append(each)
            neighbours.append(each)
    return [*filter(None, (*kept, without(new, neighbours)))]


def _divided(objects: Objects, whole: Instance, part: Instance | None) -> Objects:
    rest = part and without(whole, [part])
    return [*deleted(objects, [whole]), part, rest] if part and rest else objects


def _most_touched(objects: Collection[Instance], region: Instance) -> Instance | None:
    shared, touched = max(((overlap(each, region), each) for each in objects), key=lambda i: i[0], default=(0, None))
    return touched if shared else None
