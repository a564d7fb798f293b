"""Each baseline makes all of a group's maps at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cosal.core.maps import min_max, otsu_level, resize
from cosal.core.method import Hints, Prediction
from cosal.core.types import Array, Map
from cosal.core.workers import Workers
from cosal.networks.placement import Placement
from cosal.papers.baselines.settings import BaselineSettings
from cosal.papers.edges.grabcut import grabcut


class Baseline:
    """A subclass gives `maps`, and an `encode` whose result has a `photo`."""

    working_side = 512

    def __init__(self, settings: BaselineSettings, placement: Placement) -> None:
        self.settings = settings

    def maps(self, encodings: Sequence[Any]) -> Sequence[Array]:
        raise NotImplementedError

    def fit(self, encodings: Sequence[Any], hints: Hints, workers: Workers) -> dict[bytes, Map]:
        return {each.photo.digest: min_max(found) for each, found in zip(encodings, self.maps(encodings), strict=True)}

    def predict(self, model: dict[bytes, Map], encoding: Any) -> Prediction:
        """The confidence is the map's contrast across the mask's edge, which none of the papers defines."""
        pixels = encoding.photo.pixels
        saliency = resize(model[encoding.photo.digest], pixels.shape[:2]).clip(0, 1)
        mask = grabcut(pixels, saliency) if self.settings.grabcut else saliency >= otsu_level(saliency)
        contrast = saliency[mask].mean() - saliency[~mask].mean() if 0 < mask.sum() < mask.size else 0
        return Prediction(saliency, float(np.clip(contrast, 0, 1)), mask)
