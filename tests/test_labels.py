"""What labels do to a group, with the real models."""

import json

import numpy as np
import pytest
from composites import compose
from PIL import Image

import cosal
from cosal.core.maps import jaccard
from cosal.formats.masks import read_mask


@pytest.fixture(scope="module")
def fass():
    return cosal.Detector("fass")


@pytest.mark.parametrize("method", ["fast", "fass"])
@pytest.mark.parametrize("subject", ["astronaut", "cat"])
def test_one_mask_says_which_of_two_common_things_is_meant(method, subject, riders, request):
    photos, truths = [pixels for pixels, _ in riders[:4]], [masks[subject] for _, masks in riders[:4]]
    first, *rest = request.getfixturevalue(method).detect(photos, labels={0: truths[0]})
    assert (first.labelled, first.confidence, np.array_equal(first.mask, truths[0])) == (True, 1, True)
    assert not any(result.labelled for result in rest)
    assert min(jaccard(result.mask, truth) for result, truth in zip(rest, truths[1:], strict=True)) > 0.8


def test_a_black_label_says_not_this(fast, riders):
    cat = compose("gravel", [("cat", 0.5, 0.5, 0.6)])[0]
    empty, *rest = fast.detect([cat, *(pixels for pixels, _ in riders[:4])], labels={0: np.zeros((360, 480))})
    assert (empty.present, empty.labelled) == (False, True)
    for result, (_, masks) in zip(rest, riders, strict=False):
        assert jaccard(result.mask, masks["astronaut"]) > 0.85


@pytest.mark.parametrize("method", ["fast", "fass"])
def test_groups_that_labels_fill_or_barely_touch(method, cups, request):
    detector, (photos, truths) = request.getfixturevalue(method), zip(*cups[:2], strict=True)
    dot, whole = np.zeros_like(truths[0]), np.ones_like(truths[0])
    dot[200, 300] = True
    assert [each.mask.sum() for each in detector.detect(photos, {0: truths[0], 1: dot})] == [truths[0].sum(), 1]
    assert detector.detect(photos[:1], {0: dot})[0].box == (300, 200, 301, 201)
    for label in (dot, whole):
        assert np.isfinite(detector.detect(photos, {0: label})[1].confidence)


def test_order_changes_nothing_with_labels(fast, riders):
    photos, label = [pixels for pixels, _ in riders[:3]], riders[0][1]["cat"]
    forward, backward = fast.detect(photos, {0: label}), fast.detect(photos[::-1], {-1: label})
    assert np.array_equal(forward[1].map, backward[1].map)


def test_fass_reports_its_view_weights_and_starts_from_the_users_maps(command, riders, tmp_path, save):
    for index, (pixels, masks) in enumerate(riders[:3]):
        save(pixels, tmp_path / "in" / f"{index}.jpg")
        save(masks["cat"] | masks["astronaut"], tmp_path / "maps" / f"{index}.png")
    label = save(riders[0][1]["cat"], tmp_path / "labels" / "0.png")
    before = label.read_bytes(), label.stat().st_mtime_ns
    options = ["--labels", label.parent, "--proposals", tmp_path / "maps", "--set", "views=lab,lbp,dinov2"]
    assert command("run", tmp_path / "in", "-o", tmp_path / "out", "--method", "fass", *options).returncode == 0
    for image in json.loads((tmp_path / "out" / "results.json").read_text())["images"]:
        weights = image["details"]["view_weights"]
        assert (list(weights), round(sum(weights.values()), 2)) == (["lab", "lbp", "dinov2"], 1)
    assert jaccard(read_mask(tmp_path / "out" / "masks" / "2.png"), riders[2][1]["cat"]) > 0.85
    assert (label.read_bytes(), label.stat().st_mtime_ns) == before


def test_the_printed_rules_run(cups):
    printed = {
        "recruit": False,
        "view_weights": "smoothness",
        "links": "all",
        "trust": 0,
        "painting": "flat",
        "crf": True,
    }
    results = cosal.detect(
        [pixels for pixels, _ in cups[2:5]], "fass", labels={0: cups[2][1]}, views="rgb,lab,deep", **printed
    )
    assert jaccard(results[2].mask, cups[4][1]) > 0.7


def test_labels_inside_the_input_are_not_photos(fast, cups, tmp_path, save):
    for index in range(2):
        save(cups[index][0], tmp_path / f"{index}.png")
    save(Image.fromarray(cups[0][1]).resize((240, 180)), tmp_path / "drawn" / "0.PNG")
    first, second = fast.detect(tmp_path, labels=tmp_path / "drawn")
    assert (first.labelled, second.labelled, jaccard(first.mask, cups[0][1]) > 0.98) == (True, False, True)


def test_many_empty_labels_leave_room_for_the_object(cups):
    strays = [compose(place, [("astronaut", 0.5, 0.5, 0.7)])[0] for place in ("grass", "wall", "moon", "dusk")]
    results = cosal.detect(
        strays + [pixels for pixels, _ in cups], labels=dict.fromkeys(range(4), np.zeros((3, 4))), references=4
    )
    assert min(jaccard(result.mask, truth) for result, (_, truth) in zip(results[4:], cups, strict=True)) > 0.9
