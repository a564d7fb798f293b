"""Refine a map with a fully connected CRF of two labels (Kraehenbuehl and Koltun 2011)."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit

from cosal.core.types import Array, Map, Pixels
from cosal.papers.edges.lattice import Lattice

REFERENCE_SIDE = 400  # The reaches are in pixels of a photo of this size.

Blur = Callable[[Array], Array]


@dataclass(frozen=True)
class Kernels:
    appearance_weight: float
    appearance_reach: float
    colour_reach: float
    smoothness_weight: float
    smoothness_reach: float
    iterations: int


KERNELS = {
    # As released with DSS (Hou et al. 2017), which the SAEF paper follows.
    "dss": Kernels(5, 60, 5, 3, 3, iterations=1),
    # Weaker and more local, so that the posterior keeps its grey levels.
    "gentle": Kernels(3, 30, 10, 1, 3, iterations=5),
}


def dense_crf(pixels: Pixels, saliency: Map, kernels: Kernels = KERNELS["gentle"]) -> Map:
    """Return the posterior probability of the object."""
    scale = max(saliency.shape) / REFERENCE_SIDE
    places = np.moveaxis(np.indices(saliency.shape), 0, 2) / (kernels.appearance_reach * scale)
    lattice = Lattice(np.dstack([places, pixels / kernels.colour_reach]).reshape(-1, 5))

    def appearance(values: Array) -> Array:
        return lattice.blur(values.ravel()).reshape(values.shape)

    def smoothness(values: Array) -> Array:
        return cv2.GaussianBlur(values, (0, 0), kernels.smoothness_reach * scale, borderType=cv2.BORDER_CONSTANT)

    return mean_field(
        saliency, [(kernels.appearance_weight, appearance), (kernels.smoothness_weight, smoothness)], kernels.iterations
    )


def mean_field(saliency: Map, kernels: list[tuple[float, Blur]], iterations: int) -> Map:
    """Run mean-field inference under a Potts penalty, with each kernel normalised symmetrically."""
    evidence = _unary(1 - saliency) - _unary(saliency)
    normalised = [(weight, blur, blur(np.ones_like(saliency)) ** -0.5) for weight, blur in kernels]
    posterior = expit(evidence)
    for _ in range(iterations):
        pull = sum(weight * norm * blur(norm * (2 * posterior - 1)) for weight, blur, norm in normalised)
        posterior = expit(evidence + pull)
    return posterior.astype(np.float32)


def _unary(probability: Array) -> Array:
    return -np.log(probability.clip(min=0) + 1e-8) / (1.05 * expit(probability))
