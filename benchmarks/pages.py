"""Measure how quickly the review and the report answer, in a real browser. It needs the test extra and Chromium."""

import shutil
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
READINESS = "document.querySelector('#readiness').textContent"
TIME_NEXT_CLICK = f"""() => {{
    window.timed = new Promise((resolve) => addEventListener("pointerup", ({{ timeStamp }}) => {{
        let shown;
        const observer = new MutationObserver(() => {{
            if (document.querySelector(".outline")) shown ??= performance.now() - timeStamp;
            if (!({IDLE})) return;
            observer.disconnect();
            resolve([shown ?? performance.now() - timeStamp, performance.now() - timeStamp]);
        }});
        observer.observe(document.body, {{ subtree: true, childList: true, attributeFilter: ["class"] }});
    }}, {{ once: true }}));
}}"""
PICTURES_IN_SIGHT = "[...document.images].slice(0, 12).filter(image => image.naturalWidth).length == 12"


def pages(bench: Bench) -> Iterator[str]:
    inputs = {"30 small": one_big_group(bench, 30).images, "30 of 12 megapixels": enlarged(bench, 30, 12)}
    inputs["6 of 48 megapixels"] = enlarged(bench, 6, 48)
    columns = [bench.once(["review clicks", title], partial(_review_times, photos)) for title, photos in inputs.items()]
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
def _reviewing(photos: Path, detector: cosal.Detector) -> Iterator[tuple[Any, str, Path, float]]:
    """Give a page, the review's address, its folder, and the time at which the command was started."""
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as output, sync_playwright() as playwright:
        cosal.run(photos, output, detector)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(300_000)
        start = time.perf_counter()
        with subprocess.Popen([*COSAL, "review", output, "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
            try:
                yield page, server.stdout.readline().strip(), Path(output), start
            finally:
                server.terminate()


def _review_times(photos: Path) -> dict[str, float]:
    with _reviewing(photos, cosal.Detector()) as (page, address, _, start):

        def click_times(title: str) -> dict[str, float]:
            box, times = page.locator("#canvas").bounding_box(), []
            for share in range(2, 9):
                page.evaluate(TIME_NEXT_CLICK)
                page.mouse.click(box["x"] + box["width"] * share / 10, box["y"] + box["height"] / 2)
                times.append(page.evaluate("() => window.timed"))
            shown, saved = np.transpose(times) / 1000
            return {
                f"{title}: its outline shows, median": float(np.median(shown)),
                f"{title}: the slowest of seven": shown.max(),
                f"{title}: it is saved, median": float(np.median(saved)),
            }

        page.goto(address)
        page.locator(".card").first.click()
        page.wait_for_function(f"() => {READINESS}.startsWith('Ready')")
        times = {"From the command's start until the first photo takes clicks": time.perf_counter() - start}
        page.keyboard.press("o")
        times |= click_times("A click before SAM is ready")
        page.wait_for_function(f"() => {READINESS} === 'Ready for clicks'")
        times["From the start until SAM is ready, with those clicks"] = time.perf_counter() - start
        times |= click_times("A click while the next photos are prepared")
        time.sleep(15)
        page.keyboard.press("p")
        return times | {"Applying to the group": seconds_of(lambda: page.wait_for_function(f"() => {IDLE}"))}


def _gallery_times(photos: Path) -> dict[str, float]:
    """The pages do not care how good the masks are, so the networks are left out."""
    detector, blob = cosal.Detector(), Prediction(np.pad(np.ones((8, 8), np.float32), 8), 0.5)
    detector.method.encode, detector.method.fit, detector.method.predict = (
        lambda photo: True,
        lambda *_: None,
        lambda *_: blob,
    )
    with _reviewing(photos, detector) as (page, address, output, _):

        def opening(where: str) -> float:
            return seconds_of(lambda: (page.goto(where), page.wait_for_function(f"() => {PICTURES_IN_SIGHT}")))

        time.sleep(10)
        times = {"The review's gallery shows its first pictures": opening(address)}
        page.keyboard.press("2")
        times["It shows another view"] = seconds_of(lambda: page.wait_for_function(f"() => {PICTURES_IN_SIGHT}"))
        return times | {"The report shows its first pictures": opening((output / "report.html").as_uri())}
