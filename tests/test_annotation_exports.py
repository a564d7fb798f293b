"""COCO and LabelMe exports open in the usual tools with every photo and instance, and come back as labels."""

import json
import shutil

import cv2
import numpy as np
import pytest
import supervision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from test_label_files import box, runs, write_json

import cosal
from cosal.core.instances import Instance, connected_instances
from cosal.core.maps import jaccard
from cosal.core.polygons import polygon_of
from cosal.formats.coco import _polygons, run_lengths
from cosal.formats.groups import find_groups
from cosal.formats.labels import with_labels
from cosal.formats.masks import read_mask

pytestmark = pytest.mark.filterwarnings("ignore:.*mask_rasterizer")

SHAPE = (360, 480)
Y, X = np.mgrid[:360, :480]
RING = (np.hypot(Y - 180, X - 200) < 120) & (np.hypot(Y - 180, X - 200) > 50)
OVERLAPPING = (abs(Y - 100) < 30) & (abs(X - 300) < 60)
TWO_PARTS = (abs(Y - 300) < 20) & (abs(abs(X - 400) - 40) < 15)
LINE, DOT = (Y == 350) & (X < 90), (Y == 359) & (X == 479)
DRAWN = [RING, OVERLAPPING, TWO_PARTS, LINE, DOT]  # Largest first, as a result ranks them.


def exact(mask):
    return {"size": SHAPE, "counts": runs(mask)["counts"]}


def rasterised(polygons, shape):
    return coco_masks.decode(coco_masks.merge(coco_masks.frPyObjects(polygons, *shape))) > 0


@pytest.fixture(scope="module")
def project(tmp_path_factory, fast, cups):
    """A run of two groups. One has a label with awkward instances, and the other is marked by the model."""
    root = tmp_path_factory.mktemp("annotations")
    for name, (pixels, _) in zip(["drawn/a", "cups/b", "cups/c", "cups/d"], cups, strict=False):
        (root / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / "in" / f"{name}.png")
    labels = {
        "images": [{"id": 1, "file_name": "drawn/a.png", "height": 360, "width": 480}],
        "categories": [{"id": 1, "name": "ring"}, {"id": 2, "name": "bar"}],
        "annotations": [
            {"image_id": 1, "category_id": 1 if mask is RING else 2, "segmentation": exact(mask)} for mask in DRAWN
        ],
    }
    file = write_json(root / "labels.json", labels)
    cosal.run(root / "in", root / "out", fast, labels=file, label_class=["ring", "bar"], save="masks,coco,labelme")
    return root


@pytest.mark.parametrize(("form", "least"), [("polygons", 0.985), ("rle", 1)])
def test_pycocotools_finds_every_photo_and_instance(form, least, project):
    cosal.export(project / "out", "coco", **({"coco": form} if form == "rle" else {}))
    coco = COCO(project / "out/coco.json")
    found = {image["file_name"]: coco.imgToAnns[number] for number, image in coco.imgs.items()}
    assert sorted(found) == ["cups/b.png", "cups/c.png", "cups/d.png", "drawn/a.png"]
    assert {type(each["segmentation"]) for each in coco.anns.values()} == {list if form == "polygons" else dict}
    drawn = found.pop("drawn/a.png")
    assert [coco.cats[each["category_id"]]["name"] for each in drawn] == ["ring"] + ["bar"] * 4
    for annotation, mask in zip(drawn, DRAWN, strict=True):
        assert jaccard(coco.annToMask(annotation) > 0, mask) >= least
        assert annotation["bbox"] == list(cv2.boundingRect(mask.view(np.uint8)))
        assert (annotation["area"], annotation["score"], annotation["iscrowd"]) == (mask.sum(), 1, 0)
    for name, [cup] in found.items():
        assert jaccard(coco.annToMask(cup) > 0, read_mask(project / "out/masks" / name)) >= least
        assert coco.cats[cup["category_id"]]["name"] == "cups"


@pytest.mark.parametrize("form", ["polygons", "rle"])
def test_supervision_finds_every_photo_and_instance_in_coco(form, project):
    cosal.export(project / "out", "coco", coco=form)
    data = supervision.DetectionDataset.from_coco(str(project / "in"), str(project / "out/coco.json"))
    *cups, (_, photo, drawn) = sorted(data, key=lambda each: each[0])
    assert ([len(each[2]) for each in cups], len(drawn), photo.shape[:2]) == ([1, 1, 1], 5, SHAPE)
    assert [data.classes[number] for number in drawn.class_id] == ["ring"] + ["bar"] * 4
    assert jaccard(drawn.mask[0], RING) > 0.97


def test_supervision_finds_every_instance_in_labelme(project):
    folder = project / "out/labelme/drawn"
    assert (folder / json.loads((folder / "a.json").read_text())["imagePath"]).samefile(project / "in/drawn/a.png")
    [(_, _, found)] = supervision.DetectionDataset.from_labelme(str(project / "in/drawn"), str(folder))
    assert min(jaccard(*pair) for pair in zip(found.mask, DRAWN, strict=True)) > 0.98
    cups = supervision.DetectionDataset.from_labelme(str(project / "in/cups"), str(project / "out/labelme/cups"))
    assert [len(each[2]) for each in cups] == [1, 1, 1]


@pytest.mark.parametrize(("path", "form"), [("coco.json", "polygons"), ("coco.json", "rle"), ("labelme", "rle")])
def test_exports_come_back_as_labels(path, form, project):
    cosal.export(project / "out", "coco", coco=form)
    cups, drawn = with_labels(find_groups([project / "in"]), project / "out" / path, ["ring", "bar", "cups"])
    instances = drawn.records[0].label.instances
    assert [each.category for each in instances] == ["ring"] + ["bar"] * 4
    assert min(jaccard(each.mask, mask) for each, mask in zip(instances, DRAWN, strict=True)) > 0.98
    for record in cups.records:
        assert jaccard(record.label.mask(SHAPE), read_mask(project / "out/masks" / record.file_name)) > 0.98


def test_overlapping_rectangles_and_the_models_finds_are_one_class(fast, cups, tmp_path, save):
    for index in range(2):
        save(cups[index][0], tmp_path / f"photos/{index}.png")
    shapes = [box("mug", 210, 124, 350, 322), box("mug", 300, 124, 424, 322)]
    write_json(tmp_path / "labels/0.json", {"shapes": shapes, "imageHeight": 360, "imageWidth": 480})
    cosal.run(tmp_path / "photos", tmp_path / "out", fast, labels=tmp_path / "labels", save="coco")
    coco = COCO(tmp_path / "out/coco.json")
    assert [each["bbox"] for each in coco.imgToAnns[1]] == [[210, 124, 140, 198], [300, 124, 124, 198]]
    assert [each["name"] for each in coco.cats.values()] == ["mug"]
    assert {each["category_id"] for each in coco.imgToAnns[2]} == {1}


def test_labelme_writes_no_path_to_a_photo_that_has_gone(fast, cups, tmp_path, save):
    save(cups[0][0], tmp_path / "in/a.png")
    cosal.run(tmp_path / "in", tmp_path / "out", fast)
    shutil.move(tmp_path / "in", tmp_path / "moved")
    [skipped] = cosal.export(tmp_path / "out", "labelme").skipped
    assert ("moved or deleted" in skipped.reason, list((tmp_path / "out").rglob("a.json"))) == (True, [])


@given(st.integers(0, 9999), st.sampled_from([1, 2, 12]))
def test_coco_draws_any_mask(seed, scale):
    random = np.random.default_rng(seed)
    mask = (random.random((14, 17)) < random.uniform(0.2, 0.95)).repeat(scale, 0).repeat(scale, 1)
    instance = Instance.of(mask)
    assert np.count_nonzero(rasterised(_polygons(instance), mask.shape) != mask) <= 0.015 * mask.sum()
    assert run_lengths(instance)["counts"] == runs(mask)["counts"]


@pytest.mark.parametrize("radius", [8, 40, 150])
def test_a_discs_polygon_is_short_and_leans_neither_way(radius):
    disc = np.hypot(Y - 180.3, X - 200.6) < radius
    [polygon] = _polygons(Instance.of(disc))
    drawn = rasterised([polygon], SHAPE)
    assert len(polygon) / 2 <= 20 + radius
    # pycocotools moves each point to a grid of a fifth of a pixel.
    assert np.argwhere(drawn).mean(axis=0) == pytest.approx(np.argwhere(disc).mean(axis=0), abs=0.2)
    assert abs(int(drawn.sum()) - int(disc.sum())) / (2 * np.pi * radius) < 0.2


@given(st.integers(0, 999))
def test_instances_cover_the_mask_and_their_polygons_draw_it(seed):
    mask = (np.random.default_rng(seed).random((8, 8)) < 0.6).repeat(12, 0).repeat(12, 1)
    parts = connected_instances(mask)[0]
    assert sum(instance.area for instance in parts) == mask.sum()
    for instances in (parts, [Instance.of(mask)]):
        page = Image.new("1", (96, 96))
        for instance in instances:
            ImageDraw.Draw(page).polygon(polygon_of(instance).ravel().tolist(), fill=1, outline=1)
        assert jaccard(np.array(page), mask) > 0.97


@pytest.mark.parametrize("mask", [LINE, DOT, Y == X, (X == 5) & (Y < 9), LINE | DOT])
def test_a_thin_instance_has_a_polygon_with_an_area(mask):
    instance = Instance.of(mask)
    polygon = polygon_of(instance)
    assert cv2.contourArea(polygon.astype(np.float32)) > 0
    assert (*polygon.min(axis=0), *polygon.max(axis=0).round() + 1) == instance.box


def test_pinholes_cost_no_points_and_real_holes_stay():
    mask = np.pad(np.ones((600, 600), bool), 5)
    mask[20:580:10, 20:200:10], mask[300:330, 300:330] = False, False
    instance = Instance.of(mask)
    [polygon] = _polygons(instance)
    assert max(len(polygon) // 2, len(polygon_of(instance))) < 25
    assert {300, 330} <= set(polygon)
