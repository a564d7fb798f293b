import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse
from scipy.sparse import csgraph

from cosal.core.workers import Workers
from cosal.papers.fass import graphs, selection
from cosal.papers.fass.settings import FassSettings
from cosal.papers.fass.solver import Nodes, solve
from cosal.papers.regions.texture import local_binary_patterns

SIDES = np.arange(120) % 2


def two_clusters(columns, seed=0):
    return (4.0 * SIDES[:, None] + np.random.default_rng(seed).normal(size=(120, columns))).astype(np.float32)


def noise(columns):
    return np.random.default_rng(9).normal(size=(120, columns)).astype(np.float32)


def shortlists(*views, count=10, weights=None, owners=None):
    weights = np.full(len(views), 1 / len(views)) if weights is None else np.array(weights)
    return graphs.find_neighbours(
        views, weights, count, np.arange(len(views[0])) if owners is None else owners, Workers(count=1)
    )


def chain(*weights):
    return sparse.csr_array(np.diag(weights, 1) + np.diag(weights, -1))


def test_equation_9_links_the_nearest_nodes_by_the_closed_form():
    [own], _ = shortlists(np.array([[0.0], [1], [2], [4], [9]], np.float32), count=4)
    # Squared distances of 1, 4 and 16 give (16 - d) / (15 + 12).
    assert graphs.view_graph(own, neighbours=2).toarray()[0] == pytest.approx([0, 15 / 27, 12 / 27, 0, 0], abs=1e-5)


def test_equation_8_drops_a_neighbour_with_another_label():
    [own], _ = shortlists(np.array([[0.0], [1], [-1], [2], [9]], np.float32), count=4)
    row = graphs.view_graph(own.with_labels(np.array([1.0, 1, 0, 1, 1]), 50), neighbours=2).toarray()[0]
    assert (row > 0).tolist() == [False, True, False, True, False]


def test_equation_10_is_the_minimum_of_each_row():
    views, weights, labels, delta = [noise(3)[:8] / 4, two_clusters(2)[:8] / 8], [0.3, 0.7], SIDES[:8] * 0.4, 1.5
    own, overall = shortlists(*views, count=7, weights=weights)
    mean = sum(mu * graphs.view_graph(each, 3) for mu, each in zip(weights, own, strict=True))
    found = graphs.global_graph(overall.with_labels(labels, 1.0), mean, delta).toarray()[0]
    costs = (
        sum(w * np.square(v - v[0]).sum(axis=1) for w, v in zip(weights, views, strict=True))
        + (labels - labels[0]) ** 2
    )
    best = optimize.minimize(
        lambda row: costs @ row + delta * np.square(row - mean.toarray()[0]).sum(),
        np.full(8, 1 / 8),
        bounds=[(0, 0)] + [(0, 1)] * 7,
        constraints={"type": "eq", "fun": lambda row: row.sum() - 1},
        tol=1e-12,
    )
    assert found == pytest.approx(best.x, abs=1e-4)


def test_equation_7_is_the_harmonic_function():
    known, values = np.array([True, False, False, True]), np.array([0, 0.5, 0.5, 1])
    assert graphs.propagate(chain(1.0, 2, 2), known, values) == pytest.approx([0, 0.5, 0.75, 1], abs=1e-4)


def test_a_component_without_labels_takes_the_mean_of_its_first_map():
    solved = graphs.propagate(chain(1.0, 0, 1), np.array([True, False, False, False]), np.array([1, 0, 0.2, 0.6]))
    assert solved == pytest.approx([1, 1, 0.4, 0.4], abs=1e-3)


def test_equation_6_weighs_by_the_inverse_root_of_roughness():
    laplacian, ramp = graphs.laplacian_of(chain(1.0, 1)), np.array([[0.0], [1], [2]])
    assert selection.weights_by_smoothness([ramp, 3 * ramp, 0 * ramp], laplacian) == pytest.approx(
        [0.75, 0.25, 0], abs=1e-6
    )


def test_equation_5_takes_the_row_of_a_noise_column():
    columns = selection.unit_columns(np.hstack([noise(1), two_clusters(2)]))
    graph = graphs.view_graph(shortlists(columns)[1], 5)
    beta = selection.select_features(columns, graphs.laplacian_of(graph), penalty=1.0)
    assert beta.T @ beta == pytest.approx(np.eye(2), abs=1e-5)
    assert np.linalg.norm(beta, axis=1) == pytest.approx([0, 1, 1], abs=1e-3)


@pytest.mark.parametrize(("graph", "change"), [(chain(1.0, 1, 1), 0.5), (chain(1.0, 0, 1), 1), (chain(0.0, 0, 1), 2)])
def test_the_schedule_steers_towards_two_components(graph, change):
    assert graphs.towards_two_components(1.0, graph) == change


def test_a_larger_delta_gives_fewer_components():
    [own], overall = shortlists(selection.unit_variance(two_clusters(3)))
    tight, loose = (graphs.global_graph(overall, graphs.view_graph(own, 5), delta) for delta in (1e-4, 1))
    assert csgraph.connected_components(tight)[0] > csgraph.connected_components(loose)[0]


@given(st.integers(0, 99), st.integers(2, 40), st.integers(1, 12))
def test_graphs_are_sparse_with_rows_that_sum_to_one_and_no_link_within_a_photo(seed, count, neighbours):
    random = np.random.default_rng(seed)
    owners = np.r_[0, 1, random.integers(3, size=count - 2)]
    views = [random.integers(3, size=(count, width)).astype(np.float32) for width in (1, 4)]  # With many ties.
    own, overall = shortlists(*views, count=2 * neighbours, owners=owners)
    first = graphs.view_graph(own[0], neighbours)
    for graph in (first, graphs.global_graph(overall, first, 1.0)):
        assert sparse.issparse(graph)
        assert graph.sum(axis=1) == pytest.approx(np.ones(count), abs=1e-3)
        assert not graph.toarray()[owners[:, None] == owners].any()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"view_weights": "smoothness", "links": "all", "trust": 0},
        {"multi_view": False},
        {"multi_view": False, "graph_learning": False},
    ],
)
def test_algorithm_1_spreads_labels_and_a_noise_view_loses_weight(settings):
    owners = np.arange(120) // 20
    nodes = Nodes(
        [two_clusters(6), two_clusters(6, 1), noise(6)],
        owners,
        owners < 2,
        np.where(owners < 2, SIDES, 0.5),
        np.full(120, 0.5),
    )
    saliency, weights = solve(nodes, FassSettings(**settings), Workers(count=1))
    assert ((saliency > 0.5) == SIDES).all()
    assert weights.sum() == pytest.approx(1)
    assert len(weights) == 1 if "multi_view" in settings else weights[2] < 0.7 * weights[:2].min()


def test_binary_patterns_count_lighter_neighbours():
    dot = np.zeros((5, 5, 3), np.uint8)
    dot[2, 2] = 200
    assert (local_binary_patterns(dot)[2, 2], local_binary_patterns(200 - dot)[2, 2]) == (0, 255)
