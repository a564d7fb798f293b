"""Take saliency from barrier distances on a minimum spanning tree (Tu et al., CVPR 2016)."""

import cv2
import numpy as np
from numba import njit
from scipy import sparse
from scipy.sparse import csgraph

from cosal.core.maps import min_max, sharpen
from cosal.core.types import Array, Map, Pixels
from cosal.papers.proposals.priors import border_mask, distance_from_centre, whiten
from cosal.papers.regions.partition import grid_neighbours

BORDER_DEPTH = 10
BORDER_COLOURS = 3
SMOOTHING_RANGE = 25.0  # The colour change along the tree over which a pixel's influence falls to 1/e.


def mst(pixels: Pixels) -> Map:
    shape = pixels.shape[:2]
    pixels = cv2.medianBlur(pixels, 3)
    order, parents = spanning_tree(pixels)
    colours, border = pixels.reshape(-1, 3), border_mask(shape, 1).ravel()
    barrier = np.sum([tree_barrier(colours[:, c].astype(np.int32), border, order, parents) for c in range(3)], 0)
    similarity = np.exp(cv2.absdiff(colours, colours[parents]).max(axis=1) / -SMOOTHING_RANGE)
    unlike, total = (
        tree_sum(values, similarity, order, parents) for values in (_unlike_border(pixels), np.ones(len(order)))
    )
    centred = np.exp(-(distance_from_centre(shape, (shape[0] / 3, shape[1] / 3)) ** 2) / 2)
    saliency = min_max((min_max(barrier) + min_max(unlike / total)).reshape(shape) * centred)
    return sharpen(saliency, 20)


def spanning_tree(pixels: Pixels) -> tuple[Array, Array]:
    """Return the pixels' flat indices from the root outwards, and each one's parent. The root is its own."""
    count = pixels.shape[0] * pixels.shape[1]
    links = grid_neighbours(np.arange(count, dtype=np.int32).reshape(pixels.shape[:2]))
    weights = cv2.absdiff(*grid_neighbours(pixels)).max(axis=1) + 1.0  # SciPy reads 0 as no link.
    tree = csgraph.minimum_spanning_tree(sparse.csr_array((weights, links), (count, count)))
    order, parents = csgraph.breadth_first_order(tree, 0, directed=False)
    parents[0] = 0
    return order, parents


@njit(cache=True, nogil=True)
def tree_barrier(values: Array, seeds: Array, order: Array, parents: Array) -> Array:
    """Return each node's least (highest - lowest) value on a path to a seed, in one pass to the root and one back."""
    high, low = np.where(seeds, values, 511), np.where(seeds, values, -256)
    for inwards in (True, False):
        for step in range(1, len(order)):
            child = order[-step] if inwards else order[step]
            source, target = (child, parents[child]) if inwards else (parents[child], child)
            highest, lowest = max(high[source], values[target]), min(low[source], values[target])
            if highest - lowest < high[target] - low[target]:
                high[target], low[target] = highest, lowest
    return high - low


@njit(cache=True, nogil=True)
def tree_sum(values: Array, similarity: Array, order: Array, parents: Array) -> Array:
    """Return, for each node, the sum of all values, each times the product of `similarity` along the path between."""
    sums = values.copy()
    for child in order[:0:-1]:
        sums[parents[child]] += similarity[child] * sums[child]
    for child in order[1:]:
        sums[child] = similarity[child] * sums[parents[child]] + (1 - similarity[child] ** 2) * sums[child]
    return sums


def _unlike_border(pixels: Pixels) -> Array:
    """Return the mean Mahalanobis distance from the border's three main colours, weighted by their shares."""
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab)
    band = lab[border_mask(lab.shape, BORDER_DEPTH)].astype(np.float32)
    cv2.setRNGSeed(0)
    stop = (cv2.TERM_CRITERIA_MAX_ITER, 10, 0)
    _, clusters, _ = cv2.kmeans(band, BORDER_COLOURS, np.empty(0), stop, 1, cv2.KMEANS_PP_CENTERS)
    samples = [band[clusters.ravel() == cluster] for cluster in np.unique(clusters)]
    distances = [min_max(np.linalg.norm(whiten(lab, sample), axis=0)).ravel() for sample in samples]
    return np.average(distances, axis=0, weights=[float(len(sample)) for sample in samples])
