import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from metric_cases import cases

from cosal.metrics import score_image, summarize
from cosal.metrics.measures import average_precision, localize

# S, max F, adaptive F, max E and MAE, as PySODMetrics 1.6.2 gives them.
REFERENCE = {
    "blob": (0.65364, 0.72273, 0.71605, 0.92324, 0.26854),
    "faint": (0.65808, 0.72273, 0.71761, 0.9221, 0.26279),
    "inverted": (0.09711, 0.18089, 0.0, 0.75487, 0.73146),
    "binary": (0.85331, 0.86603, 0.86603, 0.95309, 0.045),
    "two objects": (0.57404, 0.67454, 0.66946, 0.88045, 0.29454),
    "black map": (0.4274, 0.18089, 0.18089, 0.25005, 0.14521),
    "grey map": (0.43544, 0.18089, 0.0, 0.25005, 0.39565),
    "empty truth": (0.68497, 0.0, 0.0, 1.0, 0.31503),
    "full truth": (0.31503, 1.0, 0.34878, 1.00021, 0.68497),
}


def score(saliency, truth, mask=None):
    return summarize([score_image(saliency, truth, mask)])


def rectangle(top, bottom, left, right):
    mask = np.zeros((40, 40), bool)
    mask[top:bottom, left:right] = True
    return mask


@pytest.mark.parametrize("name", REFERENCE)
def test_agrees_with_pysodmetrics(name):
    scores = score(*cases()[name])
    ours = scores.s_measure, scores.max_f, scores.adaptive_f, scores.max_e, scores.mae
    assert ours == pytest.approx(REFERENCE[name], abs=3e-4)


@pytest.mark.parametrize("truth", [rectangle(5, 20, 8, 30), rectangle(0, 40, 39, 40), rectangle(39, 40, 39, 40)])
def test_a_perfect_map_scores_one(truth):
    scores = score(truth * np.uint8(255), truth).as_dict()
    assert scores.pop("mae") == 0
    assert scores == pytest.approx(dict.fromkeys(scores, 1))


def test_overlap_measures_by_hand():
    scores = score(rectangle(0, 10, 0, 20) * np.uint8(128), rectangle(0, 10, 5, 30))
    precision, recall = 150 / 200, 150 / 250
    assert scores.jaccard == 150 / 300
    assert scores.pixel_accuracy == 1 - 150 / 1600
    assert scores.paper_f == pytest.approx(1.3 * precision * recall / (0.3 * precision + recall))
    assert scores.corloc == 0  # Exactly one half is not enough.


def test_paper_f_threshold_stays_within_the_map():
    large = rectangle(0, 36, 0, 40)
    assert score(large * np.uint8(255), large).paper_f == pytest.approx(1)


def test_average_precision_extends_flat_to_zero_recall():
    assert average_precision(np.array([0.8, 0.4]), np.array([0.5, 1])) == pytest.approx(0.5 * 0.8 + 0.5 * 0.6)


def test_the_paper_box_holds_the_largest_part():
    saliency = (rectangle(2, 6, 2, 6) | rectangle(10, 30, 15, 25)) * np.uint8(200)
    assert localize(saliency) == (15, 10, 25, 30)
    assert localize(0 * saliency) is None


def test_a_given_mask_replaces_the_cut_map():
    truth = rectangle(10, 30, 10, 30)
    assert score(truth * np.uint8(100), truth).jaccard == 0
    assert score(truth * np.uint8(100), truth, truth[::2, ::2]).jaccard > 0.95


@given(st.tuples(st.integers(1, 9), st.integers(1, 9)).flatmap(lambda s: st.tuples(arrays("u1", s), arrays("?", s))))
def test_every_score_is_between_zero_and_one(pair):
    with np.errstate(all="raise", under="ignore"):
        scores = score(*pair).as_dict()
    assert all(-1e-12 <= value <= 1 + 1e-12 for value in scores.values()), scores
