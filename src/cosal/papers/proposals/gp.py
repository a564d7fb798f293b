"""Implement generic promotion of diffusion-based saliency (Jiang et al., ICCV 2015)."""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csgraph

from cosal.core.maps import min_max
from cosal.core.types import Array, Map, Pixels
from cosal.papers.regions.graphs import colour_affinity
from cosal.papers.regions.partition import Regions
from cosal.papers.regions.superpixels import to_lab

LEAST_VARIANCE = 300


def gp(pixels: Pixels, superpixels: Regions) -> Map:
    """Diffuse from the inner superpixels, along only those eigenvectors of the graph that separate regions."""
    diffusion = diffusion_matrix(colour_affinity(superpixels, to_lab(pixels)))
    seeds = diffusion @ ~superpixels.on_border
    return min_max(diffusion @ seeds)[superpixels.labels]


def diffusion_matrix(weights: Array) -> Array:
    values, vectors = eigh(csgraph.laplacian(weights), np.diag(weights.sum(axis=1)))
    values, vectors = np.maximum(values[1:], 1e-8), vectors[:, 1:]
    below_gap = np.arange(len(values)) <= np.diff(values).argmax()
    varied = np.array([np.var(255 * min_max(vector)) >= LEAST_VARIANCE for vector in vectors.T])
    kept = below_gap & varied
    kept[0] |= not kept.any()
    return vectors[:, kept] / values[kept] @ vectors[:, kept].T
