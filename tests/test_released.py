"""What a released cosal stored opens whole, and the examples in its manual still run.

Each archive in `released` holds what that commit wrote from the demo's photos, which lay beside it in `photos`:
a finished run, one that was stopped after three photos, a reviewed one, and three models with the masks that they gave.
"""

import json
import shlex
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from test_corrections import files, labelled, reviewing, without_clicks  # noqa: F401
from test_exports import load_yolo

import cosal
from cosal.cli.demo import write_demo
from cosal.core.maps import jaccard
from cosal.formats.masks import read_mask

RELEASED = Path(__file__).with_name("released")


@pytest.fixture(params=[path.name.partition(".")[0] for path in RELEASED.glob("*.tar.xz")])
def release(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_demo(Path())
    with tarfile.open(RELEASED / f"{request.param}.tar.xz") as archive:
        archive.extractall(filter="data")
    return request.param


def images_of(out):
    return json.loads(Path(out, "results.json").read_text())["images"]


def least_jaccard(folder, truth="truth"):
    return min(jaccard(read_mask(Path(folder, path.name)), read_mask(path)) for path in Path(truth).iterdir())


@pytest.mark.parametrize("out", ["finished", "reviewed"])
def test_a_run_exports_with_all_of_its_results(release, out):
    images, masks, labels = images_of(out), files(Path(out, "masks")), files(Path(out, "labels"))
    for path in list(masks)[1:]:
        path.unlink()
    summary = cosal.export(out, "cutouts,yolo,coco")
    assert (summary.skipped, summary.kept) == ([], [])
    assert (files(Path(out, "masks")), files(Path(out, "labels"))) == (masks, labels)
    for old, new in zip(images, images_of(out), strict=True):
        assert old.items() <= new.items()
        assert bool(new["instances"]) == new["present"]
    assert [len(load_yolo(Path(out, "yolo"), split)) for split in ("train", "val")] == [5, 1]
    assert len(list(Path(out, "yolo").rglob("*.*"))) == 13


@pytest.mark.parametrize("out", ["finished", "interrupted"])
def test_a_run_goes_on(release, out, fast):
    summary = cosal.run("photos", out, fast)
    assert (len(summary.images), summary.skipped, summary.kept) == (6, [], [])
    assert least_jaccard(f"{out}/masks") > 0.93
    assert len(json.loads(Path(out, "coco.json").read_text())["images"]) == 6


def test_corrections_count_and_can_be_changed(release, fast):
    stroked = read_mask("reviewed/labels/cup-1.png")
    with reviewing(Path("reviewed")) as step:
        assert step("cup-6", "unlock")["present"]
        assert not Path("reviewed/labels/cup-6.png").exists()
        assert not step("cup-6", "undo")["present"]
    assert labelled(cosal.run("photos", "reviewed", fast)) == ["cup-1", "cup-2", "cup-6"]
    assert np.array_equal(read_mask("reviewed/masks/cup-1.png"), stroked)


def test_corrections_belong_to_their_photos_content(release, fast):
    labels = files(Path("reviewed/labels"))
    Image.open("photos/cup-1.png").rotate(180).save("photos/cup-1.png")
    Path("photos/cup-2.png").rename("photos/renamed.png")
    assert labelled(cosal.run("photos", "reviewed", fast)) == ["cup-6", "renamed"]
    labels[Path("reviewed/labels/renamed.png")] = labels.pop(Path("reviewed/labels/cup-2.png"))
    assert files(Path("reviewed/labels")) == labels


def test_a_data_set_outlives_its_photos(release):
    shutil.rmtree("photos")
    cosal.export("finished", "csv")
    assert sorted(len(load_yolo(Path("finished/yolo"), split)) for split in ("train", "val")) == [1, 5]


def test_a_label_with_classes_stays_as_it_was_read(release):
    """The run may have chosen a class that this file lacks, and its ledger does not say."""
    Path("reviewed/labels/cup-6.png").unlink()
    shapes = [{"label": "plate", "shape_type": "rectangle", "points": [[9, 9], [99, 99]]}]
    Path("reviewed/labels/cup-6.json").write_text(json.dumps({"shapes": shapes, "imageHeight": 360, "imageWidth": 480}))
    for _ in range(2):
        assert not cosal.export("reviewed", "csv").images[5].present


@pytest.mark.parametrize("model", ["fast", "best", "labelled"])
def test_a_model_finds_its_object_as_well_as_it_did(release, model):
    cosal.run("photos", "out", cosal.load(f"{model}.safetensors"))
    for truth in Path("truth").iterdir():
        now, then = (
            jaccard(read_mask(Path(each, truth.name)), read_mask(truth)) for each in ("out/masks", f"{model}-masks")
        )
        assert now > then - 0.03


def test_a_migrated_model_is_saved_whole(release):
    model = cosal.load("labelled.safetensors")
    model.save("labelled.safetensors")
    before, after = model.predict("photos"), cosal.load("labelled.safetensors").predict("photos")
    assert [each.map_png for each in before] == [each.map_png for each in after]


def test_the_manuals_examples_run(release, command):
    write_demo(Path("cosal-demo"))
    commands, _, program = (RELEASED / f"{release}-examples.txt").read_text().partition("\n\n")
    exec(program, names := {})
    assert names["summary"].images[0].present
    for line in commands.splitlines():
        assert command(*shlex.split(line)[1:]).returncode == 0, line
