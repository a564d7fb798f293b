"""A normalised cut of self-supervised patch features, after TokenCut (Wang et al., CVPR 2022).

It stands in for SVFSal, whose weights are not published on a hub. Like SVFSal, it uses no mask labels.
"""

import numpy as np
from scipy.linalg import eigh

from cosal.maps import min_max, resize
from cosal.proposals.priors import border_mask
from cosal.regions.partition import Regions
from cosal.values import Array, Map

LINK_COSINE = 0.2


def deep_cut(features: Array, superpixels: Regions) -> Map:
    """`features` is rows x columns x channels."""
    patches = features.reshape(-1, features.shape[2])
    patches = patches / np.linalg.norm(patches, axis=1, keepdims=True)
    weights = np.where(patches @ patches.T > LINK_COSINE, np.float32(1), np.float32(1e-5))
    scale = weights.sum(axis=1) ** -0.5
    _, vector = eigh(weights * scale * scale[:, None], subset_by_index=[len(weights) - 2] * 2)
    cut = (vector[:, 0] * scale).reshape(features.shape[:2])
    if cut[border_mask(cut.shape, 1)].mean() > cut.mean():
        cut = -cut
    return min_max(superpixels.mean(resize(cut, superpixels.labels.shape)))[superpixels.labels]
