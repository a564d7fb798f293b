"""Draw groups to train the co-saliency head on."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from cosal.consensus.description import GRID, PARTS, Description, unit
from cosal.core.types import Array
from training.catalogue import Catalogue, Described

STRANGER_RATE = 0.15


@dataclass(frozen=True)
class Episode:
    photos: list[Description]
    targets: Array
    """They are photos x patches: the share that the common object covers."""
    known: Array
    """They are photos x patches: 0 where an object is too like the common one to call it either way."""


def draw_episode(catalogue: Catalogue, random: Generator) -> Episode:
    kind = random.choice(["class", "pair", "shoot", "team"], p=[0.57, 0.28, 0.05, 0.1])
    series = [] if kind == "class" else catalogue.series[kind][random.integers(len(catalogue.series[kind]))]
    by_class = kind in ("class", "pair")
    if by_class:
        rows = _class_group(catalogue, random, series)
    else:
        rows = [(scene, scene.subject, np.ones(GRID * GRID)) for scene in series[: random.integers(3, 9)]]
    scenes, targets, known = zip(*rows, strict=True)
    # In DUTS every object stands out. Among users' photos the common one often does not.
    dim_rate = random.uniform(0.4, 1) if by_class and random.random() < 0.35 else 0.04
    photos = [
        _disturbed(random, scene.description, target, dim_rate) for scene, target in zip(scenes, targets, strict=True)
    ]
    return Episode(photos, np.clip(targets, 0, 1).astype(np.float32), np.clip(known, 0, 1).astype(np.float32))


def _class_group(
    catalogue: Catalogue, random: Generator, pairs: list[Described]
) -> list[tuple[Described, Array, Array]]:
    """Draw things of one WordNet class or of like appearance, in their own photos or in composites, and strangers."""
    paired = _one_class_of(catalogue, random, pairs[: random.integers(2, 8)])
    members, centre = _choose_members(catalogue, random, next(iter(paired), None))
    members = np.r_[list(paired), members[1 : 1 + random.integers(1, 2 * len(paired) + 1)]] if paired else members
    similarity = catalogue.embeddings @ centre
    usual = float(np.median(similarity[members]))
    same_class = catalogue.classes == catalogue.classes[members[0]]
    is_common = (same_class & (similarity > 0.5 * usual)) | (similarity > 0.85 * usual)
    is_common[members] = True
    is_other = ~same_class & (similarity < 0.6 * usual)
    composite_rate = random.uniform(0.1, 0.9)

    def row(index: int) -> tuple[Described, Array, Array]:
        scenes = catalogue.appearances[catalogue.things[index]]
        scene = scenes[random.integers(1, len(scenes)) if len(scenes) > 1 and random.random() < composite_rate else 0]
        scene = paired.get(index, scene)
        target, known = np.zeros(GRID * GRID), np.ones(GRID * GRID)
        for thing, cover in scene.covers.items():
            place = catalogue.places.get(thing)
            if place is not None and is_common[place]:
                target += cover
            elif place is None or not is_other[place]:
                known -= cover
        return scene, target, known

    strangers = []
    for _ in range(random.binomial(len(members), STRANGER_RATE)):
        # Half of them are the hard kind: as near to the class as another class gets.
        odds = is_other * np.exp(random.choice([0, 12]) * similarity.astype(np.float64))
        strangers.append(random.choice(len(odds), p=odds / odds.sum()))
    return [row(index) for index in (*members, *strangers)]


def _one_class_of(catalogue: Catalogue, random: Generator, pairs: list[Described]) -> dict[int, Described]:
    """Return the things of one of the two classes in a series of pairs, each with its scene."""
    shown = {
        catalogue.places[thing]: scene
        for scene in pairs
        for thing, cover in scene.covers.items()
        if thing in catalogue.places and cover.sum() >= 2
    }
    chosen = random.choice(catalogue.classes[list(shown)]) if shown else None
    return {index: scene for index, scene in shown.items() if catalogue.classes[index] == chosen}


def _choose_members(catalogue: Catalogue, random: Generator, paired: int | None) -> tuple[Array, Array]:
    anchor = random.choice(len(catalogue.things), p=catalogue.odds) if paired is None else paired
    similarity = catalogue.embeddings @ catalogue.embeddings[anchor]
    mates = np.flatnonzero((catalogue.classes == catalogue.classes[anchor]) & (similarity > 0.1))
    if len(mates) < 5 or (paired is None and random.random() < 0.4):
        mates = np.argsort(-similarity)[: int(np.exp(random.uniform(np.log(12), np.log(200))))]
        mates = mates[(similarity[mates] > 0.28) | (np.arange(len(mates)) < 3)]
    others = random.permutation(mates[mates != anchor])[: random.choice([1, 2, 3, 4, 6, 8, 11, 15])]
    return np.r_[anchor, others], unit(catalogue.embeddings[mates].mean(axis=0))


def _disturbed(random: Generator, photo: Description, target: Array, dim_rate: float) -> Description:
    """Spoil the objectness, which is too good on its head's own training photos, and blur some objects' class."""
    objectness, photo = photo.objectness, replace(photo, descriptors=photo.descriptors.astype(np.float32))
    if random.random() < 0.1 + dim_rate / 2:
        photo = _drifted(random, photo, target)
    noise = cv2.resize(random.normal(0, random.uniform(0, 1.2), (8, 8)), (GRID, GRID)).ravel()
    if random.random() < dim_rate:
        near = cv2.dilate(target.reshape(GRID, GRID), np.ones((3, 3))).ravel() > 0.1
        dimmed = near & (random.random(PARTS) < random.choice([0.5, 1, 1]))[photo.part_of]
        objectness = np.where(dimmed, objectness * max(0, random.uniform(-0.3, 0.4)), objectness)
    if random.random() < dim_rate:
        affinity = photo.descriptors @ photo.parts[random.integers(PARTS)]
        objectness = np.maximum(
            objectness, np.clip((affinity - random.uniform(0.2, 0.5)) * 5, 0, random.uniform(0.3, 1))
        )
    odds = (objectness + 1e-3) / (1.001 - objectness) * np.exp(noise)
    return replace(photo, objectness=(odds / (1 + odds)).astype(np.float32))


def _drifted(random: Generator, photo: Description, target: Array) -> Description:
    """Move the object's features off its class, as happens to a small, odd or half-hidden one."""
    surroundings = unit(photo.parts[random.choice(PARTS, 3)].sum(axis=0))
    spread = cv2.blur(target.reshape(GRID, GRID).astype(np.float32), (3, 3)).reshape(-1, 1)
    drift = unit(unit(random.standard_normal(len(surroundings), np.float32)) + random.random() * surroundings)
    descriptors = unit(photo.descriptors + random.uniform(0.3, 1.3) * np.sqrt(spread.clip(0)) * drift)
    parts = unit(np.eye(PARTS, dtype=np.float32)[photo.part_of].T @ descriptors)
    return replace(photo, descriptors=descriptors, parts=parts)
