"""Choose each superpixel's weights for the proposals, and fuse them."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from cosal.core.maps import min_max
from cosal.core.types import Array, Map
from cosal.papers.regions.partition import Regions
from cosal.papers.regions.simplex import project_on_simplex

MOST_STEPS = 2000
GAP_PER_SUPERPIXEL = 1e-7


def smoothness_laplacian(superpixels: Regions, features: Array) -> sparse.csr_array:
    """Return the L of Eq. 11. Distances are divided by their mean, or every affinity would be exactly 0."""
    first, second = superpixels.pairs.T
    distances = np.square(features[first] - features[second]).sum(axis=1)
    affinities = np.exp(-distances / max(float(distances.mean()), 1e-12))
    return sparse.csr_array(csgraph.laplacian(superpixels.graph(affinities)))


def solve_weights(costs: Array, laplacian: sparse.csr_array, lambda2: float, lambda3: float) -> Array:
    """Solve Eq. 1 for one photo, by accelerated projected gradients. `costs` is U + lambda1 V, by superpixel."""
    lipschitz = 2 * lambda3 + 4 * lambda2 * laplacian.diagonal().max()
    if lipschitz == 0:
        return np.eye(costs.shape[1])[costs.argmin(axis=1)]

    def gradient(weights: Array) -> Array:
        return costs + 2 * lambda2 * (laplacian @ weights) + 2 * lambda3 * weights

    convexity = np.sqrt(2 * lambda3 / lipschitz)
    weights = ahead = np.full(costs.shape, 1 / costs.shape[1])
    for step in range(MOST_STEPS):
        previous, weights = weights, project_on_simplex(ahead - gradient(ahead) / lipschitz)
        slope = gradient(weights)
        # The duality gap bounds the distance to the optimal value.
        if (slope * weights).sum() - slope.min(axis=1).sum() < GAP_PER_SUPERPIXEL * len(costs):
            break
        momentum = min((1 - convexity) / (1 + convexity), step / (step + 3))
        ahead = weights + momentum * (weights - previous)
    return weights


def fuse(superpixels: Regions, weights: Array, proposals: Array) -> Map:
    """Return the proposals' pixels (height x width x proposals), mixed by their superpixel's weights."""
    return min_max(np.einsum("ijm,ijm->ij", weights.astype(np.float32)[superpixels.labels], proposals))
