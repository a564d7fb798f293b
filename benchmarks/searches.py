"""Measure searches for several classes: from labels, folders and examples, and by discovery."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import supervision.metrics
from sklearn.metrics import adjusted_rand_score

import cosal
from benchmarks.bench import Bench
from benchmarks.data import DataSet
from benchmarks.inputs import one_big_group
from benchmarks.measure import seconds_of, timed
from benchmarks.tables import table
from cosal.core.files import write_atomically
from cosal.core.instances import union
from cosal.core.maps import jaccard, largest_part_box
from cosal.core.records import ImageRecord
from cosal.formats.photos import read_photo

OF_A_CLASS = 20
LEAST_CROP = 0.08  # An example's object covers this share of its photo.


def searches(bench: Bench) -> Iterator[str]:
    """It needs the sets `nuts`, `clutter`, `pascal` and `balloons`, and passes over any that it lacks."""
    sets = {data.name: data for data in bench.sets}
    measures = [("nuts", _from_labels), ("clutter", _all_classes), ("pascal", _unsorted), ("balloons", _opened)]
    rows = [
        row
        for name, measure in measures
        if name in sets
        for row in bench.once(["search", name], partial(measure, sets[name], bench.work / "searches" / name))
    ]
    yield table("Searches", ["", "Measure", "Score"], rows)


def search_speed(bench: Bench, count: int = 1000) -> Iterator[str]:
    def discovery() -> list[object]:
        photos = one_big_group(bench, count).images
        with tempfile.TemporaryDirectory() as scratch:
            plain, found = (
                timed("run", photos, "-o", f"{scratch}/a"),
                timed("run", photos, "-o", f"{scratch}/b", "--discover"),
            )
        return [f"`--discover` on {count:,} photos", f"{found.seconds / plain.seconds:.2f}", f"{found.gigabytes:.2f}"]

    def classes() -> list[object]:
        detector, photos = cosal.Detector(), bench.sets[-1].photos + bench.sets[0].photos[::8]
        groups = [(data.name, group) for data in bench.sets for group in data.groups][:50]
        for name, group in groups:
            for record in group.records[:6]:
                write_atomically(
                    bench.work / "fifty" / f"{name} {group.name}" / record.path.name, record.path.read_bytes()
                )
        tree = bench.work / "fifty"
        models = detector.fit(tree), detector.fit(min(tree.iterdir()))
        many, one = (seconds_of(partial(model.predict, photos)) for model in models)
        return [f"A model of {len(groups)} classes", f"{many / one:.2f}", ""]

    rows = [bench.once(["search speed", each.__name__, count], each) for each in (classes, discovery)]
    yield table("The time of a search", ["", "Against one class", "Peak GB"], rows)


def coco_part(data: DataSet, photos: slice, path: Path, boxes_only: bool = False) -> Path:
    """Write the truth of some of a set's photos."""
    truth = json.loads(data.images.with_name("instances.json").read_text())
    ids = {each["id"] for each in truth["images"][photos]}
    annotations = [each | {"segmentation": []} if boxes_only else each for each in truth["annotations"]]
    truth |= {"images": truth["images"][photos], "annotations": [i for i in annotations if i["image_id"] in ids]}
    write_atomically(path, json.dumps(truth).encode())
    return path


def _from_labels(data: DataSet, work: Path) -> list[list[object]]:
    rest, rows = coco_part(data, np.s_[2:], work / "rest.json"), []
    for form in ("outlines", "boxes"):
        labels = coco_part(data, np.s_[:2], work / f"{form}.json", boxes_only=form == "boxes")
        cosal.run(data.images, work / form, labels=labels)
        scores = cosal.evaluate(work / form, rest)
        rows.append([f"`nuts`, two photos labelled with {form}", "F1 with the right class", scores.box.f1])
    return rows


def _all_classes(data: DataSet, work: Path) -> list[list[object]]:
    cosal.run(data.images, work, all_classes=True)
    scores = cosal.evaluate(work, data.images.with_name("instances.json"))
    return [["`clutter`, `--all-classes`", "F1 with the right class", scores.box.f1]]


@dataclass(frozen=True)
class _Mixture:
    """This is the first twenty photos of each class, as one group."""

    data: DataSet
    records: Sequence[ImageRecord]
    detector: cosal.Detector

    def detect(self, records: Sequence[ImageRecord], **options: object) -> list[cosal.Result]:
        return self.detector.detect([each.source for each in records], **options)

    def jaccard(self, record: ImageRecord, result: cosal.Result, category: str | None = None) -> float:
        named = (each for each in result.instances if category in (None, each.category))
        return jaccard(union(named, result.shape), self.data.truth(record))

    def crop(self, records: Sequence[ImageRecord]) -> np.ndarray:
        """Return the first large object beyond the mixture, or if a class has none, its last."""
        for record in [*records[OF_A_CLASS:], *records[::-1]]:
            box = largest_part_box(truth := self.data.truth(record))
            if box and truth[box.window].sum() > LEAST_CROP * truth.size:
                break
        return read_photo(record.source).pixels[box.window]


def _unsorted(data: DataSet, work: Path) -> list[list[object]]:
    detector, encodings = cosal.Detector(), {}
    encode = detector.method.encode
    detector.method.encode = lambda photo: (
        encodings.get(photo.digest) or encodings.setdefault(photo.digest, encode(photo))
    )
    records = [record for group in data.groups for record in group.records[:OF_A_CLASS]]
    mixture = _Mixture(data, records, detector)
    found = mixture.detect(records, discover=True)
    by_folder = [each for group in data.groups for each in mixture.detect(group.records[:OF_A_CLASS])]
    right, marked = [], []
    for half in (data.groups[::2], data.groups[1::2]):
        examples = {group.name: mixture.crop(group.records) for group in half}
        for record, result in zip(records, mixture.detect(records, example=examples), strict=True):
            if record.group in examples:
                right.append(mixture.jaccard(record, result, record.group))
            else:
                marked.append(result.present)
    index = adjusted_rand_score([each.group for each in records], [each.category for each in found])
    return [
        ["`pascal`, one crop each of five classes", "Jaccard with the right name", float(np.mean(right))],
        ["", "Photos of the other five that are marked", f"{np.mean(marked):.0%}"],
        ["`pascal`, `--discover`", "Adjusted Rand index", float(index)],
        ["", "Jaccard", float(np.mean(list(map(mixture.jaccard, records, found, strict=True))))],
        ["", "The same in sorted folders", float(np.mean(list(map(mixture.jaccard, records, by_folder, strict=True))))],
    ]


def _opened(data: DataSet, work: Path) -> list[list[object]]:
    """Go the user's whole way: export without labels, and let another tool open and score the data set."""
    timed("run", data.images, "-o", work, "--save", "coco")
    ours, truth = (
        {path: found for path, _, found in supervision.DetectionDataset.from_coco(str(data.images), str(each))}
        for each in (work / "coco.json", data.images.with_name("instances.json"))
    )
    for each in (*ours.values(), *truth.values()):
        each.class_id, each.confidence = np.zeros(len(each), int), np.ones(len(each))
    scores = supervision.metrics.F1Score().update([ours[path] for path in truth], list(truth.values())).compute()
    return [
        [
            "`balloons`, exported and opened with supervision",
            "Its F1, which counts the tiniest too",
            float(scores.f1_50),
        ]
    ]
