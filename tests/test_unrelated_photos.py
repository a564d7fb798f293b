"""Groups that share no object come back empty, and groups that share one do not."""

import numpy as np
import pytest
from composites import compose
from skimage import data

import cosal
from cosal.consensus.class_model import LITTLE_SHARED_BELOW
from cosal.core.errors import UsageError
from cosal.core.maps import jaccard

SUBJECTS = {"cup": "grass", "cat": "wall", "astronaut": "gravel", "coin": "dusk", "rocket": "moon"}


@pytest.fixture(scope="module")
def scenes():
    return [compose(place, [(subject, 0.5, 0.5, 0.6)]) for subject, place in SUBJECTS.items()]


@pytest.fixture(scope="module")
def unrelated(scenes):
    return [*(pixels for pixels, _ in scenes), data.stereo_motorcycle()[0], data.retina()[::3, ::3]]


def test_they_come_back_empty_and_say_what_to_do(fast, unrelated):
    for result in fast.detect(unrelated):
        assert not result.present
        assert all(words in result.note for words in ("share no object", "label", "--assume-present"))


def test_assuming_presence_marks_each_without_confidence(unrelated):
    for result in cosal.detect(unrelated, assume_present=True):
        assert (result.present, result.confidence < 0.3, "may share no object" in result.note) == (True, True, True)


def test_they_give_no_model(fast, unrelated):
    with pytest.raises(UsageError, match="share no object"):
        fast.fit(unrelated)


def test_a_label_overrules_the_verdict(fast, scenes, unrelated):
    pixels, masks = compose("stars", [("cup", 0.4, 0.5, 0.5)])
    *_, result = fast.detect([*unrelated, pixels], {0: scenes[0][1]["cup"]})
    assert (jaccard(result.mask, masks["cup"]) > 0.9, result.note) == (True, None)


def test_an_empty_label_does_not(fast, unrelated):
    assert not any(result.present for result in fast.detect(unrelated, {0: np.zeros((360, 480))}))


def test_a_burst_among_them_is_the_group(fast, unrelated):
    burst = [compose("grass", [("cup", 0.5 + shift, 0.5, 0.6)])[0] for shift in (0.01, 0.02)]
    assert [result.present for result in fast.detect([*burst, *unrelated])] == [True] * 3 + [False] * 6


@pytest.mark.parametrize(("members", "negatives"), [(2, 0), (2, 1), (6, 3)])
def test_a_true_group_keeps_its_masks_and_gets_no_note(fast, cups, unrelated, members, negatives):
    results = fast.detect([pixels for pixels, _ in cups[:members]] + unrelated[3 : 3 + negatives])
    for result, (_, truth) in zip(results, cups[:members], strict=False):
        assert (jaccard(result.mask, truth) > 0.9, result.note) == (True, None)


@pytest.mark.parametrize("settings", [{}, {"quality": "best"}, {"rounds": 1}], ids=["fast", "best", "one round"])
def test_six_classes_of_pascal_share_nothing(shared_data, settings):
    photos = [min(folder.iterdir()) for folder in sorted((shared_data / "pascal" / "images").iterdir())[:6]]
    assert [result.present for result in cosal.detect(photos, **settings)] == [False] * 6


@pytest.mark.parametrize("group", ["bench", "scissors", "tie"])
def test_the_least_alike_groups_of_clutter_keep_a_margin(fast, shared_data, group):
    assert fast.fit(shared_data / "clutter" / "images" / group).fitted.model.shared > LITTLE_SHARED_BELOW
