import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import cosal

TRUTH = np.zeros((32, 48), bool)
TRUTH[8:24, 16:40] = True
WHITE = TRUTH * np.uint8(255)


@pytest.fixture
def folders(tmp_path, save):
    for name, suffix in (("cats/a", ".bmp"), ("cats/b.1", ".PNG"), ("[red]dogs/a", ".tif")):
        save(WHITE, tmp_path / "truth" / f"{name}{suffix}")
        save(WHITE[::2, ::2] if "cats" in name else 255 - WHITE, tmp_path / "maps" / f"{name}.png")
    return tmp_path / "maps", tmp_path / "truth"


def test_json_has_every_measure_overall_and_by_group(command, folders):
    scores = json.loads(command("eval", *folders, "--json").stdout)
    measures = "s_measure max_f adaptive_f max_e mae ap paper_f jaccard pixel_accuracy corloc"
    assert scores.keys() == {*measures.split(), "images", "groups"}
    assert scores["groups"]["cats"]["jaccard"] > 0.98
    assert scores["groups"]["[red]dogs"]["jaccard"] == 0
    assert scores["jaccard"] == pytest.approx(2 / 3, abs=0.02)


def test_tables_and_plot_compare_folders(command, folders, tmp_path):
    done = command("eval", *folders, "--compare", folders[1], "--plot", tmp_path / "curves.svg")
    assert done.returncode == 0
    assert "[red]dogs" in done.stdout
    assert "AP 1.000" in (tmp_path / "curves.svg").read_text()


def test_a_missing_prediction_is_refused_by_name(command, folders):
    (folders[0] / "cats" / "b.1.png").unlink()
    done = command("eval", *folders)
    assert (done.returncode, done.stdout) == (2, "")
    assert "cats/b.1" in done.stderr


def test_a_run_is_scored_by_its_maps_and_its_masks(tmp_path, save):
    save(WHITE, tmp_path / "truth" / "a.png")
    save(WHITE // 4, tmp_path / "out" / "maps" / "a.png")
    save(Image.fromarray(TRUTH), tmp_path / "out" / "masks" / "a.png")
    (tmp_path / "out" / "results.json").write_text("{}")
    assert cosal.evaluate(tmp_path / "out", tmp_path / "truth").overall.jaccard == 1
    assert cosal.evaluate(tmp_path / "out" / "maps", tmp_path / "truth").overall.jaccard == 0


def test_help_and_eval_do_not_import_torch(folders):
    for arguments in (["--help"], ["run", "--help"], ["eval", *folders]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "cosal", *arguments], capture_output=True, text=True, check=True
        )
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "typer" in imported
        assert "torch" not in imported
