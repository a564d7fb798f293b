"""Implement regularized random walks ranking (Li et al., CVPR 2015)."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.spatial.distance import cdist

from cosal.core.maps import min_max
from cosal.core.types import Array, Map, Pixels
from cosal.papers.regions.graphs import colour_affinity
from cosal.papers.regions.partition import Regions, grid_neighbours
from cosal.papers.regions.superpixels import to_lab

ALPHA = 0.99
FIDELITY = (1 - ALPHA) / ALPHA


def rrwr(pixels: Pixels, superpixels: Regions) -> Map:
    """Rank superpixels against three sides of the photo, then spread the ranks over pixels by a random walk."""
    lab = to_lab(pixels)
    weights = colour_affinity(superpixels, lab)
    ranking = np.linalg.inv(np.diag(weights.sum(axis=1)) - ALPHA * weights)
    np.fill_diagonal(ranking, 0)
    unlike_sides = np.prod([1 - min_max(ranking @ side) for side in background_sides(pixels, superpixels)], axis=0)
    ranks = min_max(ranking @ (unlike_sides > unlike_sides.mean()))

    rows, columns = np.rint(superpixels.centres()).astype(int).T
    seeds = np.full(superpixels.labels.shape, np.nan, np.float32)
    centred = superpixels.labels[rows, columns] == np.arange(superpixels.count)
    for value, chosen in ((1, ranks > (ranks.mean() + ranks.max()) / 2), (0, ranks < ranks.mean())):
        seeds[rows[chosen & centred], columns[chosen & centred]] = value
    return min_max(regularized_walk(lab, ranks[superpixels.labels], seeds))


def background_sides(pixels: Pixels, superpixels: Regions) -> Array:
    """Return 3 x superpixels: the sides but for the one least like the others, which the object may touch."""
    sides = superpixels.borders > 0
    histograms = sides @ np.hstack([superpixels.histogram(pixels[..., channel], 256) for channel in range(3)])
    histograms = histograms / (sides @ superpixels.sizes)[:, None]
    return np.delete(sides, cdist(histograms, histograms).sum(axis=1).argmax(), axis=0)


def regularized_walk(lab: Array, prior: Array, seeds: Array) -> Array:
    """Solve (L + mu I) p = mu * prior on the pixel grid, holding the `seeds` that are not NaN."""
    first, second = grid_neighbours(np.arange(prior.size, dtype=np.int32).reshape(prior.shape))
    distances = np.square(np.subtract(*grid_neighbours(lab))).sum(axis=1)
    upper = sparse.coo_array((np.exp(-90 * min_max(distances)), (first, second)), (prior.size, prior.size))
    weights = (upper + upper.T).todia()
    degrees = weights @ np.ones(prior.size, np.float32) + np.float32(FIDELITY)
    free = np.isnan(seeds).ravel()
    held = np.nan_to_num(seeds).ravel()
    # Scaling by the degrees speeds the solver up, and zeros in the scale take the seeds out of the system.
    scale = free / np.sqrt(degrees)
    system = LinearOperator(
        weights.shape, lambda vector: vector - scale * (weights @ (scale * vector)), dtype=np.float32
    )
    target = scale * (weights @ held + np.float32(FIDELITY) * prior.ravel())
    solution, _ = cg(system, target, x0=free * np.sqrt(degrees) * prior.ravel(), rtol=5e-3)
    return (held + scale * solution).reshape(prior.shape)
