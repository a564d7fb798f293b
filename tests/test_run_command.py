import json
import re

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def photos(cups, tmp_path, save):
    for name, (pixels, _) in zip(["a.jpg", "a.png", "[b] é/c.v2.png", "[b] é/d.JPG"], cups, strict=False):
        save(pixels, tmp_path / "in" / name)
    return tmp_path / "in"


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_outputs_mirror_the_input(command, photos):
    for out in (photos / "first", photos, photos):  # No run may take an earlier one's maps for photos.
        done = command("run", photos, "-o", out)
        assert (done.returncode, done.stdout) == (0, "")
    names = ["[b] é/c.v2.png", "[b] é/d.png", "a.jpg.png", "a.png.png"]
    assert files(out / "maps") == files(out / "masks") == names
    manifest = json.loads((out / "results.json").read_text())
    assert (manifest["format"], manifest["method"], manifest["skipped"]) == (1, "consensus", [])
    assert [image["group"] for image in manifest["images"]] == ["", "", "[b] é", "[b] é"]
    for image in manifest["images"]:
        mask = Image.open(out / "masks" / f"{image['name']}.png")
        assert (mask.mode, mask.size, list(mask.getbbox())) == ("L", (480, 360), image["box"])
        assert np.unique(mask).tolist() == [0, 255]


def test_an_unreadable_photo_is_named_and_the_rest_are_written(command, photos, tmp_path):
    (photos / "broken.jpg").write_bytes(b"\xff\xd8 no photo")
    done = command("run", photos, "-o", tmp_path / "out", "--save", "masks")
    assert done.returncode == 1
    assert "broken.jpg" in done.stderr
    assert len(files(tmp_path / "out" / "masks")) == 4
    assert not (tmp_path / "out" / "maps").exists()
    [skipped] = json.loads((tmp_path / "out" / "results.json").read_text())["skipped"]
    assert skipped["path"] == str(photos / "broken.jpg")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gone"], "does not exist"),
        (["empty"], "no images"),
        (["in", "--method", "magic"], "magic"),
        (["in", "--device", "tpu"], "tpu"),
        (["in", "--quality", "poor"], "poor"),
        (["in", "--save", "maps,films"], "films"),
        (["in", "--set", "rounds"], "KEY=VALUE"),
        (["in", "--set", "device=cpu"], "no setting 'device'"),
        (["in", "--method", "saef", "--set", "lambda1=much"], "much"),
        (["in", "--method", "saef", "--set", "proposals="], "nothing to fuse"),
        (["in", "--method", "saef", "--proposals", "in/[b] é"], "a.jpg"),
        (["in", "--proposals", "in"], "takes no proposals"),
        (["in", "--crop", "0.1"], "cutouts"),
        (["in", "--save", "cutouts", "--background", "blurple"], "blurple"),
        (["in", "--method", "fass"], "--labels"),
        (["in", "--labels", "empty"], "no labels"),
        (["in", "--label-class", "dog"], "no labels"),
        (["in", "--model", "in/a.png"], "not a cosal model"),
        (["in", "--colour"], "--colour"),
        (["in", "--discover", "--all-classes"], "--discover finds classes by itself"),
        (["in", "--labels=a", "--labels", "b"], "--labels is given more than once"),
        (["in", "--output", "other"], "--output is given more than once"),
        (["in", "--save", "masks", "--save", "coco"], "join them with commas"),
        (["in", "--set", "rounds=1", "--set", "rounds=3"], "rounds is given more than once"),
        (["in", "--quality", "best", "--set", "quality=fast"], "quality is given more than once"),
        (["in", "--save", "yolo", "--split", "20"], "split cannot be 20"),
        (["in", "--save", "coco", "--coco", "boxes"], "coco cannot be 'boxes'"),
    ],
)
def test_a_wrong_call_gives_one_line_and_does_nothing(arguments, cause, command, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    done = command("run", *arguments, "-o", "out")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        (["run", "in", "-o", "out", "--method", "saef"], "papers"),
        (["run", "in", "-o", "out", "--cluster", "127.0.0.1:1"], "cluster"),
        (["demo", "-o", "out", "--method", "ddt"], "papers"),
        (["eval", "in", "in", "--plot", "out/curves.png"], "papers"),
    ],
)
def test_a_missing_extra_is_named_before_any_work(arguments, extra, command, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cosal.core.extras.find_spec", lambda module: None)
    done = command(*arguments)
    assert (done.returncode, done.stderr.count("\n"), (tmp_path / "out").exists()) == (2, 1, False)
    assert re.search(rf"pip install .*\[{extra}\]", done.stderr)


def test_a_data_sets_own_masks_are_not_overwritten(command, photos, tmp_path, save, cups):
    truth = save(cups[0][1], tmp_path / "masks" / "a.jpg.png")
    before = truth.read_bytes()
    assert command("run", photos, "-o", tmp_path).returncode == 2
    assert truth.read_bytes() == before


def test_the_users_own_proposals_are_fused(command, cups, tmp_path, save):
    for index, (pixels, truth) in enumerate(cups[:2]):
        save(pixels, tmp_path / "in" / "cups" / f"{index}.jpg")
        save(truth[::2, ::2], tmp_path / "own" / "cups" / f"{index}.bmp")
    options = ["--method", "saef", "--set", "proposals=", "--proposals", tmp_path / "own"]
    assert command("run", tmp_path / "in", "-o", tmp_path / "out", *options).returncode == 0
    assert json.loads(command("eval", tmp_path / "out", tmp_path / "own", "--json").stdout)["jaccard"] > 0.97


def test_the_demo_says_what_it_made_and_finds_its_object(command, tmp_path):
    for _ in range(2):
        done = command("demo", "-o", tmp_path)
        assert done.returncode == 0
    assert "scikit-image" in done.stderr
    assert json.loads(command("eval", tmp_path, tmp_path / "truth", "--json").stdout)["jaccard"] > 0.9


def test_a_benchmarks_root_is_run_and_scored_as_it_is(command, cups, tmp_path, save):
    for index, (pixels, truth) in enumerate(cups[:2]):
        save(pixels, tmp_path / "set" / "image" / "cups" / f"{index}.jpg")
        save(truth, tmp_path / "set" / "binary" / "cups" / f"{index}.png")
    assert "2 photos in 1 group" in command("run", tmp_path / "set", "-o", tmp_path / "out").stderr
    assert json.loads(command("eval", tmp_path / "out", tmp_path / "set" / "binary", "--json").stdout)["jaccard"] > 0.9
