"""`cosal eval OUT TRUTH.json`, on instances that are labels so that the right scores can be counted by hand."""

import json

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import cosal


def coco(path, objects, name="cups/a.png", masks=True):
    annotations = [
        {"id": number, "image_id": 1, "category_id": category, "bbox": [x, y, w, h], "area": w * h, "iscrowd": crowd}
        | ({"segmentation": [[x, y, x + w, y, x + w, y + h, x, y + h]]} if masks else {})
        for number, (category, crowd, x, y, w, h) in enumerate(objects, 1)
    ]
    categories = [{"id": 1, "name": "Cups"}, {"id": 2, "name": "cat"}]
    images = [{"id": 1, "file_name": name, "height": 360, "width": 480}]
    path.write_text(json.dumps({"info": {}, "images": images, "annotations": annotations, "categories": categories}))
    return path


# In order: a near miss of the box, a second try at it, a wrong speck, one in a crowd, and one on a tiny object.
FOUND = [
    (1, 0, 10, 10, 100, 80),
    (1, 0, 10, 10, 100, 70),
    (1, 0, 400, 10, 5, 5),
    (1, 0, 210, 210, 30, 30),
    (1, 0, 450, 300, 9, 9),
]
TRUTH = [
    (1, 0, 10, 10, 100, 100),
    (1, 0, 10, 200, 50, 50),
    (1, 1, 200, 200, 99, 99),
    (1, 0, 450, 300, 9, 9),
    (2, 0, 300, 50, 90, 90),
]


@pytest.fixture
def out(cups, fast, tmp_path, save):
    save(cups[0][0], tmp_path / "in/cups/a.png")
    cosal.run(
        tmp_path / "in", tmp_path / "out", fast, labels=coco(tmp_path / "found.json", FOUND), save="coco", coco="rle"
    )
    return tmp_path / "out"


def test_f1_is_counted_as_defined_and_ap_is_cocos(out, tmp_path, command):
    truth = coco(tmp_path / "truth.json", TRUTH)
    scores = json.loads(command("eval", out, truth, "--json").stdout)
    assert (scores["images"], scores["ignores_classes"]) == (1, False)
    for kind, name in (("box", "bbox"), ("mask", "segm")):
        assert [scores[kind][key] for key in ("precision", "recall", "f1")] == pytest.approx([1 / 3, 1 / 2, 2 / 5])
        reference = COCO(truth)
        evaluator = COCOeval(
            reference, reference.loadRes(json.loads((out / "coco.json").read_text())["annotations"]), name
        )
        evaluator.params.catIds = [1]
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
        assert [scores[kind]["ap"], scores[kind]["ap50"]] == pytest.approx(evaluator.stats[:2])
    assert 0 < scores["box"]["ap"] < scores["box"]["ap50"] < 1
    assert command("eval", out, truth).stdout.count("0.400") == 2


def test_other_class_names_are_ignored_and_boxes_alone_are_scored(out, tmp_path, command):
    truth = coco(tmp_path / "truth.json", TRUTH, masks=False)
    truth.write_text(truth.read_text().replace("Cups", "mug"))
    scores = cosal.evaluate(out, truth)
    assert (scores.ignores_classes, scores.mask, scores.box.recall) == (True, None, pytest.approx(1 / 3))
    assert "classes are ignored" in command("eval", out, truth).stderr


def test_a_truth_without_objects_gives_zeros(out, tmp_path):
    assert cosal.evaluate(out, coco(tmp_path / "truth.json", [])).box.f1 == 0


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("a.png", "b.png", "not in the run"),
        ("480", "960", "960 x 360"),
        ("{", "", "JSON"),
        ('"bbox": [10', '"bbox": ["x"', "bbox"),
    ],
)
def test_a_truth_that_does_not_fit_is_named_with_its_cause(old, new, cause, out, tmp_path, command):
    truth = coco(tmp_path / "truth.json", TRUTH)
    truth.write_text(truth.read_text().replace(old, new))
    done = command("eval", out, truth)
    assert (done.returncode, done.stderr.count("\n"), cause in done.stderr) == (2, 1, True)
