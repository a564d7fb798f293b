"""Factor a group's deep features: DDT (Wei et al., IJCAI 2017) and DFF (Collins, Achanta and Suesstrunk, ECCV 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.decomposition import non_negative_factorization

from cosal.core.maps import resize
from cosal.core.method import Photo
from cosal.core.types import Array
from cosal.networks.placement import Placement
from cosal.papers.baselines.base import Baseline
from cosal.papers.baselines.settings import BaselineSettings, DffSettings
from cosal.papers.networks.vgg import Vgg16Ends, load_vgg16
from cosal.papers.regions.projection import Projection

SHAPE = (256, 256)


@dataclass(frozen=True, eq=False)
class DeepEncoding:
    photo: Photo
    features: Array
    """It is rows x columns x channels."""


class _OnDeepFeatures(Baseline):
    def __init__(self, settings: BaselineSettings, placement: Placement) -> None:
        super().__init__(settings, placement)
        self._vgg = load_vgg16(Vgg16Ends, placement)

    def encode(self, photo: Photo) -> DeepEncoding:
        return DeepEncoding(photo, self._vgg(resize(photo.pixels, SHAPE)[None])[1][0])


class Ddt(_OnDeepFeatures):
    def maps(self, encodings: Sequence[DeepEncoding]) -> list[Array]:
        """Return the positive side of the first principal axis. An axis has no sign, so the borders decide it."""
        features = [each.features for each in encodings]
        along = Projection.fit(features, 1)(np.stack(features))[..., 0]
        return list(np.maximum(along if _border_mean(along) <= 0 else -along, 0))


class Dff(_OnDeepFeatures):
    settings: DffSettings

    def maps(self, encodings: Sequence[DeepEncoding]) -> list[Array]:
        features = np.stack([each.features for each in encodings])
        strengths, *_ = non_negative_factorization(
            features.reshape(-1, features.shape[3]),
            n_components=self.settings.factors,
            init="random",
            solver="mu",
            max_iter=50,
            tol=0,
            random_state=0,
        )
        factors = strengths.T.reshape(-1, *features.shape[:3])
        return list(min(factors, key=lambda factor: _border_mean(factor) / (factor.mean() + 1e-9)))


def _border_mean(maps: Array) -> float:
    return float(np.mean([maps[:, 0], maps[:, -1], maps[:, :, 0], maps[:, :, -1]]))
