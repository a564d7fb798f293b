"""Score variants of the methods on data sets. Each group's scores are kept, so a run resumes and tables share work."""

import hashlib
import json
import pickle
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import cosal
from benchmarks.data import DataSet
from cosal.core.files import write_atomically
from cosal.core.maps import resize, to_8_bit
from cosal.core.method import Photo
from cosal.core.records import Group
from cosal.core.workers import Workers
from cosal.metrics import ImageScores, Scores, score_image, summarize

RESULT = "result"


@dataclass(frozen=True)
class Variant:
    method: str = "consensus"
    settings: Mapping[str, Any] = field(default_factory=dict)
    labels: int | str = 0
    """So many photos of each group have their true mask as a label, or "half". They are not scored."""
    split: int = 0
    """This is the seed that picks them."""
    encoder: Variant | None = None
    """This is the variant whose encodings it takes, so that several share them. By default, its plain method."""
    tweak: str = ""
    """This is a name for what `alter` or `patch` does."""
    alter: Callable[[Any], Any] = lambda encoding: encoding
    patch: Callable[[], AbstractContextManager[Any]] = nullcontext
    stages: bool = False
    """It says whether the maps of its stages are scored too."""

    @property
    def key(self) -> list[Any]:
        return [self.method, dict(self.settings), self.labels, self.split, self.tweak, self.stages]

    @property
    def recipe(self) -> str:
        return json.dumps([self.method, dict(self.settings)])

    def labelled(self, group: Group) -> list[int]:
        """At least one photo is left to score."""
        size = len(group.records)
        count = size // 2 if self.labels == "half" else min(int(self.labels), size - 1)
        return np.random.default_rng([self.split, size]).permutation(size)[:count].tolist()


Scored = dict[str, dict[str, ImageScores]]
"""They go by stage, and then by photo."""


@dataclass(frozen=True)
class Bench:
    sets: Sequence[DataSet]
    work: Path

    def once[Value](self, key: object, compute: Callable[[], Value]) -> Value:
        path = self._path(key)
        if not path.exists():
            write_atomically(path, pickle.dumps(compute()))
        return pickle.loads(path.read_bytes())

    def score(self, data: DataSet, variants: Sequence[Variant]) -> list[Scored]:
        """Score a group at a time, so that only one group's encodings are in memory."""
        encodings: dict[tuple[str, bytes], Any] = {}
        scored: list[Scored] = [{} for _ in variants]

        @cache
        def load(recipe: str, purpose: str) -> cosal.Detector:
            method, settings = json.loads(recipe)
            return cosal.Detector(method, **settings)

        def detector_for(variant: Variant) -> cosal.Detector:
            source = (variant.encoder or Variant(variant.method)).recipe
            encoder, detector = load(source, "encoding").method, load(variant.recipe, "marking")

            def shared(photo: Photo) -> Any:
                if (source, photo.digest) not in encodings:
                    encodings[source, photo.digest] = encoder.encode(photo)
                return variant.alter(encodings[source, photo.digest])

            detector.method.encode = shared
            return detector

        for number, group in enumerate(data.groups, 1):
            encodings.clear()
            for variant, total in zip(variants, scored, strict=True):
                key = [data.name, [record.name for record in group.records], variant.key]
                found = self.once(key, lambda v=variant, g=group: _score_group(data, g, v, detector_for(v)))
                for stage, images in found.items():
                    total.setdefault(stage, {}).update(images)
            print(f"{data.name}: {number}/{len(data.groups)} groups", end="\r", flush=True)
        return scored

    def table(self, data: DataSet, variants: Mapping[str, Variant]) -> dict[str, Scores]:
        return {
            title: overall(each)
            for title, each in zip(variants, self.score(data, list(variants.values())), strict=True)
        }

    def _path(self, key: object) -> Path:
        return self.work / "cache" / hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:24]


def overall(*scored: Scored, stage: str = RESULT) -> Scores:
    return summarize([image for each in scored for image in each[stage].values()])


def _score_group(data: DataSet, group: Group, variant: Variant, detector: cosal.Detector) -> Scored:
    truths = [data.truth(record) for record in group.records]
    labels = {index: truths[index] for index in variant.labelled(group)}
    with variant.patch():
        results = detector.detect([record.source for record in group.records], labels)

    def score(index: int) -> dict[str, ImageScores]:
        result, truth = results[index], truths[index]
        stages = result.details.get("stages", {}) if variant.stages else {}
        found = {stage: score_image(to_8_bit(resize(each, truth.shape)), truth, None) for stage, each in stages.items()}
        return found | {RESULT: score_image(to_8_bit(result.map), truth, result.mask)}

    scored: Scored = {}
    unlabelled = [index for index in range(len(truths)) if index not in labels]
    for index, stages in zip(unlabelled, Workers().quietly(score, unlabelled), strict=True):
        for stage, image in stages.items():
            scored.setdefault(stage, {})[group.records[index].name] = image
    return scored
