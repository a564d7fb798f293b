"""Several classes in one run: from labels, folders, examples and models."""

import csv
import json
import shutil

import cv2
import numpy as np
import pytest
import supervision
from composites import BACKDROPS, compose
from PIL import Image
from test_corrections import reviewing, without_clicks  # noqa: F401

import cosal
from cosal.core.maps import jaccard, mask_to_box, to_png
from cosal.runs import sample

PLACES = list(BACKDROPS)


@pytest.fixture(scope="module")
def pairs():
    """Photos that each show a cup, a cat, and an astronaut that nobody asks for."""
    spots = [(0.2, 0.3), (0.5, 0.74), (0.82, 0.4)]
    return [
        compose(place, [(name, *spots[(i + turn) % 3], 0.4) for i, name in enumerate(["cup", "cat", "astronaut"])])
        for turn, place in enumerate(PLACES[:4])
    ]


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """A folder of cups and one of cats. One photo of a cup also shows a cat, and another lies in both folders."""
    root, truths = tmp_path_factory.mktemp("tree"), {}
    scenes = {
        f"{subject}/{index}": compose(PLACES[index + shift], [(subject, 0.4 + 0.1 * index, 0.5, 0.7 - 0.1 * index)])
        for shift, subject in enumerate(["cup", "cat"])
        for index in range(3)
    }
    scenes["cup/3"] = compose("moon", [("cup", 0.27, 0.4, 0.45), ("cat", 0.73, 0.6, 0.5)])
    scenes["cup/4"] = scenes["cat/4"] = compose("dusk", [("cat", 0.27, 0.4, 0.5), ("cup", 0.73, 0.6, 0.45)])
    for name, (pixels, truths[name]) in scenes.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / f"{name}.png").write_bytes(to_png(pixels))
    return root, truths


def by_class(result):
    names = {each.category for each in result.instances}
    return {name: np.any([each.mask for each in result.instances if each.category == name], 0) for name in names}


def assert_shows(result, masks, names):
    found = by_class(result)
    assert sorted(found) == sorted(names)
    assert min(jaccard(found[name], masks[name]) for name in names) > 0.85


def write_labelme(folder, masks):
    boxes = {name: mask_to_box(masks[name]) for name in ("cup", "cat")}
    shapes = [
        {"label": name, "shape_type": "rectangle", "points": [box[:2], [box.right - 1, box.bottom - 1]]}
        for name, box in boxes.items()
    ]
    (folder / "0.json").write_text(json.dumps({"shapes": shapes, "imageHeight": 360, "imageWidth": 480}))


def write_coco(folder, masks):
    boxes = [mask_to_box(masks[name]) for name in ("cup", "cat")]
    content = {
        "images": [{"id": 1, "file_name": "0.png", "height": 360, "width": 480}],
        "categories": [{"id": 0, "name": "cup"}, {"id": 1, "name": "cat"}],
        "annotations": [
            {"image_id": 1, "category_id": i, "bbox": [*b[:2], *b.shape[::-1]]} for i, b in enumerate(boxes)
        ],
    }
    (folder / "coco.json").write_text(json.dumps(content))


def write_yolo(folder, masks):
    corners = [np.reshape(mask_to_box(masks[name]), (2, 2)) / (480, 360) for name in ("cup", "cat")]
    lines = [" ".join(map(str, [i, *each.mean(axis=0), *(each[1] - each[0])])) for i, each in enumerate(corners)]
    (folder / "0.txt").write_text("\n".join(lines))
    (folder / "classes.txt").write_text("cup\ncat\n")


def write_class_map(folder, masks):
    (folder / "0.png").write_bytes(to_png((masks["cup"] + 2 * masks["cat"]).astype(np.uint8)))
    (folder / "_classes.csv").write_text("Pixel Value, Class\n0, background\n1, cup\n2, cat\n")


@pytest.mark.parametrize("write", [write_labelme, write_coco, write_yolo, write_class_map])
def test_one_labelled_photo_teaches_each_class_and_boxes_are_outlined(fast, pairs, tmp_path, save, write):
    for index, (pixels, _) in enumerate(pairs):
        save(pixels, tmp_path / "photos" / f"{index}.png")
    (tmp_path / "labels").mkdir()
    write(tmp_path / "labels", pairs[0][1])
    results = fast.detect(tmp_path / "photos", tmp_path / "labels")
    for result, (_, masks) in zip(results, pairs, strict=True):
        assert_shows(result, masks, ["cat", "cup"])
    assert [each.labelled for each in results] == [True, False, False, False]
    assert {each.box for each in results[0].instances} == {mask_to_box(pairs[0][1][name]) for name in ("cat", "cup")}


def test_classes_without_names_keep_their_numbers_and_the_folder_is_no_class(command, pairs, tmp_path, save):
    for index, (pixels, _) in enumerate(pairs):
        save(pixels, tmp_path / "photos" / f"{index}.png")
    save((3 * pairs[0][1]["cup"] + 7 * pairs[0][1]["cat"]).astype(np.uint8), tmp_path / "labels" / "0.png")
    out = tmp_path / "out"
    done = command(
        "run", tmp_path / "photos", "-o", out, "--labels", tmp_path / "labels", "--save", "masks,classes,coco"
    )
    assert done.returncode == 0
    assert [each["name"] for each in json.loads((out / "coco.json").read_text())["categories"]] == ["3", "7"]
    with (out / "classes" / "_classes.csv").open(newline="") as table:
        assert list(csv.reader(table))[1:] == [["0", "background"], ["1", "3"], ["2", "7"]]
    numbers, masks = np.array(Image.open(out / "classes" / "2.png")), pairs[2][1]
    assert min(jaccard(numbers == 1, masks["cup"]), jaccard(numbers == 2, masks["cat"])) > 0.85
    assert np.array_equal(numbers > 0, np.array(Image.open(out / "masks" / "2.png")) > 0)


def test_all_classes_finds_each_folders_object_everywhere_and_lists_a_photo_once(command, tree, tmp_path):
    plain = command("run", tree[0], "-o", tmp_path, "--save", "masks,coco,yolo")
    assert "--all-classes" in plain.stderr
    done = command("run", tree[0], "-o", tmp_path, "--all-classes")
    assert "train as background" not in done.stderr
    rows = {each["name"]: each for each in json.loads((tmp_path / "results.json").read_text())["images"]}
    assert len(rows) == len(list(tmp_path.glob("yolo/images/*/*"))) == 8
    assert rows["cat/4"]["copies"] == ["cup/4.png"]
    assert (tmp_path / "masks" / "cup" / "4.png").read_bytes() == (tmp_path / "masks" / "cat" / "4.png").read_bytes()
    data = supervision.DetectionDataset.from_coco(str(tree[0]), str(tmp_path / "coco.json"), force_masks=True)
    assert len(data) == 8
    for path, _, found in data:
        masks = tree[1][path.removeprefix(f"{tree[0]}/").removesuffix(".png")]
        assert sorted(data.classes[each] for each in found.class_id) == sorted(masks)
        for number, mask in zip(found.class_id, found.mask, strict=True):
            assert jaccard(mask, masks[data.classes[number]]) > 0.85


def test_each_photo_is_encoded_once_even_if_its_encoding_waits_on_disk(tree, monkeypatch):
    detector, seen = cosal.Detector(), []
    in_memory, encode = detector.detect(tree[0], all_classes=True), detector.method.encode
    monkeypatch.setattr(sample, "IN_MEMORY", 2)
    monkeypatch.setattr(detector.method, "encode", lambda photo: (seen.append(photo.digest), encode(photo))[1])
    on_disk = detector.detect(tree[0], all_classes=True)
    assert len(seen) == len(set(seen)) == 8
    assert [each.instances for each in on_disk] == [each.instances for each in in_memory]


def test_models_carry_their_names_and_combine(command, tree, pairs, tmp_path, save):
    for name in ("cup", "cat", ""):
        assert command("fit", tree[0] / name, "-o", tmp_path / f"model{name}.safetensors").returncode == 0
    cup, cat, both = (tmp_path / f"model{name}.safetensors" for name in ("cup", "cat", ""))
    for model in (cosal.load(both), cosal.load([cup, cat])):
        assert sorted(model.classes) == ["cat", "cup"]
        assert_shows(model.predict([pairs[1][0]])[0], pairs[1][1], ["cat", "cup"])
    mixed = save(pairs[1][0], tmp_path / "mixed" / "a.png").parent
    command("run", mixed, "-o", tmp_path / "out", "--model", cup, "--save", "coco")
    assert [each["name"] for each in json.loads((tmp_path / "out" / "coco.json").read_text())["categories"]] == ["cup"]
    clash = command("run", mixed, "-o", tmp_path / "new", "--model", cup, "--model", both)
    assert (clash.returncode, "two classes are called cup" in clash.stderr) == (2, True)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("form", ["crop", "cut-out", "photo"])
def test_an_example_finds_its_thing_under_its_name(fast, tree, tmp_path, save, form):
    pixels, masks = compose("stars", [("cat", 0.5, 0.5, 0.55)])
    window = mask_to_box(masks["cat"]).window
    picture = {"crop": pixels[window], "cut-out": np.dstack([pixels, masks["cat"] * np.uint8(255)]), "photo": pixels}
    for result in fast.detect(tree[0], example=save(picture[form], tmp_path / "cat.png")):
        truth = tree[1][f"{result.group}/{result.path.stem}"]
        assert result.present == ("cat" in truth)
        if result.present:
            assert_shows(result, truth, ["cat"])


def test_a_crop_labelled_all_white_teaches_its_thing_and_not_the_frame(fast, cups):
    crop = cups[4][0][mask_to_box(cups[4][1]).window]
    _, *results = fast.detect([crop, *(pixels for pixels, _ in cups[:3])], {0: np.ones(crop.shape[:2], bool)})
    assert min(jaccard(result.mask, truth) for result, (_, truth) in zip(results, cups, strict=False)) > 0.85


def test_examples_join_a_model(fast, tree, pairs, tmp_path, save):
    photos = save(pairs[0][0], tmp_path / "photos" / "a.png").parent
    shutil.copytree(tree[0] / "cat", tmp_path / "cats", ignore=shutil.ignore_patterns("4.png"))
    summary = cosal.run(photos, tmp_path / "out", fast.fit(tree[0] / "cup"), example=tmp_path / "cats")
    assert sorted(each.category for each in summary.images[0].instances) == list(summary.classes) == ["cats", "cup"]


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        (["missing.png"], "missing.png"),
        (["text.png"], "example"),
        (["flat.png"], "is empty"),
        (["clear.png"], "is empty"),
        (["nothing"], "holds no pictures"),
        (["a/Cup.png", "b/cup.png"], "two classes are called cup"),
    ],
)
def test_a_bad_example_is_named_before_any_work(command, tree, cups, tmp_path, save, examples, message):
    (tmp_path / "text.png").write_text("no picture")
    (tmp_path / "nothing").mkdir()
    save(np.full((50, 50, 3), 200, np.uint8), tmp_path / "flat.png")
    save(np.dstack([cups[0][0], 0 * cups[0][0][..., 0]]), tmp_path / "clear.png")
    for name in ("a/Cup.png", "b/cup.png"):
        save(cv2.resize(cups[0][0], (40, 30)), tmp_path / name)
    done = command("run", tree[0], "-o", tmp_path / "out", *(f"--example={tmp_path / each}" for each in examples))
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


def test_min_score_drops_instances_and_none_of_them_trains_as_background(fast, tree, tmp_path):
    images = cosal.run(tree[0], tmp_path, fast, all_classes=True, save="masks,classes,coco,yolo,labelme,csv").images
    scores = sorted(each.score for image in images for each in image.instances)
    pair = next(image for image in images if image.name == "cup/3")
    for least in (max(each.score for each in pair.instances), scores[-1]):
        cosal.export(tmp_path, "coco", min_score=least)
        coco = json.loads((tmp_path / "coco.json").read_text())
        assert sorted(each["score"] for each in coco["annotations"]) == [each for each in scores if each >= least]
        assert {each["image_id"] for each in coco["annotations"]} == {each["id"] for each in coco["images"]}
        whole = [image for image in images if all(each.score >= least for each in image.instances)]
        assert len(list(tmp_path.glob("yolo/labels/*/*.txt"))) == len(whole)
        assert len(list(tmp_path.glob("labelme/*/*.json"))) == len(whole)
        numbers, mask = (np.array(Image.open(tmp_path / kind / "cup" / "3.png")) for kind in ("classes", "masks"))
        assert np.count_nonzero(numbers == 255) == sum(each.area for each in pair.instances if each.score < least) > 0
        assert np.count_nonzero(mask) == sum(each.area for each in pair.instances if each.score >= least)
    cosal.export(tmp_path, "coco")
    assert len(json.loads((tmp_path / "coco.json").read_text())["annotations"]) == len(scores)


def test_on_shared_nuts_two_labelled_photos_name_the_rest(fast, shared_data, tmp_path):
    truth = json.loads((shared_data / "nuts" / "instances.json").read_text())
    for name, images in (("labels", truth["images"][:2]), ("rest", truth["images"][2:])):
        annotations = [each for each in truth["annotations"] if each["image_id"] in {i["id"] for i in images}]
        (tmp_path / f"{name}.json").write_text(json.dumps(truth | {"images": images, "annotations": annotations}))
    cosal.run(shared_data / "nuts" / "images", tmp_path / "out", fast, labels=tmp_path / "labels.json")
    scores = cosal.evaluate(tmp_path / "out", tmp_path / "rest.json")
    assert not scores.ignores_classes
    assert scores.box.f1 > 0.88


def test_a_review_keeps_each_objects_class_and_renames_no_folder(fast, tree, tmp_path, save):
    shutil.copytree(tree[0], photos := tmp_path / "photos")
    pixels, masks = compose("grass", [("cup", 0.33, 0.5, 0.45), ("cat", 0.66, 0.5, 0.5)])
    save(pixels, photos / "cat" / "touching.png")
    save(compose("stars", [("cat", 0.5, 0.5, 0.6)])[0], photos / "cup" / "misfiled.png")
    cosal.run(photos, tmp_path / "out", fast, all_classes=True)
    with reviewing(tmp_path / "out") as step:
        step("cat/touching", "accept")
        step("cup/misfiled", "accept")
    summary = cosal.run(photos, tmp_path / "out", fast, all_classes=True)
    rows = {each.name: each for each in summary.images}
    assert summary.classes == ("cat", "cup")
    assert [each.category for each in rows["cup/0"].instances] == ["cup"]
    assert rows["cat/touching"].labelled
    assert {each.category: each.area for each in rows["cat/touching"].instances} == pytest.approx(
        {name: mask.sum() for name, mask in masks.items()}, rel=0.1
    )
