"""Build graphs over the superpixels of one photo."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import ward_tree

from cosal.core.maps import min_max
from cosal.core.types import Array
from cosal.papers.regions.partition import Regions


def neighbourhood(regions: Regions, hops: int) -> Array:
    """Return a dense boolean matrix of the regions within `hops` of each other. All border regions are neighbours."""
    touching = regions.graph().toarray() + np.eye(regions.count)
    linked = (np.linalg.matrix_power(touching, hops) > 0) | np.outer(regions.on_border, regions.on_border)
    np.fill_diagonal(linked, False)
    return linked


def colour_affinity(regions: Regions, lab: Array) -> Array:
    """Return the dense weights of manifold ranking (Yang et al. 2013), which RRWR, GP and MILP share."""
    colours = regions.mean(lab).round(2)
    linked = neighbourhood(regions, hops=2)
    weights = np.zeros(linked.shape)
    weights[linked] = np.exp(-10 * min_max(cdist(colours, colours)[linked]))
    return weights


def merge_tree(regions: Regions, features: Array) -> Array:
    """Return the merges of a Ward tree over touching regions: row i joins two nodes into node `count + i`."""
    return ward_tree(features.astype(np.float64), connectivity=regions.graph())[0]


def tree_members(merges: Array) -> Array:
    """Return nodes x regions, boolean: the regions below each node, leaves first."""
    count = len(merges) + 1
    members = np.eye(2 * count - 1, count, dtype=bool)
    for node, (first, second) in enumerate(merges, count):
        members[node] = members[first] | members[second]
    return members


def cut_tree(merges: Array, clusters: int) -> Array:
    """Return each region's cluster, when merging stops with `clusters` left."""
    count = len(merges) + 1
    members = tree_members(merges)[: 2 * count - min(clusters, count)]
    return members[::-1].argmax(axis=0)
