"""Catalogue every scene for the co-saliency head's training: its description, and what each of its objects is."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from cosal.consensus.description import Description, unit
from cosal.core.types import Array
from cosal.networks.backbone import SMALL
from cosal.networks.pytorch.decoder import ObjectnessHead, ProjectionHead
from training.corpus import Sample
from training.duts import Duts
from training.outlines import coverage, stack_features

# WordNet classes whose salient object is nearly always a person: people, swimwear and skirts.
PERSON_CLASSES = {"n00007846", "n03710721", "n03710637", "n02837789", "n03770439", "n04371430", "n09835506"}
ANIMAL_CLASSES = ("n014", "n015", "n016", "n017", "n018", "n019", "n020", "n021", "n022", "n023", "n024", "n025")
FOOD_CLASSES = ("n07",)

Thing = tuple[int, bool]
"""It is a DUTS photo's index, and whether the people in its mask are meant or the rest of it."""


@dataclass(frozen=True)
class Described:
    sample: Sample
    description: Description
    covers: dict[Thing, Array]
    """This is the share of each patch that each thing covers."""
    subject: Array
    """It is the same for the subject of a series."""


@dataclass(frozen=True)
class Catalogue:
    scenes: list[Described]
    things: list[Thing]
    embeddings: Array
    """There is one unit vector for each of `things`."""
    classes: Array
    appearances: dict[Thing, list[Described]]
    """These are the scenes that show each thing, its own photo first."""
    series: dict[str, list[list[Described]]]
    person_finder: LogisticRegression

    @cached_property
    def places(self) -> dict[Thing, int]:
        return {thing: index for index, thing in enumerate(self.things)}

    @cached_property
    def odds(self) -> Array:
        """It says how often each thing starts a group, so that no large class crowds the others out."""
        _, members, sizes = np.unique(self.classes, return_inverse=True, return_counts=True)
        odds = np.maximum(sizes[members], 30) ** -0.4
        return odds / odds.sum()


def build_catalogue(
    duts: Duts,
    samples: list[Sample],
    objectness_head: ObjectnessHead,
    projection_head: ProjectionHead,
    people: LogisticRegression | None = None,
) -> Catalogue:
    descriptions = [_describe(sample, objectness_head, projection_head) for sample in samples]
    people = people or _fit_person_finder(duts, samples, descriptions)
    scenes, embeddings, appearances, series = ([], {}, defaultdict(list), defaultdict(lambda: defaultdict(list)))
    for sample, description in zip(samples, descriptions, strict=True):
        scene = _label(sample, description, people)
        scenes.append(scene)
        if sample.kind in ("shoot", "team", "pair"):
            series[sample.kind][sample.series].append(scene)
        if sample.kind in ("shoot", "team"):
            continue
        for thing, cover in scene.covers.items():
            if sample.kind == "plain" and cover.sum() >= 3:
                embeddings[thing] = unit(cover**2 @ description.descriptors.astype(np.float32))
            if thing in embeddings and cover.sum() >= 2:
                appearances[thing].append(scene)
    return Catalogue(
        scenes,
        list(embeddings),
        np.stack(list(embeddings.values())),
        np.array(["person" if is_person else duts.classes[source] for source, is_person in embeddings]),
        appearances,
        {kind: list(groups.values()) for kind, groups in series.items()},
        people,
    )


@torch.inference_mode()
def _describe(sample: Sample, objectness_head: ObjectnessHead, projection_head: ProjectionHead) -> Description:
    features = stack_features([sample])
    descriptors = projection_head(features[0, -SMALL.width :].flatten(1).T).numpy()
    description = Description.of(descriptors, objectness_head(features)[1].sigmoid().numpy().ravel(), sample.pixels())
    return replace(description, descriptors=descriptors.astype(np.float16))


def _fit_person_finder(duts: Duts, samples: list[Sample], descriptions: list[Description]) -> LogisticRegression:
    """DUTS masks join a rider to the horse. A classifier of parts, learned from class names alone, parts them."""
    plain = [(sample, each) for sample, each in zip(samples, descriptions, strict=True) if sample.kind == "plain"]
    objects = [each.parts[each.part_means(each.objectness) > 0.7] for _, each in plain]
    parts, photo_of = np.vstack(objects), np.repeat(np.arange(len(plain)), [len(each) for each in objects])
    names = [duts.classes[sample.sources[0]] for sample, _ in plain]
    positive = np.array([name in PERSON_CLASSES for name in names])
    negative = np.array([name.startswith(ANIMAL_CLASSES + FOOD_CLASSES) for name in names])
    # Whole photos are relabelled, so that a face that it knows teaches it the clothes that it does not.
    for _ in range(4):
        known = (positive | negative)[photo_of]
        finder = LogisticRegression(class_weight="balanced").fit(parts[known], positive[photo_of][known])
        shares = np.bincount(photo_of, finder.predict(parts), len(plain)) / np.bincount(
            photo_of, None, len(plain)
        ).clip(1)
        positive, negative = shares > 0.6, shares < 0.05
    return finder


def _label(sample: Sample, description: Description, people: LogisticRegression) -> Described:
    instances = sample.instances()
    scores = description.descriptors.astype(np.float32) @ people.coef_[0] + people.intercept_[0]
    is_person = 1 / (1 + np.exp(-2 * scores))
    covers: dict[Thing, Array] = defaultdict(float)
    subject = np.zeros(len(is_person), np.float32)
    for number, source in enumerate(sample.sources, 1):
        cover = coverage(instances == number).ravel()
        subject += cover * (number in sample.subjects)
        sure_shares = [cover @ sure / (cover.sum() + 1e-6) for sure in (scores > 2, scores < -2)]
        person = cover * (is_person if min(sure_shares) > 0.1 else sure_shares[0] > 0.5)
        for thing, part in (((source, True), person), ((source, False), cover - person)):
            if part.any():
                covers[thing] = covers[thing] + part.astype(np.float32)
    return Described(sample, description, dict(covers), subject)
