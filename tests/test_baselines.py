import numpy as np
import pytest
from composites import compose

import cosal
from cosal.core.maps import jaccard
from cosal.papers.baselines.cbcs import SIDE, cluster_saliency
from cosal.papers.baselines.fusion import sparse_residual


@pytest.mark.parametrize(
    ("method", "least"), [("mean", 0.85), ("sacs", 0.85), ("cbcs", 0.4), ("ddt", 0.25), ("dff", 0.25)]
)
def test_each_finds_a_lone_object(method, least):
    scenes = [compose(place, [("cup", x, 0.5, 0.6)]) for place, x in (("grass", 0.4), ("wall", 0.5), ("moon", 0.6))]
    results = cosal.detect([pixels for pixels, _ in scenes], method)
    assert np.mean([jaccard(each.mask, masks["cup"]) for each, (_, masks) in zip(results, scenes, strict=True)]) > least
    assert all(masks["cup"][each.mask].mean() > 0.75 for each, (_, masks) in zip(results, scenes, strict=True))


def test_robust_pca_finds_sparse_errors_in_a_low_rank_matrix():
    random = np.random.default_rng(0)
    errors = 5.0 * (random.random((60, 400)) < 0.02)
    assert sparse_residual(random.random((60, 2)) @ random.random((2, 400)) + errors, 0.05) == pytest.approx(
        errors, abs=0.01
    )


def test_cbcs_prefers_the_colour_that_every_photo_has():
    photos = np.zeros((4, SIDE, SIDE, 3), np.float32)
    photos[:, 80:120, 50:90], photos[0, 80:120, 110:150] = (0, 60, 0), (0, 0, 60)
    first = cluster_saliency(list(photos.reshape(4, -1, 3)), 3)[0]
    assert first[100, 70] > 2 * first[100, 130]
