"""Implement MILP-style saliency by multiple instance learning (after Huang et al., TIP 2017).

The bags are our object proposals' boxes in place of EdgeBoxes, and Ward clusters replace spectral segments.
Boxes under a fifth of the photo are kept, so that a small object can fill a bag.
"""

import numpy as np
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from cosal.core.maps import min_max
from cosal.core.types import Array, Map, Pixels
from cosal.papers.regions.graphs import colour_affinity, cut_tree, merge_tree, neighbourhood
from cosal.papers.regions.objects import propose_objects
from cosal.papers.regions.partition import Regions
from cosal.papers.regions.superpixels import slic
from cosal.papers.regions.texture import Appearance

SCALES = (150, 250, 350)
POSITIVE_BAGS = 70
SMALLEST_NEGATIVE_BAG = 8


def milp(pixels: Pixels, appearance: Appearance) -> Map:
    maps = []
    for count in SCALES:
        superpixels = slic(pixels, count)
        colours = superpixels.mean(appearance.lab)
        prior = foreground_prior(superpixels, colours)
        bags, negative = _bags(superpixels, colours, prior)
        labels = key_instance_labels(appearance.describe(superpixels), bags, negative, prior)
        maps.append(min_max(_smooth(superpixels, appearance.lab, labels))[superpixels.labels])
    return min_max(np.mean(maps, axis=0))


def foreground_prior(superpixels: Regions, colours: Array) -> Array:
    """Score a superpixel high if its area of like colour has little contact with the border (Zhu et al. 2014)."""
    distances = cdist(colours, colours)
    noise = np.where(neighbourhood(superpixels, hops=2), distances, np.inf).min(axis=1).mean()
    steps = np.where(neighbourhood(superpixels, hops=1), np.maximum(distances - noise, 1e-6), 0)
    reach = np.exp(-(csgraph.dijkstra(steps, limit=30) ** 2) / (2 * 7**2))
    connectivity = reach @ superpixels.on_border / np.sqrt(reach.sum(axis=1))
    return np.exp(-(connectivity**2) / 2)


def key_instance_labels(features: Array, bags: Array, negative: Array, scores: Array) -> Array:
    """Return +1 or -1 for each instance, from an SVM refitted three times on the best members of each positive bag."""
    bags = bags & ~negative
    bags = bags[bags.any(axis=1)]
    if not len(bags) or not negative.any():
        return np.where(scores > 0.5, 1.0, -1.0)
    features = (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 0.02)
    for _ in range(3):
        ranks = np.argsort(np.argsort(np.where(bags, -scores, np.inf), axis=1), axis=1)
        keys = (ranks < np.ceil(0.3 * bags.sum(axis=1, keepdims=True))).any(axis=0)
        known = keys | negative
        machine = SVC(C=1, class_weight={True: 4, False: 1}).fit(features[known], keys[known])
        scores = machine.decision_function(features)
    return np.where(scores > 0, 1.0, -1.0)


def _bags(superpixels: Regions, colours: Array, prior: Array) -> tuple[Array, Array]:
    """Return positive bags (bags x superpixels) from likely boxes, and the negative bag that few boxes reach."""
    objects = propose_objects(superpixels, [colours], 200)
    centres = superpixels.centres()
    inside = np.where(objects.members[..., None], centres, np.nan)
    low, high = np.nanmin(inside, axis=1)[:, None], np.nanmax(inside, axis=1)[:, None]
    boxes, scores = ((centres >= low) & (centres <= high)).all(axis=2), objects.objectness
    shares = boxes @ superpixels.sizes / superpixels.labels.size
    likely = (shares <= 0.7) & (boxes @ (prior > 0.7).astype(float) >= 0.3 * boxes.sum(axis=1))
    if likely.sum() > 5:
        boxes, scores = boxes[likely], scores[likely]
    votes = min_max(scores @ boxes)
    votes[votes >= 0.8 * votes.mean()] = 1
    level = np.sort(votes)[:SMALLEST_NEGATIVE_BAG].max(initial=0.4)
    return boxes[:POSITIVE_BAGS], (votes <= level) & (votes < 1)


def _smooth(superpixels: Regions, lab: Array, labels: Array) -> Array:
    """Solve (I + 5 Lap(W + Q) + diag(b)) s = y + b."""
    colours = superpixels.mean(lab)
    clusters = cut_tree(merge_tree(superpixels, colours), 25)
    weights = colour_affinity(superpixels, lab) + (clusters[:, None] == clusters)
    places = superpixels.centres() / superpixels.labels.shape
    nearness = np.exp(-cdist(places, places, "sqeuclidean") / (2 * 0.4**2))
    contrast = min_max((cdist(colours, colours) * nearness).sum(axis=1))
    return np.linalg.solve(np.diag(1 + contrast) + 5 * csgraph.laplacian(weights), labels + contrast)
