"""Fuse SAEF's proposals by their mean, or by SACS (Cao, Tao, Zhang, Fu and Feng, TIP 2014)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from cosal.core.maps import resize
from cosal.core.method import Photo
from cosal.core.types import Array
from cosal.networks.placement import Placement
from cosal.papers.baselines.base import Baseline
from cosal.papers.baselines.settings import FusionSettings
from cosal.papers.saef.encoding import SaefEncoder, SaefEncoding
from cosal.papers.saef.settings import SaefSettings

SALIENT_SHARE, LEVELS, PIXEL_UNIT, SPARSITY = 0.3, 10, 1e4, 0.05


class Mean(Baseline):
    def __init__(self, settings: FusionSettings, placement: Placement) -> None:
        super().__init__(settings, placement)
        self._encoder = SaefEncoder(SaefSettings(proposals=settings.proposals), placement)

    def encode(self, photo: Photo) -> SaefEncoding:
        return self._encoder(photo)

    def maps(self, encodings: Sequence[SaefEncoding]) -> list[Array]:
        return [each.proposals.mean(axis=2) for each in encodings]


class Sacs(Mean):
    def maps(self, encodings: Sequence[SaefEncoding]) -> list[Array]:
        """A proposal counts less, the further its object's colours are from a low-rank model of all of them."""
        errors = np.linalg.norm(sparse_residual(np.vstack([*map(_colour_counts, encodings)]), SPARSITY), axis=1)
        weights = softmax(-errors.reshape(len(encodings), -1) / max(float(np.ptp(errors)), 1e-9), axis=1)
        return [each.proposals @ own for each, own in zip(encodings, weights, strict=True)]


def sparse_residual(rows: Array, sparsity: float) -> Array:
    """Return the E of robust PCA, which minimises the nuclear norm of rows - E plus `sparsity` x the L1 norm of E."""
    residual, multipliers = np.zeros_like(rows), np.zeros_like(rows)
    step = 1.25 / max(float(np.linalg.norm(rows, 2)), 1e-9)
    for _ in range(60):
        left, values, right = np.linalg.svd(rows - residual + multipliers / step, full_matrices=False)
        low_rank = (left * np.maximum(values - 1 / step, 0)) @ right
        rest = rows - low_rank + multipliers / step
        residual = np.sign(rest) * np.maximum(np.abs(rest) - sparsity / step, 0)
        gap = rows - low_rank - residual
        if np.linalg.norm(gap) <= 1e-5 * np.linalg.norm(rows):
            break
        multipliers, step = multipliers + step * gap, 1.5 * step
    return residual


def _colour_counts(encoding: SaefEncoding) -> Array:
    """Return proposals x colours: the pixels in each proposal's salient superpixels."""
    regions = encoding.superpixels
    levels = resize(encoding.photo.pixels, encoding.proposals.shape[:2]).astype(int) * LEVELS // 256
    means = regions.mean(encoding.proposals)
    salient = (means >= SALIENT_SHARE * means.max(axis=0)).T.astype(float)
    return salient @ regions.histogram(levels @ [LEVELS**2, LEVELS, 1], LEVELS**3) / PIXEL_UNIT
