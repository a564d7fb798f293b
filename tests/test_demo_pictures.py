import subprocess
import sys

import numpy as np
from composites import SCENES, compose
from PIL import Image

from cosal.cli.demo import write_demo
from cosal.core.maps import jaccard


def test_the_packaged_pictures_are_the_composed_ones(tmp_path):
    photos = sorted(write_demo(tmp_path).iterdir())
    assert len(photos) == 6
    for path, scene in zip(photos, SCENES, strict=True):
        pixels, masks = compose(*scene)
        difference = np.abs(np.asarray(Image.open(path), int) - pixels)
        truth = np.asarray(Image.open(tmp_path / "truth" / path.name))
        assert difference.max() <= 2
        assert set(np.unique(truth)) == {0, 255}
        assert jaccard(truth > 0, masks["cup"]) > 0.999


def test_writing_the_demo_needs_no_scikit_image(tmp_path):
    script = (
        "import pathlib, sys; sys.modules['skimage'] = None; from cosal.cli.demo import write_demo; "
        "write_demo(pathlib.Path(sys.argv[1]))"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert len(list(tmp_path.glob("*/cup-?.png"))) == 12
