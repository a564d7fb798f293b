import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from PIL import Image

from cosal.demo import SCENES, compose

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def cups():
    """The demo's photos, each with the cup's true mask."""
    return [(pixels, masks["cup"]) for pixels, masks in (compose(*scene) for scene in SCENES)]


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
