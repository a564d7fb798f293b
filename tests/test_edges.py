from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from skimage import data

from cosal.core.maps import jaccard, resize
from cosal.papers.edges import crf
from cosal.papers.edges.grabcut import grabcut
from cosal.papers.edges.lattice import Lattice


def exact_blur(points):
    kernel = np.exp(-cdist(points, points, "sqeuclidean") / 2)
    return lambda values: (kernel @ values.ravel()).reshape(values.shape)


def rough(truth):
    return cv2.GaussianBlur(np.roll(truth, (7, -9), (0, 1)).astype(np.float32), (0, 0), 14).clip(0, 1)


@pytest.mark.parametrize("dimensions", [2, 5])
def test_the_lattice_matches_the_brute_force_sum(dimensions):
    points = np.random.default_rng(0).random((2500, dimensions)) * 3
    values, ones = np.sin(points.sum(axis=1) / 1.5).astype(np.float32), np.ones(2500, np.float32)
    lattice, exact = Lattice(points), exact_blur(points)
    assert np.abs(lattice.blur(values) / lattice.blur(ones) - exact(values) / exact(ones)).mean() < 0.03


@pytest.mark.parametrize("iterations", [1, 3])
def test_the_crf_matches_the_brute_force_sum(iterations, monkeypatch):
    monkeypatch.setattr(crf, "REFERENCE_SIDE", 48)
    pixels = resize(data.coffee(), (32, 48))
    places = np.dstack(np.indices((32, 48))).reshape(-1, 2)
    saliency = np.exp(-np.square(places - (16, 22)).sum(axis=1) / 300).reshape(32, 48).astype(np.float32)
    kernels = [(5, exact_blur(np.hstack([places / 60, pixels.reshape(-1, 3) / 5]))), (3, exact_blur(places / 3))]
    expected = crf.mean_field(saliency, kernels, iterations)
    assert np.abs(expected - saliency).mean() > 0.1
    assert (
        np.abs(crf.dense_crf(pixels, saliency, replace(crf.KERNELS["dss"], iterations=iterations)) - expected).mean()
        < 0.01
    )


def test_the_edge_stages_pull_a_rough_map_to_the_outline(cups):
    pixels, truth = cups[0]
    before = jaccard(rough(truth) > 0.5, truth)
    assert jaccard(crf.dense_crf(pixels, rough(truth)) > 0.5, truth) > before + 0.03
    assert jaccard(grabcut(pixels, rough(truth)), truth) > before + 0.05


def test_grabcut_leaves_a_map_with_too_few_pixels_on_one_side(cups):
    saliency = np.zeros((360, 480), np.float32)
    assert not grabcut(cups[0][0], saliency).any()
    saliency[5, 5:8] = 1
    assert (grabcut(cups[0][0], saliency) == (saliency > 0)).all()


def test_the_crf_takes_a_map_that_rounding_pushed_past_one(cups):
    pixels, truth = cups[0]
    assert np.isfinite(crf.dense_crf(pixels, truth * np.float32(1 + 1e-6))).all()
