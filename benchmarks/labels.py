"""Measure what a few labels add to the default method, and what a model learned from twenty photos loses."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import cosal
from benchmarks.bench import RESULT, Bench, Variant
from benchmarks.data import DataSet
from benchmarks.tables import table
from cosal.core.maps import jaccard
from cosal.core.records import Group

COUNTS = (1, 3, 5, "half")
SPLITS = {1: 1, 3: 3, 5: 1, "half": 1}
LEARNED_FROM, DRAWS = 20, 5


def labels(bench: Bench) -> Iterator[str]:
    rows = []
    for data in bench.sets:
        variants = [Variant(labels=count, split=split) for count in COUNTS for split in range(SPLITS[count])]
        plain, *guided = (each[RESULT] for each in bench.score(data, [Variant(), *variants]))
        cells = []
        for count in COUNTS:
            runs = [images for variant, images in zip(variants, guided, strict=True) if variant.labels == count]
            before, after = np.mean(
                [
                    [plain[name].numbers["jaccard"], image.numbers["jaccard"]]
                    for run in runs
                    for name, image in run.items()
                ],
                axis=0,
            )
            cells.append(f"{after:.3f} ({after - before:+.3f})")
        rows.append([data.name, *cells])
    yield table(
        "Jaccard of the unlabelled photos, and its change on those photos", ["Labels a group", *map(str, COUNTS)], rows
    )


def saved_models(bench: Bench) -> Iterator[str]:
    rows = []
    for data in bench.sets:
        if groups := [group for group in data.groups if len(group.records) >= LEARNED_FROM + 10]:
            photos = np.hstack(
                [
                    bench.once(["saved", data.name, each.name], partial(_learn_and_apply, bench, data, each))
                    for each in groups
                ]
            )
            draws = photos.mean(axis=1)
            gaps = draws[:, 2] - draws[:, 1]
            rows.append([data.name, photos.shape[1], *draws.mean(axis=0), f"{gaps.min():+.3f} to {gaps.max():+.3f}"])
    ways = ["In the whole group", "As a group of their own", f"By a model of {LEARNED_FROM} others"]
    yield table("Jaccard under a saved model", ["Set", "Photos", *ways, "Model against own group, by draw"], rows)


def _learn_and_apply(bench: Bench, data: DataSet, group: Group) -> np.ndarray:
    """Draws x the photos that were not learned from x the three ways of marking them."""
    detector, path = cosal.Detector(), bench.work / "model.safetensors"
    photos, truths = np.array([record.source for record in group.records]), list(map(data.truth, group.records))
    encode, encodings = detector.method.encode, {}
    detector.method.encode = lambda photo: (
        encodings.get(photo.digest) or encodings.setdefault(photo.digest, encode(photo))
    )
    whole, draws = detector.detect(photos), []
    for seed in range(DRAWS):
        learned, rest = np.split(np.random.default_rng(seed).permutation(len(photos)), [LEARNED_FROM])
        detector.fit(photos[learned]).save(path)
        model = replace(cosal.load(path), detector=detector)
        ways = [whole[index] for index in rest], detector.detect(photos[rest]), model.predict(photos[rest])
        draws.append(
            [
                [jaccard(each.mask, truths[index]) for each in results]
                for index, *results in zip(rest, *ways, strict=True)
            ]
        )
    return np.array(draws)
