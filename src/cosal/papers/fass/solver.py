"""Run FASS's Algorithm 1."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cosal.core.types import Array
from cosal.core.workers import Workers
from cosal.papers.fass import graphs, selection
from cosal.papers.fass.settings import FassSettings

CONVERGED = 1e-3
TRUSTS = (0.003, 0.03, 0.1, 0.3)


@dataclass(frozen=True, eq=False)
class Nodes:
    """These are a group's candidate superpixels. Each array has one row a node."""

    views: Sequence[Array]
    owners: Array
    """This is the photo that it is in."""
    known: Array
    values: Array
    """This is its label where that is known, and elsewhere its `first` value."""
    first: Array
    """This is the first map's mean."""


def solve(nodes: Nodes, settings: FassSettings, workers: Workers) -> tuple[Array, Array]:
    """Return each node's co-saliency, and each view's weight."""
    known, neighbours = nodes.known, settings.neighbours
    views = [selection.unit_variance(view) for view in nodes.views]
    if not settings.multi_view:
        views = [selection.unit_variance(np.hstack(views))]
    columns = [selection.unit_columns(view) for view in views]
    weights = np.full(len(views), 1 / len(views))
    owners = nodes.owners if settings.links == "across" else np.arange(len(known))

    def propagate(graph: sparse.csr_array) -> Array:
        return graphs.propagate(graph, known, nodes.values, trust)

    def learn_view_graph(index: int) -> sparse.csr_array:
        """Solve Eq. 8: a pass without its label term gives the Q for a pass with it."""
        shortlist, stretch = shortlists[index], stretches[index]
        labels = propagate(graphs.view_graph(shortlist, neighbours, stretch))
        label_weight = float(graphs.natural_eta(shortlist, neighbours).mean())
        return graphs.view_graph(shortlist.with_labels(labels, label_weight), neighbours, stretch)

    def project(index: int) -> Array:
        beta = selection.select_features(columns[index], laplacian, settings.gamma / weights[index])
        return selection.unit_variance(columns[index] @ beta)

    graph = graphs.view_graph(graphs.find_neighbours(views, weights, 2 * neighbours, owners, workers)[1], neighbours)
    trust = settings.trust or 0.0
    stretches, stretch, saliency = [1.0] * len(views), 1.0, nodes.values
    for step in range(settings.rounds):
        workers.progress("propagating", step, settings.rounds)
        earlier_weights, earlier_saliency, laplacian = weights, saliency, graphs.laplacian_of(graph)
        if settings.multi_view and settings.feature_selection:
            views = workers.quietly(project, range(len(views)))
        if settings.view_weights == "labels":
            weights = selection.weights_by_labels([v[known] for v in views], nodes.values[known], nodes.owners[known])
        else:
            weights = selection.weights_by_smoothness(views, laplacian)
        shortlists, overall = graphs.find_neighbours(views, weights, 2 * neighbours, owners, workers)
        if not settings.graph_learning:
            graph = graphs.view_graph(overall, neighbours)
        if step == 0 and settings.trust is None:
            trust = choose_trust(graphs.view_graph(overall, neighbours), nodes)
        saliency = propagate(graph)
        if not settings.graph_learning or (step and np.abs(saliency - earlier_saliency).max() < CONVERGED):
            break
        view_graphs = workers.quietly(learn_view_graph, range(len(views)))
        stretches = list(map(graphs.towards_two_components, stretches, view_graphs, strict=True))
        mean_graph = sum(mu * each for mu, each in zip(earlier_weights.tolist(), view_graphs, strict=True))
        graph = graphs.global_graph(overall.with_labels(saliency, settings.alpha), mean_graph, stretch * settings.delta)
        stretch = graphs.towards_two_components(stretch, graph)
    return propagate(graph), weights


def choose_trust(graph: sparse.csr_array, nodes: Nodes) -> float:
    """Return the pull under which a third of the labelled photos is best predicted. One label is just obeyed."""
    photos = np.unique(nodes.owners[nodes.known])
    folds = [np.isin(nodes.owners, photos[start::3]) for start in range(min(3, len(photos)))]

    def error(trust: float, held: Array) -> float:
        solved = graphs.propagate(graph, nodes.known & ~held, np.where(held, nodes.first, nodes.values), trust)
        return float(np.square(solved - nodes.values)[held].sum())

    return min(TRUSTS, key=lambda trust: sum(error(trust, held) for held in folds)) if len(photos) > 1 else TRUSTS[0]
