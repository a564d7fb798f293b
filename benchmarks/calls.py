"""Measure how long each command and its API call take, on a few photos and on many."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import cosal
from benchmarks.bench import Bench
from benchmarks.data import DataSet
from benchmarks.inputs import one_big_group
from benchmarks.measure import COSAL, seconds_of, timed
from benchmarks.tables import table

SIZES = (10, 2000)


def calls(bench: Bench) -> Iterator[str]:
    columns = {
        f"{title}, {size:,} photos": bench.once(["calls", title, size], partial(times, one_big_group(bench, size)))
        for title, times in (("Command", _command_times), ("API", _api_times))
        for size in SIZES
    }
    names = dict.fromkeys(name for column in columns.values() for name in column)
    rows = ([name, *(f"{each[name]:.2f}" if name in each else "" for each in columns.values())] for name in names)
    yield table("Seconds for each call", ["", *columns], rows)


def _command_times(data: DataSet) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        output, model = Path(scratch, "out"), Path(scratch, "model.safetensors")
        steps = {
            "`run`": ["run", data.images, "-o", output],
            "`run`, with nothing left to do": ["run", data.images, "-o", output],
            "`export` to COCO": ["export", output, "--save", "coco"],
            "`eval`": ["eval", output, data.masks],
            "`fit`, and saving": ["fit", data.images, "-o", model],
            "Loading a model, and marking with it": ["run", data.images, "-o", f"{output}-2", "--model", model],
            "`--help`": ["--help"],
        }
        times = {name: timed(*arguments).seconds for name, arguments in steps.items()}
        return times | {"`review`, until it prints its address": _until_review_opens(output)}


def _until_review_opens(output: Path) -> float:
    with ExitStack() as stack:

        def start() -> None:
            command = [*COSAL, "review", output, "--no-browser"]
            server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(server.terminate)
            server.stdout.readline()

        return seconds_of(start)


def _api_times(data: DataSet) -> dict[str, float]:
    """Time each call with the detector's networks loaded."""
    detector = cosal.Detector()
    detector.detect(data.photos[:2])
    with tempfile.TemporaryDirectory() as scratch:
        output, model = Path(scratch, "out"), Path(scratch, "model.safetensors")
        steps = {
            "`run`": lambda: cosal.run(data.images, output, detector),
            "`run`, with nothing left to do": lambda: cosal.run(data.images, output, detector),
            "`export` to COCO": lambda: cosal.export(output, "coco"),
            "`eval`": lambda: cosal.evaluate(output, data.masks),
            "`fit`, and saving": lambda: detector.fit(data.images).save(model),
            "Loading a model, and marking with it": lambda: cosal.load(model).predict(data.images),
            "`detect`": lambda: detector.detect(data.images),
        }
        return {name: seconds_of(step) for name, step in steps.items()}
