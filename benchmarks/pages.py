"""Measure how quickly the review and the report answer, in a real browser. It needs the test extra and Chromium."""

import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import cosal
from benchmarks.bench import Bench
from benchmarks.inputs import enlarged, one_big_group
from benchmarks.measure import COSAL, seconds_of
from benchmarks.tables import table
from cosal.core.method import Prediction

IDLE = "!document.body.classList.contains('is-busy')"
PICTURES_IN_SIGHT = "[...document.images].slice(0, 12).filter(image => image.naturalWidth).length == 12"


def pages(bench: Bench) -> Iterator[str]:
    inputs = {"30 small": one_big_group(bench, 30).images, "30 of 12 megapixels": enlarged(bench, 30, 12)}
    columns = [bench.once(["review", title], partial(_review_times, photos)) for title, photos in inputs.items()]
    yield table(
        "Seconds in the review",
        ["", *inputs],
        ([name, *(f"{each[name]:.2f}" for each in columns)] for name in columns[0]),
    )
    times = bench.once(["galleries"], partial(_gallery_times, one_big_group(bench, 2000).images))
    yield table(
        "Seconds with 2,000 photos", ["", "Time"], ([name, f"{seconds:.2f}"] for name, seconds in times.items())
    )


@contextmanager
def _reviewing(photos: Path, detector: cosal.Detector) -> Iterator[tuple[Any, str, Path]]:
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as output, sync_playwright() as playwright:
        cosal.run(photos, output, detector)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        with subprocess.Popen([*COSAL, "review", output, "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
            try:
                yield page, server.stdout.readline().strip(), Path(output)
            finally:
                server.terminate()


def _review_times(photos: Path) -> dict[str, float]:
    with _reviewing(photos, cosal.Detector()) as (page, address, _):

        def until_idle(action: Any, *arguments: object) -> float:
            return seconds_of(lambda: (action(*arguments), page.wait_for_function(f"() => {IDLE}")))

        page.goto(address)
        page.locator(".card").nth(15).click()
        times = {"First photo ready, from the start": seconds_of(page.get_by_text("Ready for clicks").wait_for)}
        box = page.locator("#canvas").bounding_box()
        points = [(box["x"] + box["width"] * share / 10, box["y"] + box["height"] / 2) for share in range(2, 9)]
        clicks = [until_idle(page.mouse.click, *point) for point in points]
        times |= {
            "A click while the next photos are prepared, median": statistics.median(clicks),
            "The slowest of seven": max(clicks),
        }
        time.sleep(12)
        times["A click afterwards, median"] = statistics.median(
            until_idle(page.mouse.click, *point) for point in points
        )
        return times | {"Applying to the group": until_idle(page.keyboard.press, "p")}


def _gallery_times(photos: Path) -> dict[str, float]:
    """The pages do not care how good the masks are, so the networks are left out."""
    detector, blob = cosal.Detector(), Prediction(np.pad(np.ones((8, 8), np.float32), 8), 0.5)
    detector.method.encode, detector.method.fit, detector.method.predict = (
        lambda photo: True,
        lambda *_: None,
        lambda *_: blob,
    )
    with _reviewing(photos, detector) as (page, address, output):

        def opening(where: str) -> float:
            return seconds_of(lambda: (page.goto(where), page.wait_for_function(f"() => {PICTURES_IN_SIGHT}")))

        time.sleep(10)
        times = {"The review's gallery shows its first pictures": opening(address)}
        page.keyboard.press("2")
        times["It shows another view"] = seconds_of(lambda: page.wait_for_function(f"() => {PICTURES_IN_SIGHT}"))
        return times | {"The report shows its first pictures": opening((output / "report.html").as_uri())}
