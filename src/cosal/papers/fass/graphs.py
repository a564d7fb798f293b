"""Build each view's sparse graph (Eq. 8-9) and the global one (Eq. 10), and propagate labels (Eq. 7)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import cg

from cosal.core.types import Array
from cosal.core.workers import Workers
from cosal.papers.regions.simplex import project_on_simplex

BLOCK = 256  # Rows of distances held at a time.
FAR = 1e6
LEAST_TRUST = 1e-6  # It gives a component without labels the mean of its first map.
FURTHEST_STRETCH = 4


@dataclass(frozen=True, eq=False)
class Shortlist:
    """It holds the nodes that each node may link to, and their squared distances. Both are nodes x places."""

    nodes: Array
    distances: Array

    def with_labels(self, labels: Array, weight: float) -> Shortlist:
        return Shortlist(self.nodes, self.distances + weight * np.square(labels[:, None] - labels[self.nodes]))

    def graph(self, weights: Array) -> sparse.csr_array:
        rows, places = np.nonzero(weights)
        return sparse.csr_array(
            (weights[rows, places], (rows, self.nodes[rows, places])), (len(weights),) * 2, np.float32
        )


def find_neighbours(
    views: Sequence[Array], weights: Array, count: int, owners: Array, workers: Workers
) -> tuple[list[Shortlist], Shortlist]:
    """Return each view's `count` nearest nodes; and those with the nearest overall, under the weighted distance.

    Nodes that have the same owner are never neighbours.
    """
    count = min(count, len(owners) - 1)
    lengths = [np.square(view).sum(axis=1) for view in views]

    def search(start: int) -> list[tuple[Array, Array]]:
        rows = slice(start, start + BLOCK)
        barred = np.float32(FAR) * (owners[rows, None] == owners)
        overall, nearest = np.zeros_like(barred), []
        for view, length, weight in zip(views, lengths, weights.tolist(), strict=True):
            distances = (-2 * view[rows]) @ view.T
            distances += length
            distances += length[rows, None]
            distances += barred
            nearest.append(_nearest(distances, count))
            distances *= weight
            overall += distances
        union = np.sort(np.hstack([nodes for nodes, _ in [*nearest, _nearest(overall, count)]]), axis=1)
        is_repeat = np.diff(union, axis=1, prepend=-1) == 0
        return [*nearest, (union, np.where(is_repeat, FAR, np.take_along_axis(overall, union, 1)))]

    blocks = workers.quietly(search, range(0, len(owners), BLOCK))
    *own, shared = (Shortlist(*map(np.vstack, zip(*column, strict=True))) for column in zip(*blocks, strict=True))
    return own, shared


def _nearest(distances: Array, count: int) -> tuple[Array, Array]:
    nodes = np.argpartition(distances, count - 1, axis=1)[:, :count].copy()
    return nodes, np.take_along_axis(distances, nodes, 1)


def natural_eta(shortlist: Shortlist, neighbours: int) -> Array:
    """Return, for each node, the eta under which Eq. 9 gives it exactly `neighbours` links (Nie et al. 2014)."""
    ranked = np.sort(shortlist.distances, axis=1).astype(np.float64)
    # A barred node is no measure of how far away a neighbour may be.
    ranked = np.minimum(ranked, 1e-3 + np.where(ranked < FAR / 2, ranked, 0).max(axis=1, keepdims=True))
    last = min(neighbours, ranked.shape[1] - 1)
    return np.maximum((ranked[:, last : last + 1] - ranked[:, :last]).sum(axis=1) / 2, 1e-7)


def view_graph(shortlist: Shortlist, neighbours: int, stretch: float = 1.0) -> sparse.csr_array:
    """Solve Eq. 9, with the sign that links the nearest nodes. `stretch` multiplies eta."""
    eta = stretch * natural_eta(shortlist, neighbours)
    return shortlist.graph(project_on_simplex(-shortlist.distances / (2 * eta[:, None])))


def global_graph(shortlist: Shortlist, mean_graph: sparse.csr_array, delta: float) -> sparse.csr_array:
    """Solve Eq. 10, row by row. The shortlist's distances hold its first two terms."""
    rows = np.repeat(np.arange(len(shortlist.nodes)), shortlist.nodes.shape[1])
    wanted = mean_graph[rows, shortlist.nodes.ravel()].reshape(shortlist.nodes.shape)
    return shortlist.graph(project_on_simplex(wanted - shortlist.distances.astype(np.float64) / (2 * delta)))


def towards_two_components(stretch: float, graph: sparse.csr_array) -> float:
    """Apply the rank constraint. A larger eta or delta gives fewer components, which the paper has backwards."""
    components = csgraph.connected_components(graph, directed=False, return_labels=False)
    return float(np.clip(stretch * 2.0 ** np.sign(components - 2), 1 / FURTHEST_STRETCH, FURTHEST_STRETCH))


def laplacian_of(graph: sparse.csr_array) -> sparse.csr_array:
    symmetric = (graph + graph.T) / 2
    return (sparse.diags_array(symmetric.sum(axis=1)) - symmetric).tocsr()


def propagate(graph: sparse.csr_array, known: Array, values: Array, trust: float = 0.0) -> Array:
    """Solve Eq. 7. `values` holds the labels where `known`, and elsewhere the first map, which pulls by `trust`."""
    trust = max(trust, LEAST_TRUST)
    rows = laplacian_of(graph.astype(np.float64))[~known]
    system = rows[:, ~known] + trust * sparse.eye_array(rows.shape[0])
    pull = trust * values[~known] - rows[:, known] @ values[known]
    # Factoring a graph of nearest neighbours would fill it in until it is dense.
    solved = values.astype(np.float64)
    solved[~known] = cg(
        system, pull, solved[~known], rtol=1e-7, maxiter=2000, M=sparse.diags_array(1 / system.diagonal())
    )[0]
    return solved.clip(0, 1)
