"""A correction belongs to its photo's content, and the user's own label files are never touched."""

import json
import shutil
from contextlib import closing, contextmanager

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import cosal
from cosal.core.instances import Instance
from cosal.core.maps import jaccard
from cosal.formats.masks import read_mask
from cosal.review.assistant import Assistant
from cosal.review.catalogue import Catalogue
from cosal.review.editing import painted, reclassed
from cosal.runs.folder import open_folder


@pytest.fixture(autouse=True)
def without_clicks(monkeypatch, quick_reviews):
    monkeypatch.setattr(Assistant, "_work", lambda self: None)


@pytest.fixture
def photos(cups, tmp_path, save):
    for index in range(4):
        save(cups[index][0], tmp_path / "in" / "cups" / f"{index}.png")
    return tmp_path / "in"


@pytest.fixture
def out(photos, tmp_path, fast):
    cosal.run(photos, tmp_path / "out", fast, save="masks,coco")
    return tmp_path / "out"


@contextmanager
def reviewing(out):
    """Give a function that takes one step on a photo, and returns its card."""
    with open_folder(out, must_hold_run=True) as folder, closing(Assistant(folder, "cpu", None)) as assistant:
        corrections = assistant.corrections

        def step(name, action):
            version = corrections.version(name)
            if action in ("undo", "redo"):
                corrections.travel(name, version, 1 if action == "redo" else -1)
            elif action == "unlock":
                corrections.release(name, version)
            else:
                stroke = Instance.of(np.eye(360, 480, 400, bool))
                changes = {
                    "accept": list,
                    "absent": lambda _: [],
                    "brush": lambda objects: painted(objects, stroke, objects),
                }
                corrections.correct(name, version, changes[action], accepts=True)
            return Catalogue(corrections).card(name)

        yield step


def labelled(summary):
    return [image.name for image in summary.images if image.labelled]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_review_never_changes_the_users_own_labels(photos, cups, save, fast, tmp_path):
    for index in range(3):
        save(cups[index][1], tmp_path / "labels" / "cups" / f"{index}.png")
    theirs = files(tmp_path / "labels")

    def run():
        return {each.name: each for each in cosal.run(photos, tmp_path, fast, labels=tmp_path / "labels").images}

    run()
    with reviewing(tmp_path) as step:
        assert not step("cups/0", "unlock")["labelled"]
        assert not step("cups/1", "absent")["present"]
        assert step("cups/2", "accept")["labelled"]
    for images in ({each.name: each for each in cosal.export(tmp_path, "csv").images}, run()):
        states = [(images[f"cups/{index}"].labelled, images[f"cups/{index}"].present) for index in range(3)]
        assert (states, files(tmp_path / "labels")) == ([(False, True), (True, False), (True, True)], theirs)
    assert not read_mask(tmp_path / "corrections" / "cups" / "1.png").any()
    with reviewing(tmp_path) as step:
        for name in ("cups/0", "cups/1"):
            assert step(name, "undo")["labelled"]
    assert all(run()[f"cups/{index}"].labelled for index in range(3))
    assert np.array_equal(read_mask(tmp_path / "masks" / "cups" / "1.png"), cups[1][1])
    assert (files(tmp_path / "labels"), files(tmp_path / "corrections")) == (theirs, {})


def test_a_file_that_appears_or_is_retouched_during_a_review_is_the_users(out, cups, save):
    with reviewing(out) as step:
        step("cups/0", "accept")
        theirs = {path: path.read_bytes() for path in (save(~cups[0][1], out / f"labels/cups/{n}.png") for n in (0, 1))}
        step("cups/0", "unlock")
        step("cups/1", "absent")
    images = cosal.export(out, "masks").images
    assert (images[0].labelled, images[1].present, files(out / "labels")) == (False, False, theirs)


@pytest.mark.parametrize("is_given", [False, True])
def test_a_correction_is_set_aside_while_its_photo_is_another(is_given, photos, out, fast, cups, save, caplog):
    with reviewing(out) as step:
        step("cups/0", "accept")
    original, before = (photos / "cups/0.png").read_bytes(), files(out / "labels")
    save(cups[0][0][::-1, ::-1], photos / "cups/0.png")
    for _ in range(2):
        assert labelled(cosal.run(photos, out, fast, labels=out / "labels" if is_given else None)) == []
    assert caplog.text.count("0.png is set aside: its photo has changed") == 2
    truths = [cups[0][1][::-1, ::-1], *(truth for _, truth in cups[1:4])]
    assert min(jaccard(read_mask(out / f"masks/cups/{n}.png"), truth) for n, truth in enumerate(truths)) > 0.9
    with reviewing(out) as step:
        step("cups/0", "absent")
    assert not cosal.run(photos, out, fast).images[0].present
    (photos / "cups/0.png").write_bytes(original)
    first = cosal.run(photos, out, fast).images[0]
    assert (first.labelled, first.present, files(out / "labels")) == (True, True, before)


def test_a_correction_follows_its_photo_through_names_and_tags(photos, out, fast, tmp_path):
    with reviewing(out) as step:
        step("cups/0", "accept")
        step("cups/1", "absent")

    def states(inputs=photos):
        return {each.name: each.present for each in cosal.run(inputs, out, fast).images if each.labelled}

    for old, new in (("0", "swap"), ("1", "0"), ("swap", "1")):
        (photos / f"cups/{old}.png").rename(photos / f"cups/{new}.png")
    assert states() == {"cups/0": False, "cups/1": True}
    assert [read_mask(out / f"labels/cups/{name}.png").any() for name in "01"] == [False, True]
    assert not (out / "corrections").exists()
    (photos / "cups/1.png").rename(photos / "cups/new.png")
    (photos / "cups").rename(photos / "mugs")
    assert states() == {"mugs/0": False, "mugs/new": True}
    tags = PngImagePlugin.PngInfo()
    tags.add_text("Rating", "5")
    Image.open(photos / "mugs/new.png").save(photos / "mugs/new.png", pnginfo=tags)
    assert states() == {"mugs/0": False, "mugs/new": True}
    more = shutil.copytree(photos, tmp_path / "more")
    assert states([photos, more]) == {"in/mugs/0": False, "in/mugs/new": True}
    with reviewing(out) as step:
        step("in/mugs/0", "unlock")
    assert states([photos, more]) == {"in/mugs/new": True}


def test_a_correction_stays_out_of_another_class(photos, out, fast, cups, save):
    """The same photo may lie in two folders, and one that is moved was often marked absent for that reason."""
    save(cups[4][0], photos / "cats" / "4.png")
    shutil.copy(photos / "cups/0.png", photos / "cats")
    cosal.run(photos, out, fast)
    with reviewing(out) as step:
        step("cups/0", "accept")
        step("cups/1", "absent")
    assert labelled(cosal.run(photos, out, fast)) == ["cups/0", "cups/1"]
    (photos / "cups/0.png").unlink()
    (photos / "cups/1.png").rename(photos / "cats/1.png")
    assert labelled(cosal.run(photos, out, fast)) == []
    assert sorted(path.name for path in files(out / "labels")) == ["0.json", "0.png", "1.png"]


def test_a_mask_moved_to_the_labels_counts_in_exports_until_it_is_deleted(photos, out, fast, save, cups):
    before = (out / "coco.json").read_bytes()
    label = save(np.pad(np.ones((50, 100), bool), ((10, 300), (20, 360))), out / "labels/cups/0.png")
    assert labelled(cosal.export(out, "coco")) == ["cups/0"]
    assert json.loads((out / "coco.json").read_text())["annotations"][0]["bbox"] == [20, 10, 100, 50]
    label.unlink()
    assert labelled(cosal.export(out, "coco")) == []
    assert (out / "coco.json").read_bytes() == before


def test_a_mask_that_was_moved_before_its_photo_changed_is_set_aside(photos, out, fast, save, cups):
    (out / "labels/cups").mkdir(parents=True)
    for name in ("0.png", "1.png"):
        (out / "masks/cups" / name).rename(out / "labels/cups" / name)
    save(cups[0][0][::-1, ::-1], photos / "cups/0.png")
    (photos / "cups/1.png").rename(photos / "cups/renamed.png")
    assert labelled(cosal.run(photos, out, fast)) == ["cups/renamed"]


@pytest.mark.parametrize("action", ["accept", "absent"])
@pytest.mark.parametrize("is_rerun", [False, True])
def test_unlocking_brings_back_the_models_own_result(action, is_rerun, photos, out, fast):
    before = json.loads((out / "results.json").read_text())["images"][0], (out / "masks/cups/0.png").read_bytes()
    with reviewing(out) as step:
        step("cups/0", action)
    if is_rerun:
        cosal.run(photos, out, fast)
    with reviewing(out) as step:
        step("cups/0", "unlock")
    assert (
        json.loads((out / "results.json").read_text())["images"][0],
        (out / "masks/cups/0.png").read_bytes(),
    ) == before


def test_under_a_saved_model_unlocking_brings_back_that_models_result(riders, fast, tmp_path, save):
    for index in (1, 2):
        save(riders[index][0], tmp_path / "in" / f"{index}.png")
    model = fast.fit([riders[0][0]], {0: riders[0][1]["cat"]})
    assert labelled(cosal.run(tmp_path / "in", tmp_path / "out", model, labels={"1": np.zeros((3, 4))})) == ["1"]
    assert not read_mask(tmp_path / "out/masks/1.png").any()
    with reviewing(tmp_path / "out") as step:
        step("1", "unlock")
    assert jaccard(read_mask(tmp_path / "out/masks/1.png"), riders[1][1]["cat"]) > 0.85


def write_coco(path, names):
    images = [{"id": name, "file_name": f"cups/{name}.png", "height": 360, "width": 480} for name in names]
    square = [[100, 100, 300, 100, 300, 300, 100, 300]]
    annotations = [{"image_id": name, "category_id": 1, "segmentation": square} for name in names]
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "mug"}]})
    )


def test_steps_hold_while_the_label_beneath_is_unchanged_and_keep_its_class(photos, fast, tmp_path, caplog):
    def states(**options):
        images = cosal.run(photos, tmp_path, fast, save="masks,yolo,coco", **options).images
        assert {instance.category for image in images for instance in image.instances} == {"mug"}
        return [image.labelled for image in images[:2]]

    write_coco(tmp_path / "labels/all.json", "01")
    assert states(labels=tmp_path / "labels") == [True, True]
    with reviewing(tmp_path) as step:
        step("cups/0", "brush")
        step("cups/1", "unlock")
    stroked = read_mask(tmp_path / "corrections/cups/0.png")
    assert states() == [True, False]
    (tmp_path / "labels").rename(tmp_path / "away")
    states()
    (tmp_path / "away").rename(tmp_path / "labels")
    (tmp_path / "labels/all.json").unlink()
    write_coco(tmp_path / "labels/more.json", "210")
    assert states(labels=tmp_path / "labels") == [True, False]
    assert np.array_equal(read_mask(tmp_path / "masks/cups/0.png"), stroked)
    (tmp_path / "labels/more.json").write_text((tmp_path / "labels/more.json").read_text().replace("300", "310"))
    assert states() == [True, True]
    assert "corrections/cups/0.png is no longer used" in caplog.text


def test_undoing_an_unlock_brings_its_class_back(photos, fast, tmp_path):
    write_coco(tmp_path / "labels/all.json", "0")
    cosal.run(photos, tmp_path, fast, save="yolo,coco")
    with reviewing(tmp_path) as step:
        step("cups/0", "unlock")
    assert cosal.run(photos, tmp_path, fast).images[0].category == "cups"
    with reviewing(tmp_path) as step:
        step("cups/0", "undo")
    assert json.loads((tmp_path / "coco.json").read_text())["categories"] == [{"id": 1, "name": "mug"}]
    assert [image.category for image in cosal.export(tmp_path, "yolo").images] == ["mug"] * 4


def test_deleting_a_retouched_correction_withdraws_it(out, cups, save):
    with reviewing(out) as step:
        step("cups/0", "brush")
    assert (out / "labels/cups/0.json").exists()
    mask = save(cups[1][1], out / "labels/cups/0.png")
    assert labelled(cosal.export(out, "masks")) == ["cups/0"]
    mask.unlink()
    assert labelled(cosal.export(out, "masks")) == []


def test_editing_a_reclassed_photos_labelme_file_leaves_its_folders_class(out):
    with open_folder(out, must_hold_run=True) as folder, closing(Assistant(folder, "cpu", None)) as assistant:
        corrections = assistant.corrections
        corrections.correct("cups/0", corrections.version("cups/0"), lambda each: reclassed(each, each, "mug"))
    drawing = json.loads((path := out / "labels/cups/0.json").read_text())
    drawing["shapes"][0]["points"][0][0] += 9
    path.write_text(json.dumps(drawing))
    images = cosal.export(out, "masks").images
    assert [image.instances[0].category for image in images] == ["mug", "cups", "cups", "cups"]
