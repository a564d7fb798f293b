import hashlib
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest
from composites import BACKDROPS, SCENES, compose
from hypothesis import settings
from PIL import Image

import cosal
from cosal.networks.backbone import Backbone, Patches
from cosal.networks.graph import GraphNetwork
from cosal.review.outliner import Outliner
from cosal.review.predictor import Predictor

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def remembered_features():
    """The tests show the same few photos again and again, so the real backbone sees each only once."""
    original, remembered = Backbone.__call__, {}

    def call(self, pixels):
        if not isinstance(self._network, GraphNetwork):
            return original(self, pixels)
        key = self._network.name, pixels.shape, hashlib.sha256(pixels.tobytes()).digest()
        if key not in remembered and len(remembered) >= 250:
            remembered.pop(next(iter(remembered)), None)
        remembered[key] = found = remembered.pop(key, None) or original(self, pixels)
        return Patches(*(each.copy() for each in found))

    with mock.patch.object(Backbone, "__call__", call):
        yield


@pytest.fixture(scope="session")
def cups():
    """The demo's photos, each with the cup's true mask."""
    return [(pixels, masks["cup"]) for pixels, masks in (compose(*scene) for scene in SCENES)]


@pytest.fixture(scope="session")
def fast():
    return cosal.Detector()


@pytest.fixture(scope="session")
def riders():
    """Photos that all show two things, each photo with the mask of both."""
    scenes = []
    for index, place in enumerate(BACKDROPS):
        side, size = (-1) ** index, 0.85 - 0.05 * index
        scenes.append(
            compose(place, [("astronaut", 0.5 - 0.14 * side, 0.5, size), ("cat", 0.5 + 0.14 * side, 0.66, size / 2)])
        )
    return scenes


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the evaluation sets are not beside this checkout")
    return SHARED_DATA


@pytest.fixture
def save():
    """Save an array or a Pillow image, making its folder."""

    def save(image, path, **options):
        path.parent.mkdir(parents=True, exist_ok=True)
        (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)
        return path

    return save


@pytest.fixture
def command(monkeypatch, capsys):
    """Run `cosal` in this process, which spares each test the imports."""
    from cosal.cli import main

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["cosal", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(arguments, stop.value.code or 0, *capsys.readouterr())

    return command


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        installed = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
        program = next(installed, playwright.chromium.executable_path)
        if not Path(program).exists():
            pytest.skip("no Chromium: install one, or run `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page on which a script error, a dialog or a request to another machine fails the test."""
    context, faults = browser.new_context(viewport={"width": 1400, "height": 850}), []
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    context.on(
        "request", lambda each: each.url.startswith(("file:", "data:", "http://127.0.0.1:")) or faults.append(each.url)
    )
    yield context.new_page()
    context.close()
    assert faults == []


@pytest.fixture
def quick_reviews(monkeypatch, fast):
    """Reviews share the loaded networks, and go without SAM, which takes seconds a photo."""
    method = Predictor._method
    monkeypatch.setattr(Predictor, "_method", lambda self, name: fast if name == "consensus" else method(self, name))
    monkeypatch.setattr(Outliner, "load_sam", lambda self: None)
    monkeypatch.setattr(Outliner, "embed", lambda self, record: None)


@pytest.fixture
def review(page, tmp_path, quick_reviews):
    """Give a function that opens the review of a copy of a run, or restarts it."""
    from reviews import serving, settle

    with ExitStack() as stack:

        def start(template=None):
            stack.close()
            if template:
                shutil.copytree(template, tmp_path / "out")
            page.goto(stack.enter_context(serving(tmp_path / "out")))
            settle(page)
            return tmp_path / "out"

        start.stop = stack.close
        yield start
