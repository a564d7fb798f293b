import numpy as np
import pytest
from composites import compose
from scipy.sparse import csgraph

from cosal.core.maps import jaccard, otsu_level
from cosal.core.method import Photo
from cosal.networks.placement import Placement
from cosal.papers.proposals.mb_plus import barrier_distance
from cosal.papers.proposals.milp import key_instance_labels
from cosal.papers.proposals.mst import spanning_tree, tree_barrier, tree_sum
from cosal.papers.proposals.priors import border_mask
from cosal.papers.proposals.rrwr import FIDELITY, regularized_walk
from cosal.papers.regions.partition import Regions
from cosal.papers.saef.encoding import SaefEncoder
from cosal.papers.saef.settings import SaefSettings


@pytest.fixture(scope="module")
def proposed():
    pixels, masks = compose("grass", [("cup", 0.45, 0.5, 0.55)], (240, 320))
    encoding = SaefEncoder(SaefSettings(), Placement())(Photo(pixels))
    return dict(zip(encoding.proposal_names, np.moveaxis(encoding.proposals, 2, 0), strict=True)), masks["cup"]


@pytest.mark.parametrize("name", SaefSettings().proposals)
def test_each_proposal_finds_a_cup_on_grass(name, proposed):
    saliency, truth = proposed[0][name], proposed[1]
    assert (saliency.min(), saliency.max()) == (0, 1)
    assert jaccard(saliency >= otsu_level(saliency), truth) > 0.7


def test_barrier_distances_count_the_wall_around_a_pit():
    channel = np.full((9, 9), 50, np.uint8)
    channel[2:7, 2:7], channel[3:6, 3:6] = 120, 30
    expected = np.select([channel == 120, channel == 30], [70, 90])
    border = border_mask(channel.shape, 1)
    assert (barrier_distance(channel, border) == expected).all()
    order, parents = spanning_tree(np.dstack([channel] * 3))
    assert (tree_barrier(channel.ravel().astype(np.int32), border.ravel(), order, parents) == expected.ravel()).all()


def test_the_tree_sum_weights_each_value_by_its_path():
    order, parents, likeness = np.arange(3), np.array([0, 0, 0]), np.array([1, 0.5, 0.2])
    assert tree_sum(np.array([1.0, 10, 100]), likeness, order, parents) == pytest.approx([26, 20.5, 101.2])


def test_the_random_walk_solves_its_linear_system():
    prior = np.random.default_rng(0).random((6, 7), np.float32)
    seeds = np.full(prior.shape, np.nan, np.float32)
    seeds[1, 1], seeds[4, 5] = 1, 0
    grid = Regions.from_labels(np.arange(42).reshape(6, 7)).graph()
    system, free = csgraph.laplacian(grid).toarray() + FIDELITY * np.eye(42), np.isnan(seeds).ravel()
    expected = np.linalg.solve(system[free][:, free], FIDELITY * prior.ravel()[free] - system[free, 8])
    walked = regularized_walk(np.zeros((6, 7, 3), np.float32), prior, seeds)
    assert walked.ravel()[free] == pytest.approx(expected, abs=0.02)
    assert (walked[1, 1], walked[4, 5]) == (1, 0)


def test_multiple_instance_learning_drops_the_background_inside_bags():
    is_object = np.arange(30) < 10
    features = is_object[:, None] + np.random.default_rng(0).normal(0, 0.05, (30, 4))
    bags = np.stack([np.arange(30) < 20, np.arange(30) % 2 == 0])
    labels = key_instance_labels(features, bags, np.arange(30) >= 20, features[:, 0])
    assert ((labels > 0) == is_object).all()
