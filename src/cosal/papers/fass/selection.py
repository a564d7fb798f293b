"""Learn which features of a view count (Eq. 5), and how much each view does (Eq. 6)."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, sparse

from cosal.core.types import Array

REWEIGHTINGS = 2
VOTERS, MOST_JUDGED = 5, 2000
SHARPNESS = 8.0


def unit_columns(features: Array) -> Array:
    """Centre the columns, drop the constant ones, and give the rest unit length."""
    centred = features - features.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    varying = lengths > 1e-5 * np.sqrt(len(features))
    return centred[:, varying] / lengths[varying] if varying.any() else np.zeros((len(features), 1), np.float32)


def unit_variance(features: Array) -> Array:
    """Distances in every view get one scale. Only then do the paper's alpha = delta = 1 mean anything."""
    centred = features - features.mean(axis=0)
    return (centred / max(float(np.sqrt(centred.var(axis=0).sum())), 1e-9)).astype(np.float32)


def select_features(columns: Array, laplacian: sparse.csr_array, penalty: float) -> Array:
    """Solve Eq. 5 for beta, with beta' beta = I, without which its minimum is 0. `penalty` is gamma / w.

    The reweighting starts from a choice of columns. From an even start it would find the nearly constant
    directions, which are smooth on any graph and say nothing.
    """
    roughness = 2 * (columns.T @ (laplacian @ columns)).astype(np.float64)
    kept = max(1, round(2 * len(roughness) / 3))
    costs = np.full(len(roughness), 5e3)
    costs[np.argsort(roughness.diagonal(), kind="stable")[:kept]] = 0.5
    for _ in range(REWEIGHTINGS):
        beta = linalg.eigh(roughness + penalty * np.diag(costs), driver="evd")[1][:, :kept]
        costs = 1 / (2 * np.sqrt(np.square(beta).sum(axis=1) + 1e-8))
    return beta.astype(np.float32)


def weights_by_smoothness(views: Sequence[Array], laplacian: sparse.csr_array) -> Array:
    """Return Eq. 6, scaled to sum to 1. A view that is constant is smooth for nothing, and gets no weight."""
    roughness = np.array([2 * np.sum(view * (laplacian @ view), dtype=np.float64) for view in views])
    weights = np.array([view.any() for view in views]) / (2 * np.sqrt(roughness.clip(0) + 1e-8)) + 1e-12
    return weights / weights.sum()


def weights_by_labels(views: Sequence[Array], labels: Array, owners: Array) -> Array:
    """Weigh a view by how well its nearest nodes in the other labelled photos predict a label. This is ours.

    All arrays hold labelled nodes only. With one labelled photo, the other nodes of that photo vote.
    """
    rows = np.random.default_rng(0).permutation(len(labels))[:MOST_JUDGED]
    labels, owners = labels[rows], owners[rows]
    barred = owners[:, None] == owners if len(set(owners)) > 1 else np.eye(len(rows), dtype=bool)
    voters = min(VOTERS, len(rows) - 1)
    errors = []
    for view in views:
        points = view[rows]
        distances = np.where(barred, np.inf, np.square(points).sum(axis=1) - 2 * points @ points.T)
        votes = labels[np.argpartition(distances, voters - 1, axis=1)[:, :voters]].mean(axis=1)
        errors.append(np.mean([np.square(votes - side)[labels == side].mean() for side in np.unique(labels)]))
    weights = (np.array(errors) + 0.02) ** -SHARPNESS
    return weights / weights.sum()
