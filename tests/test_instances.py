"""Instances, from a prediction or a label to every export."""

import csv
import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_exports import load_yolo

import cosal
from cosal.core.instances import Instance, connected_instances, union
from cosal.core.maps import jaccard, mask_to_box, resize_mask
from cosal.core.method import Prediction
from cosal.formats.masks import read_mask


def exported_boxes(out, name):
    """Return one photo's classes and boxes as each format lists them."""
    [image] = (each for each in json.loads((out / "results.json").read_text())["images"] if each["name"] == name)
    coco = json.loads((out / "coco.json").read_text())
    classes, ids = (
        {each["id"]: each[key] for each in coco[part]}
        for part, key in (("categories", "name"), ("images", "file_name"))
    )
    with (out / "results.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["file_name"] == image["file_name"]]
    yolo = load_yolo(out / "yolo", "train")
    [found] = (each for path, _, each in yolo if path.endswith(f"{name}.jpg"))
    shapes = json.loads((out / "labelme" / f"{name}.json").read_text())["shapes"]
    return [
        [(each["category"], each["box"]) for each in image["instances"]],
        [
            (classes[each["category_id"]], [*each["bbox"][:2], *np.add(each["bbox"][:2], each["bbox"][2:])])
            for each in coco["annotations"]
            if ids[each["image_id"]] == image["file_name"]
        ],
        [(row["category"], [int(row[side]) for side in ("left", "top", "right", "bottom")]) for row in rows],
        [(yolo.classes[number], np.rint(box).tolist()) for number, box in zip(found.class_id, found.xyxy, strict=True)],
        [
            (each["label"], [*np.min(each["points"], axis=0).round(), *np.max(each["points"], axis=0).round() + 1])
            for each in shapes
        ],
    ]


@given(st.integers(0, 999), st.floats(0.05, 0.7))
def test_instances_and_specks_are_the_masks_connected_components(seed, density):
    random = np.random.default_rng(seed)
    mask = (random.random((12, 16)) < density).repeat(9, 0).repeat(9, 1) ^ (random.random((108, 144)) < 0.002)
    instances, specks = connected_instances(mask, 0.5)
    _, _, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    areas = sorted(statistics[1:, cv2.CC_STAT_AREA], reverse=True)
    assert [each.area for each in instances] == [
        area for area in areas if area >= min(0.0005 * mask.size, areas[0] / 10)
    ]
    assert sum(each.area for each in instances) + len(specks[0]) == mask.sum()
    assert all(mask_to_box(each.mask) == each.box and Instance.of(each.mask, score=0.5) == each for each in instances)
    whole = union(instances, mask.shape)
    whole[specks] = True
    assert np.array_equal(whole, mask)


def test_a_results_mask_is_the_union_of_its_instances(fast, cups, tmp_path, save, monkeypatch):
    saliency = np.zeros((360, 480), np.float32)
    saliency[10:60, 10:60], saliency[100:300, 100:300], saliency[340:342, 20:22] = 0.8, 1, 0.9
    monkeypatch.setattr(fast.method, "predict", lambda *_: Prediction(saliency, 0.75))
    [result] = fast.detect(save(cups[0][0], tmp_path / "cups" / "a.png").parent)
    found = [(each.category, each.score, each.box) for each in result.instances]
    assert found == [("cups", 0.75, (100, 100, 300, 300)), ("cups", 0.75, (10, 10, 60, 60))]
    assert np.array_equal(result.mask, result.instances[0].mask | result.instances[1].mask)
    assert np.array_equal(result.mask, result.map > 0.5)


def test_a_methods_own_instances_reach_every_export_best_first(fast, cups, tmp_path, save, monkeypatch):
    large, small = np.zeros((2, 180, 240), bool)
    large[20:100, 20:100], small[80:120, 80:120] = True, True
    instances = [Instance.of(large, score=0.5), Instance.of(small, score=0.9)]
    found = Prediction((large | small).astype(np.float32), 0.7, instances=instances)
    monkeypatch.setattr(fast.method, "predict", lambda *_: found)
    cosal.run(save(cups[0][0], tmp_path / "cups" / "a.png").parent, tmp_path / "out", fast, save="coco,csv")
    cosal.export(tmp_path / "out", "yolo,labelme", split=0)
    assert exported_boxes(tmp_path / "out", "a") == [[("cups", [160, 160, 240, 240]), ("cups", [40, 40, 200, 200])]] * 5
    assert [each["score"] for each in json.loads((tmp_path / "out/coco.json").read_text())["annotations"]] == [0.9, 0.5]


@pytest.mark.parametrize("place", ["given", "in the run's folder"])
def test_overlapping_rectangles_stay_apart_under_their_own_name(place, fast, cups, tmp_path, save):
    for name, (pixels, _) in zip("ab", cups, strict=False):
        save(pixels, tmp_path / "in" / f"{name}.png")
    corners = [[[210, 124], [359, 321]], [[300, 150], [423, 299]]]
    shapes = [{"label": "mug", "shape_type": "rectangle", "points": points} for points in corners]
    out, labels = tmp_path / "out", tmp_path / "given" if place == "given" else None
    if not labels:
        cosal.run(tmp_path / "in", out, fast)
    (labels or out / "labels").mkdir()
    ((labels or out / "labels") / "a.json").write_text(
        json.dumps({"shapes": shapes, "imageHeight": 360, "imageWidth": 480})
    )
    if labels:
        cosal.run(tmp_path / "in", out, fast, labels=labels)
    cosal.export(out, "coco,csv,yolo,labelme", split=0)
    drawn, exported = [("mug", [210, 124, 360, 322]), ("mug", [300, 150, 424, 300])], exported_boxes(out, "a")
    assert exported[:4] == [drawn] * 4
    assert np.abs(np.subtract(*([box for _, box in each] for each in (exported[4], drawn)))).max() <= 4  # Its outlines.
    assert jaccard(read_mask(out / "masks" / "a.png"), cups[0][1]) > 0.9
    assert {name for listed in exported_boxes(out, "b") for name, _ in listed} == {"mug"}


@given(st.integers(0, 999), st.sampled_from([(48, 64), (96, 128), (180, 240), (333, 444)]))
def test_an_instance_is_resized_as_its_whole_mask_would_be(seed, shape):
    mask = (np.random.default_rng(seed).random((4, 4)) < 0.3).repeat(24, 0).repeat(32, 1)
    mask[24:48, 32:64] = True
    resized = Instance.of(mask).resized(shape)
    assert jaccard(resized.mask, resize_mask(mask, shape)) > 0.995
    assert (resized.box, resized.area) == (mask_to_box(resized.mask), resized.mask.sum())
