import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage import data, measure

from cosal.core.maps import min_max, otsu_level, resize
from cosal.papers.regions.graphs import cut_tree, merge_tree
from cosal.papers.regions.objects import propose_objects
from cosal.papers.regions.partition import Regions
from cosal.papers.regions.pooling import max_pool, mean_pool
from cosal.papers.regions.simplex import project_on_simplex
from cosal.papers.regions.superpixels import coarse_segments, nest, parents, slic
from cosal.papers.regions.texture import leung_malik_filters

GRID = Regions.from_labels(np.kron(np.arange(100).reshape(10, 10), np.ones((4, 4), int)))


def test_regions_know_their_sizes_neighbours_and_borders():
    regions = Regions.from_labels(np.array([[5, 5, 9], [5, 5, 9], [2, 2, 2]]))
    assert regions.sizes.tolist() == [3, 4, 2]
    assert dict(zip(map(tuple, regions.pairs.tolist()), regions.contacts, strict=True)) == {
        (0, 1): 2,
        (0, 2): 1,
        (1, 2): 2,
    }
    assert regions.borders.sum(axis=0).tolist() == [5, 4, 3]
    assert regions.mean(np.arange(9.0).reshape(3, 3)) == pytest.approx([7, 2, 3.5])


def test_200_connected_superpixels_nest_in_the_segments():
    pixels = resize(data.astronaut(), (320, 320))
    segments = coarse_segments(pixels)
    superpixels = nest(pixels, segments, slic(pixels, 200), 200)
    assert segments.count <= 100
    assert segments.sizes.min() >= 200
    assert superpixels.count == measure.label(superpixels.labels + 1).max() == 200
    assert (parents(superpixels, segments)[superpixels.labels] == segments.labels).all()


def test_pooling_equals_enlarging_the_features_first():
    random = np.random.default_rng(0)
    regions, features = Regions.from_labels(random.integers(0, 9, (12, 16))), random.random((3, 4, 5))
    enlarged = features.repeat(4, axis=0).repeat(4, axis=1)
    members = [enlarged[regions.labels == label] for label in range(9)]
    assert max_pool(regions, features) == pytest.approx(np.array([each.max(axis=0) for each in members]))
    assert mean_pool(regions, features) == pytest.approx(np.array([each.mean(axis=0) for each in members]))


def test_the_best_object_proposal_is_the_block_that_stands_out():
    block = np.zeros((10, 10), bool)
    block[3:7, 2:6] = True
    views = [block.reshape(-1, 1) + np.random.default_rng(seed).normal(0, 0.02, (100, 3)) for seed in range(3)]
    objects = propose_objects(GRID, views, 350)
    assert len(objects.members) == len(np.unique(objects.members, axis=0)) == 350
    assert (objects.members[0] == block.ravel()).all()
    assert objects.objectness[0] == 1
    clusters = cut_tree(merge_tree(GRID, views[0]), 2)
    assert ((clusters == clusters[33]) == block.ravel()).all()


def test_texture_filters_ignore_brightness():
    filters = leung_malik_filters()
    assert filters.shape == (15, 19, 19)
    assert filters.sum(axis=(1, 2)) == pytest.approx(0, abs=1e-6)


@given(arrays(float, (3, 6), elements=st.floats(-5, 5)))
def test_the_projection_is_the_nearest_point_of_the_simplex(rows):
    projected = project_on_simplex(rows)
    assert projected.min() >= 0
    assert projected.sum(axis=1) == pytest.approx(1)
    # No corner of the simplex lies in a direction that would bring the point closer.
    away = rows - projected
    assert (away.max(axis=1) <= (away * projected).sum(axis=1) + 1e-9).all()


@given(arrays(np.float32, 12, elements=st.integers(-1000, 1000)))
def test_otsu_splits_whatever_is_not_constant(values):
    above = values >= otsu_level(values)
    assert not above.all()
    assert above.any() == (np.ptp(values) > 0) == (min_max(values).max() == 1)
