"""A fully connected CRF of two labels (Kraehenbuehl and Koltun 2011), with the settings of DSS (Hou et al. 2017)."""

from collections.abc import Callable

import cv2
import numpy as np
from scipy.special import expit

from cosal.edges.lattice import Lattice
from cosal.values import Array, Map, Pixels

APPEARANCE_WEIGHT, APPEARANCE_REACH, COLOUR_REACH = 5.0, 60.0, 5.0
SMOOTHNESS_WEIGHT, SMOOTHNESS_REACH = 3.0, 3.0
REFERENCE_SIDE = 400  # The reaches are in pixels of a photo of this size.

Blur = Callable[[Array], Array]


def dense_crf(pixels: Pixels, saliency: Map, iterations: int = 1) -> Map:
    """The posterior probability of the object."""
    scale = max(saliency.shape) / REFERENCE_SIDE
    places = np.dstack(np.indices(saliency.shape)) / (APPEARANCE_REACH * scale)
    lattice = Lattice(np.dstack([places, pixels / COLOUR_REACH]).reshape(-1, 5))

    def appearance(values: Array) -> Array:
        return lattice.blur(values.ravel()).reshape(values.shape)

    def smoothness(values: Array) -> Array:
        return cv2.GaussianBlur(values, (0, 0), SMOOTHNESS_REACH * scale, borderType=cv2.BORDER_CONSTANT)

    return mean_field(
        saliency, [(APPEARANCE_WEIGHT, appearance), (SMOOTHNESS_WEIGHT, smoothness)], iterations
    )


def mean_field(saliency: Map, kernels: list[tuple[float, Blur]], iterations: int) -> Map:
    """Mean-field inference under a Potts penalty, with each kernel normalised symmetrically."""
    evidence = _unary(1 - saliency) - _unary(saliency)
    normalised = [(weight, blur, blur(np.ones_like(saliency)) ** -0.5) for weight, blur in kernels]
    posterior = expit(evidence)
    for _ in range(iterations):
        pull = sum(weight * norm * blur(norm * (2 * posterior - 1)) for weight, blur, norm in normalised)
        posterior = expit(evidence + pull)
    return posterior.astype(np.float32)


def _unary(probability: Array) -> Array:
    return -np.log(probability + 1e-8) / (1.05 * expit(probability))
