"""Measure time and memory, from small inputs to large ones. Run these while nothing else runs."""

import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

import cosal
from benchmarks.bench import Bench, Variant, overall
from benchmarks.default_method import whole_set
from benchmarks.inputs import enlarged, in_pairs, one_big_group
from benchmarks.measure import scores, seconds_of, timed, yardstick
from benchmarks.tables import table
from cosal.formats.exports import FORMATS
from cosal.formats.photos import read_photo
from cosal.formats.registry import DEFAULT_KINDS
from cosal.runs.methods import METHODS

COSTS = ["Yardsticks a photo", "Peak GB"]
GROWN = ("saef", "saef-stcnn", "fass")


def command_cost(bench: Bench, photos: Path, *options: object, masks: Path | None = None) -> list[object]:
    """With `masks`, the Jaccard of the photos that have one follows."""

    def measure() -> list[object]:
        with tempfile.TemporaryDirectory(dir=bench.work) as scratch:
            before, cost = yardstick(), timed("run", photos, "-o", scratch, *options)
            each = cost.seconds / len(list(photos.rglob("*.jpg"))) / ((before + yardstick()) / 2)
            return [
                f"{each:.2f}",
                f"{cost.gigabytes:.2f}",
                *([scores(Path(scratch), masks)["jaccard"]] if masks else []),
            ]

    return bench.once(["cost", photos.relative_to(bench.work).as_posix(), list(map(str, options))], measure)


def large_photos(bench: Bench) -> Iterator[str]:
    sizes = {"24 of 12 megapixels": (24, 12), "50 of 24 megapixels": (50, 24), "3 of 100 megapixels": (3, 100)}
    rows = ([title, *command_cost(bench, enlarged(bench, *size))] for title, size in sizes.items())
    yield table("The default outputs for large JPEGs", ["Photos", *COSTS], rows)


def formats(bench: Bench) -> Iterator[str]:
    inputs = {"Small": one_big_group(bench, 40).images, "24 megapixels": enlarged(bench, 4, 24)}
    columns = [bench.once(["formats", title], partial(_format_times, photos)) for title, photos in inputs.items()]
    rows = ([name, *(f"{1000 * column[name]:.1f}" for column in columns)] for name in columns[0])
    yield table("Milliseconds a photo to read it, and to add each format to a run", ["", *inputs], rows)


def groups(bench: Bench) -> Iterator[str]:
    small, large = one_big_group(bench, 200), one_big_group(bench, 2000)
    pairs, labels = in_pairs(bench, small), bench.work / "inputs" / "three labels"
    labels.mkdir(exist_ok=True)
    for mask in sorted(small.masks.iterdir())[:3]:
        shutil.copy(mask, labels)
    rows = [
        ["200 in one group", *command_cost(bench, small.images, masks=small.masks)],
        ["2,000 in one group", *command_cost(bench, large.images, masks=small.masks)],
        ["200 in groups of two", *command_cost(bench, pairs), ""],
        ["200 in one group, with three labels", *command_cost(bench, small.images, "--labels", labels), ""],
    ]
    yield table("Group sizes", ["Photos", *COSTS, "Jaccard of the first 200"], rows)


def huge_group(bench: Bench) -> Iterator[str]:
    cost = command_cost(bench, one_big_group(bench, 20_000).images, masks=one_big_group(bench, 200).masks)
    yield table("A huge group", ["Photos", *COSTS, "Jaccard of the first 200"], [["20,000 in one group", *cost]])


def methods(bench: Bench) -> Iterator[str]:
    """Time each method through the API with the networks loaded, since start-up would swamp twenty photos."""
    variants = {
        name: Variant(name, stages=name in ("saef-stcnn", "fass"), labels="half" if name == "fass" else 0)
        for name in METHODS
    }
    variants["consensus, three labels"] = Variant(labels=3)
    times = {
        name: bench.once(["api", each.key, 20], partial(_api_cost, bench, each, 20)) for name, each in variants.items()
    }
    best = Variant(settings={"quality": "best"})
    times["consensus, best"] = bench.once(["api", best.key, 20], partial(_api_cost, bench, best, 20))
    grown = {
        name: bench.once(["api", variants[name].key, 200], partial(_api_cost, bench, variants[name], 200))
        for name in GROWN
    }
    data = bench.sets[0]
    accuracy = {name: overall(*bench.score(data, [each])).jaccard for name, each in variants.items()}
    accuracy["consensus, best"] = whole_set(bench, data, "best")["jaccard"]

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.scatter(list(times.values()), [accuracy[name] for name in times])
    for name, time in times.items():
        is_crowded = any(
            time < times[other] < 3 * time and abs(accuracy[other] - accuracy[name]) < 0.01 for other in times
        )
        side = -1 if is_crowded else 1
        style = {"textcoords": "offset points", "ha": "left" if side > 0 else "right", "va": "center"}
        axes.annotate(name, (time, accuracy[name]), (6 * side, 0), **style)
    axes.set(xscale="log", xlabel="Yardsticks a photo", ylabel=f"Jaccard on {data.name}")
    axes.margins(0.3, 0.1)
    axes.grid(alpha=0.3)
    figure.savefig(bench.work / "accuracy-against-time.png", dpi=110)
    rows = (
        [name, accuracy[name], f"{time:.2f}", f"{grown[name]:.2f}" if name in grown else ""]
        for name, time in times.items()
    )
    yield table(
        "Accuracy against time",
        ["Method", f"Jaccard on {data.name}", "Yardsticks a photo, 20 photos", "200 photos"],
        rows,
    )


def _api_cost(bench: Bench, variant: Variant, count: int) -> float:
    data, detector = one_big_group(bench, count), cosal.Detector(variant.method, **variant.settings)
    labels = {index: data.truth(data.records[index]) for index in variant.labelled(data.groups[0])}
    detector.detect(data.photos[:2], {0: data.truth(data.records[0])} if labels else None)
    return seconds_of(partial(detector.detect, data.photos, labels)) / count / yardstick()


def _format_times(photos: Path) -> dict[str, float]:
    """Reading is timed on one core, and writing on all."""
    paths = sorted(photos.iterdir())
    times = {
        "Reading for the default method": seconds_of(lambda: [read_photo(path, 640) for path in paths]),
        "Reading at full size": seconds_of(lambda: [read_photo(path).shape for path in paths]),
    }
    with tempfile.TemporaryDirectory() as output:
        cosal.run(photos, output, cosal.Detector(assume_present=True), save=())
        for kind in (*DEFAULT_KINDS, *(kind for kind in FORMATS if kind not in DEFAULT_KINDS)):
            times[f"`{kind}`"] = seconds_of(partial(cosal.export, output, kind))
        times["`cutouts` as WebP"] = seconds_of(partial(cosal.export, output, "cutouts", cutout_format="webp"))
    return {name: seconds / len(paths) for name, seconds in times.items()}
