"""Take saliency from where a self-supervised transformer looks, spread over superpixels that resemble each other.

It stands in for SVFSal, whose weights are not published on a hub. Like SVFSal, it uses no mask labels.
"""

import numpy as np
from scipy.spatial.distance import cdist

from cosal.core.maps import min_max, sharpen
from cosal.core.types import Array, Map
from cosal.networks.backbone import Patches
from cosal.papers.regions.partition import Regions
from cosal.papers.regions.pooling import mean_pool

FEATURE_REACH, COLOUR_REACH = 0.35, 8.5
BORDER_PENALTY = 0.7


def attention(patches: Patches, lab: Array, superpixels: Regions) -> Map:
    affinity = _affinity(patches.features, lab, superpixels)
    seeds = min_max(mean_pool(superpixels, patches.attention[..., None])[:, 0]) ** 3
    # Whatever resembles a long, unattended stretch of the border is background (Zhu et al. 2014).
    border = superpixels.borders.sum(axis=0) * (1 - seeds) ** 2
    areas = affinity @ superpixels.sizes
    seeds = seeds * np.exp(-BORDER_PENALTY * (affinity @ border) / np.sqrt(areas))
    walk = affinity * superpixels.sizes / areas[:, None]
    return sharpen(min_max(walk @ (walk @ seeds))[superpixels.labels], 20, shift=0.05)


def _affinity(features: Array, lab: Array, superpixels: Regions) -> Array:
    """Colour is part of it because a patch's features bleed past the object's outline."""
    cosines = []
    for layer in features:
        pooled = mean_pool(superpixels, layer)
        pooled -= pooled.mean(axis=0)
        pooled /= np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-6)
        cosines.append(pooled @ pooled.T)
    colours = superpixels.mean(lab)
    return np.exp((np.mean(cosines, axis=0) - 1) / FEATURE_REACH - cdist(colours, colours) / COLOUR_REACH)
