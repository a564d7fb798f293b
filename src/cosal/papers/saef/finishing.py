"""Turn a map into a prediction, by the edge stages that `saef` and `saef-stcnn` share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cosal.core.maps import jaccard, otsu_level, resize
from cosal.core.method import Prediction
from cosal.core.types import Map
from cosal.papers.edges.crf import KERNELS, dense_crf
from cosal.papers.edges.grabcut import grabcut
from cosal.papers.saef.encoding import SaefEncoding
from cosal.papers.saef.settings import SaefSettings


def finish(saliency: Map, encoding: SaefEncoding, settings: SaefSettings, details: Mapping[str, Any]) -> Prediction:
    """The confidence is how well the proposals agree with the result, which the paper does not define."""
    pixels = encoding.photo.pixels
    saliency = resize(saliency, (pixels.shape[0], pixels.shape[1]))
    if settings.crf and saliency.any():
        saliency = dense_crf(pixels, saliency, KERNELS[settings.crf_kernels])
    mask = grabcut(pixels, saliency) if settings.grabcut else saliency >= otsu_level(saliency)
    found = resize(mask.astype(np.float32), encoding.proposals.shape[:2]) > 0.5
    agreement = [jaccard(found, each >= otsu_level(each)) for each in np.moveaxis(encoding.proposals, 2, 0)]
    return Prediction(saliency, float(np.mean(agreement)), mask, details)
