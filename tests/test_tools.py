"""The benchmarks and the training, which stand beside the package and reach into it."""

import re
import subprocess
import sys
from pathlib import Path


def run(*arguments):
    root = Path(__file__).parents[1]
    return subprocess.run([sys.executable, "-m", *arguments], cwd=root, capture_output=True, text=True, check=True)


def test_a_benchmark_takes_a_set_as_it_is_distributed(cups, tmp_path, save):
    for index, (pixels, truth) in enumerate(cups[:3]):
        for folder, image in (("Image", pixels), ("GroundTruth", truth), ("SegmentationObject", ~truth)):
            save(image, tmp_path / "set" / folder / "cups" / f"{index}.png")
    run("benchmarks", tmp_path / "set", "-o", tmp_path / "work", "--only", "consensus-parts")
    scores = dict(re.findall(r"\| (.+) \| ([\d.]+) \|", (tmp_path / "work" / "results.md").read_text()))
    assert float(scores["all"]) > 0.93
    assert float(scores["without the group: plain saliency"]) < 0.85


def test_the_training_command_starts():
    assert "DUTS" in run("training", "--help").stdout
