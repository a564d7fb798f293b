"""Compute the term V: a proposal is good where it agrees with the likelihood of a co-salient object."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax
from sklearn.mixture import GaussianMixture

from cosal.core.maps import min_max, otsu_level
from cosal.core.types import Array
from cosal.papers.regions.objects import ObjectProposals
from cosal.papers.regions.partition import Regions
from cosal.papers.regions.projection import Projection

COMPONENTS = 5
DIMENSIONS = 32  # Five Gaussians on a hundred points in the features' own space would be singular.


def transferred_objectness(objects: ObjectProposals) -> Array:
    """Compute Eq. 6."""
    return objects.objectness @ objects.members


def location_prior(segments: Regions) -> Array:
    """Compute Eq. 7 for each segment, with the distance squared once and not twice."""
    shape = np.array(segments.labels.shape)
    squared_distances = np.square(segments.centres() - (shape - 1) / 2).sum(axis=1)
    on_border = segments.borders.sum(axis=0)
    perimeters = on_border + segments.graph(segments.contacts).sum(axis=1)
    return np.exp(-squared_distances / (2 * shape.prod())) * np.exp(-2 * on_border / perimeters)


def object_saliency(objectness: Array, location: Array, location_weight: float = 1.0) -> Array:
    """Return the first factor of Eq. 5."""
    return (min_max(objectness) + location_weight * min_max(location)) / (1 + location_weight)


@dataclass(frozen=True)
class ForegroundModel:
    """It says what the salient superpixels of the whole group look like."""

    projection: Projection
    mixture: GaussianMixture | None
    seed: int

    @classmethod
    def fit(cls, features: Sequence[Array], saliencies: Sequence[Array], seed: int) -> ForegroundModel:
        projection = Projection.fit(features, DIMENSIONS)
        salient = [
            projection(rows[saliency >= otsu_level(saliency)])
            for rows, saliency in zip(features, saliencies, strict=True)
        ]
        return cls(projection, _fit_mixture(np.vstack(salient), seed), seed)

    def correspondence(self, features: Array, saliency: Array) -> Array:
        """Compute Eq. 8 for one photo's superpixels, against its own background. The log ratio is tempered."""
        points = self.projection(features)
        background = _fit_mixture(points[saliency < otsu_level(saliency)], self.seed)
        if self.mixture is None or background is None:
            return np.full(len(points), 0.5)
        return expit((self.mixture.score_samples(points) - background.score_samples(points)) / DIMENSIONS**0.5)


def co_saliency_prior(saliency: Array, correspondence: Array) -> Array:
    """Compute Eq. 5."""
    return saliency * min_max(correspondence)


def region_scores(prior: Array, proposal_means: Array) -> Array:
    """Compute Eq. 9, as superpixels x proposals."""
    is_object = prior >= otsu_level(prior)
    return softmax(-np.square(is_object[:, None] - proposal_means), axis=1)


def likelihood_cost(scores: Array) -> Array:
    """Compute Eq. 10."""
    return 1 - scores


def _fit_mixture(points: Array, seed: int) -> GaussianMixture | None:
    if len(points) < 2:
        return None
    components = int(np.clip(len(np.unique(points, axis=0)) // 5, 1, COMPONENTS))
    mixture = GaussianMixture(
        components, covariance_type="diag", reg_covar=1e-3, tol=1e-2, init_params="k-means++", random_state=seed
    )
    return mixture.fit(points.astype(np.float64))
