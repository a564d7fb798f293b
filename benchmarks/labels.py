"""What a few labels add to the default method, and what a model learned from twenty photos loses."""

from collections.abc import Iterator

import numpy as np

import cosal
from benchmarks.bench import RESULT, Bench, Variant
from benchmarks.data import DataSet
from benchmarks.tables import table
from cosal.maps import jaccard

COUNTS = (1, 3, 5, "half")
SPLITS = {1: 1, 3: 3, 5: 1, "half": 1}
LEARNED_FROM = 20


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
    rows = [
        [data.name, *bench.once(["saved", data.name], lambda data=data: _learn_and_apply(bench, data))]
        for data in bench.sets
    ]
    headings = ["Set", "Photos", "Marked as a group", f"Marked by a model of {LEARNED_FROM} others"]
    yield table("Jaccard under a saved model", headings, [row for row in rows if row[1]])


def _learn_and_apply(bench: Bench, data: DataSet) -> list[object]:
    detector, [together], pairs = cosal.Detector(), bench.score(data, [Variant()]), []
    for group in (group for group in data.groups if len(group.entries) >= LEARNED_FROM + 10):
        entries = [group.entries[index] for index in np.random.default_rng(0).permutation(len(group.entries))]
        detector.fit([entry.source for entry in entries[:LEARNED_FROM]]).save(bench.work / "model.safetensors")
        rest = entries[LEARNED_FROM:]
        results = cosal.load(bench.work / "model.safetensors").predict([entry.source for entry in rest])
        for entry, result in zip(rest, results, strict=True):
            pairs.append([together[RESULT][entry.name].numbers["jaccard"], jaccard(result.mask, data.truth(entry))])
    return [len(pairs), *(np.mean(pairs, axis=0).tolist() if pairs else [])]
