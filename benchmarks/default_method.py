"""Measure the default method's accuracy, speed, memory, absent objects and confidence, and what each part adds."""

import json
import statistics
import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.metrics import roc_auc_score

import cosal
from benchmarks.bench import Bench, Variant
from benchmarks.data import DataSet
from benchmarks.measure import scores, timed, yardstick
from benchmarks.tables import table
from cosal.core.maps import jaccard, resize
from cosal.core.method import Hints, Photo, Prediction
from cosal.core.workers import Workers
from cosal.formats.masks import read_mask
from cosal.formats.photos import read_photo
from cosal.networks.sizes import SIDE

QUALITIES = ("fast", "best")
MEMBERS, STRANGERS, DRAWS = 20, 5, 12
PACKAGE = "cosal.consensus"


def consensus(bench: Bench, qualities: tuple[str, ...] = QUALITIES) -> Iterator[str]:
    by_class = next((data for data in bench.sets if data.name == "pascal"), bench.sets[0])
    columns, instances = [], []
    for quality in qualities:
        ten = bench.once(["ten", by_class.name, quality], partial(_ten_photos, by_class, quality))
        runs = {data.name: whole_set(bench, data, quality) for data in bench.sets}
        instances += [
            [f"`{name}`, `{quality}`", *_instance_cells(run["instances"])]
            for name, run in runs.items()
            if "instances" in run
        ]
        failed, doubts = (np.hstack([run[name] for run in runs.values()]) for name in ("failed", "doubts"))
        caught = failed[np.argsort(doubts)[-len(doubts) // 5 :]].sum() / failed.sum()
        strangers, members = bench.once(["strangers", by_class.name, quality], partial(_strangers, by_class, quality))
        columns.append(
            {f"`{name}` S / Jaccard": f"{run['s_measure']:.3f} / {run['jaccard']:.3f}" for name, run in runs.items()}
            | {
                "Yardsticks a photo": f"{sum(run['yardsticks'] for run in runs.values()) / len(failed):.2f}",
                "The same on the slowest set": f"{max(run['yardsticks'] / run['images'] for run in runs.values()):.2f}",
                "Yardsticks for ten photos, with start-up": f"{ten:.1f}",
                "Peak memory": f"{max(run['gigabytes'] for run in runs.values()):.2f} GB",
                "Strangers that come back empty": f"{strangers:.1%}",
                "Members that come back empty": f"{members:.1%}",
                "AUC of `confidence` for a Jaccard under 0.5": f"{roc_auc_score(failed, doubts):.2f}",
                "Share of those photos in the least confident fifth": f"{caught:.0%}",
            }
        )
    yield table(
        "The default method", ["", *qualities], ([name, *(each[name] for each in columns)] for name in columns[0])
    )
    yield table("Instances, by box / by mask", ["", "AP", "AP50", "Precision", "Recall", "F1", "Mean score"], instances)


def _instance_cells(found: dict) -> list[object]:
    measures = "ap", "ap50", "precision", "recall", "f1"
    return [*(f"{found['box'][each]:.3f} / {found['mask'][each]:.3f}" for each in measures), found["mean score"]]


def consensus_parts(bench: Bench) -> Iterator[str]:
    def without(title: str, target: str, replacement: object) -> tuple[str, Variant]:
        return title, Variant(tweak=title, patch=partial(mock.patch, f"{PACKAGE}.{target}", replacement))

    variants = dict(
        [
            ("all", Variant()),
            without("without the group: plain saliency", "learner.reference_options", lambda *_: []),
            ("without the second round", Variant(settings={"rounds": 1})),
            without("without the mask decoder", "encoder.Encoder.draw", lambda *given: resize(given[-1], (SIDE, SIDE))),
        ]
    )
    columns = [bench.table(data.subset(), variants) for data in bench.sets]
    rows = ([title, *(column[title].jaccard for column in columns)] for title in variants)
    yield table("Jaccard without each part, on the subsets", ["", *(data.name for data in bench.sets)], rows)


def whole_set(bench: Bench, data: DataSet, quality: str) -> dict:
    return bench.once(["command", data.name, quality], partial(_whole_set, data, quality))


def _whole_set(data: DataSet, quality: str) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        output, unit = Path(scratch), yardstick()
        cost = timed("run", data.images, "-o", output, "--quality", quality)
        rows = json.loads((output / "results.json").read_text())["images"]
        failed = [
            jaccard(read_mask(output / "masks" / f"{record.name}.png"), data.truth(record)) < 0.5
            for record in data.records
        ]
        found = {"failed": failed, "doubts": [-row["confidence"] for row in rows], "gigabytes": cost.gigabytes}
        if (truth := data.images.with_name("instances.json")).exists():
            mean = statistics.mean(each["score"] for row in rows for each in row["instances"])
            found["instances"] = scores(output, truth) | {"mean score": mean}
        return scores(output, data.masks) | found | {"yardsticks": cost.seconds / statistics.mean([unit, yardstick()])}


@mock.patch(f"{PACKAGE}.finder.Finder.mark", lambda *_: Prediction(np.ones((1, 1)), 1))  # Only presence is asked for.
def _strangers(data: DataSet, quality: str) -> list[float]:
    """Each full twenty of a class gets five photos of other classes. A photo filed under both is no stranger."""
    method, random, absent = cosal.Detector(quality=quality).method, np.random.default_rng(0), []
    encode = cache(lambda path: method.encode(Photo(read_photo(path, method.working_side).pixels)))
    contents = {path: hash(path.read_bytes()) for path in data.photos}
    for group in data.groups * DRAWS:
        members = [record.path for record in group.records]
        own = {contents[path] for path in members}
        others = [path for path in contents if contents[path] not in own]
        for start in range(0, len(members) - MEMBERS + 1, MEMBERS):
            encodings = Workers().quietly(
                encode, [*members[start : start + MEMBERS], *random.choice(others, STRANGERS, replace=False)]
            )
            predictions = Workers().quietly(
                partial(method.predict, method.fit(encodings, Hints(), Workers())), encodings
            )
            absent.append([not prediction.map.any() for prediction in predictions])
    empty = np.array(absent)
    return [float(empty[:, MEMBERS:].mean()), float(empty[:, :MEMBERS].mean())]


def _ten_photos(data: DataSet, quality: str) -> float:
    """Return the median of three runs, in yardsticks."""
    with tempfile.TemporaryDirectory() as scratch:
        times = [
            timed("run", *data.photos[:10], "-o", f"{scratch}/{run}", "--quality", quality).seconds for run in range(3)
        ]
    return statistics.median(times) / yardstick()
