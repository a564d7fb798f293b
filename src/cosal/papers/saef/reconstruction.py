"""Compute the term U: a proposal is good if the group's autoencoders know its foreground and not its background."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from cosal.core.types import Array
from cosal.papers.networks.autoencoder import Autoencoder
from cosal.papers.regions.pooling import max_over_members

POOLED_RMS = 0.16  # A length of 10 for 3904 channels.


def pool(members: Array, features: Array) -> Array:
    """Max-pool superpixel features over each mask, at one fixed length.

    Left to grow with its region, a vector's error would grow too, and the emptiest proposal would always win.
    """
    pooled = max_over_members(members, features)
    rms = np.sqrt(np.square(pooled).mean(axis=1, keepdims=True))
    return np.minimum(POOLED_RMS * pooled / np.maximum(rms, 1e-6), 1)


def error_ratios(foregrounds: Array, features: Array, autoencoders: Sequence[Autoencoder]) -> Array:
    """Compute Eq. 2 for each row of proposals x superpixels. A proposal with an empty side gets the lowest ratio."""
    usable = foregrounds.any(axis=1) & ~foregrounds.all(axis=1)
    if not usable.any():
        return np.zeros(len(foregrounds))
    sides = np.stack([pool(side, features) for side in (~foregrounds[usable], foregrounds[usable])])
    background, foreground = np.sum([autoencoder.squared_errors(sides) for autoencoder in autoencoders], axis=0)
    known = background / np.maximum(foreground, 1e-6)
    ratios = np.full(len(foregrounds), known.min(), np.float64)
    ratios[usable] = known
    return ratios


def image_scores(ratios: Array, temperature: float = 1.0) -> Array:
    """Compute Eq. 3."""
    return softmax(ratios / temperature)


def reconstruction_cost(scores: Array, superpixels: int) -> Array:
    """Compute Eq. 4: each superpixel's cost of each proposal."""
    return np.tile(1 - scores, (superpixels, 1))
