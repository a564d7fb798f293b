"""What each edit does to a photo's objects, and which new results Apply takes."""

import numpy as np
import pytest

from cosal.core.instances import Instance
from cosal.core.maps import jaccard, resize
from cosal.review import editing, regions
from cosal.review.choosing import Sketch, improved

Y, X = np.mgrid[:256, :256]


def block(left, right, category="a", score=1.0):
    return Instance.of((left <= X) & (right > X) & (abs(Y - 128) < 50), category, score)


def spans(objects):
    return sorted((each.box.left, each.box.right, each.category) for each in objects)


@pytest.mark.parametrize(
    ("mode", "region", "expected"),
    [
        ("add", (190, 250), [(20, 100, "a"), (100, 200, "b"), (200, 250, "a")]),
        ("add", (10, 110), [(10, 100, "a"), (100, 200, "b")]),
        ("add", (160, 200), [(20, 100, "a"), (100, 160, "b"), (160, 200, "a")]),
        ("extend", (190, 250), [(20, 100, "a"), (100, 250, "b")]),
        ("remove", (60, 150), [(20, 60, "a"), (150, 200, "b")]),
        ("split", (150, 230), [(20, 100, "a"), (100, 150, "b"), (150, 200, "b")]),
        ("split", (220, 230), [(20, 100, "a"), (100, 200, "b")]),
        ("only", (0, 30), [(0, 30, "a")]),
    ],
)
def test_an_outline(mode, region, expected):
    assert spans(editing.with_outline([block(20, 100), block(100, 200, "b")], block(*region), mode)) == expected


def test_paint_goes_to_the_selected_object_and_leaves_no_pixel_in_two():
    objects = first, second = block(20, 100), block(100, 200, "b")
    assert spans(editing.painted(objects, block(90, 150), [first])) == [(20, 150, "a"), (150, 200, "b")]
    assert spans(editing.painted(objects, block(220, 230), [second])) == [(20, 100, "a"), (100, 230, "b")]
    assert len(editing.painted(objects, block(220, 230))) == 3


def test_removing_an_object_leaves_no_rim_and_spares_thin_things_elsewhere():
    pole, distance = (X == 230) & (Y > 20), np.hypot(Y - 128, X - 100)
    region = regions.of_logits(50 - distance, (256, 256))
    [left] = editing.with_outline([Instance.of((distance < 52) | pole)], region, "remove")
    assert np.array_equal(left.mask, pole)


def test_logits_are_enlarged_as_a_whole_map_would_be():
    logits = (60 - np.hypot(Y - 220, X - 30)).astype(np.float32)
    assert jaccard(regions.of_logits(logits, (900, 1200)).mask, resize(logits, (900, 1200)) > 0) > 0.998


def test_a_stroke_of_one_point_is_a_dot():
    dot = regions.of_stroke(np.array([[0.5, 0.5]]), 0.05, (100, 200))
    assert (dot.mask[50, 100], dot.area) == (True, pytest.approx(np.pi * 10**2, rel=0.1))


def one(left, score, width=50):
    return Sketch([block(left, left + width, score=score)], score)


NOTHING = Sketch([], 0.9)
AGREES, CONTRADICTS, IS_ABSENT = (one(0, 1), one(0, 0.9)), (one(100, 1), one(0, 0.9)), (NOTHING, one(0, 0.9))


@pytest.mark.parametrize(
    ("new", "check", "is_taken"),
    [
        (one(2, 0.85), AGREES, False),
        (one(0, 0.7, 60), (one(0, 1, 70), one(0, 0.9)), True),
        (one(0, 0.9, 40), (one(0, 1, 70), one(0, 0.9)), False),
        (one(100, 0.85), AGREES, True),
        (one(2, 0.75), CONTRADICTS, False),
        (one(100, 0.7), AGREES, False),
        (one(100, 0.7), CONTRADICTS, True),
        (one(100, 0.4), CONTRADICTS, False),
        (NOTHING, CONTRADICTS, False),
        (NOTHING, IS_ABSENT, True),
    ],
)
def test_apply_takes_the_better_bet(new, check, is_taken):
    assert improved({"a": one(0, 0.8)}, {"a": new}, [check]) == ["a"] * is_taken
