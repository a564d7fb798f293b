"""A result that the page can show at once, and whose full-size mask follows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from cosal.core.maps import from_png, resize_mask
from cosal.core.method import Prediction
from cosal.core.pictures import PREVIEW_SIDE
from cosal.core.types import Mask
from cosal.formats.exports import Rendered

SKETCH_SHAPE = PREVIEW_SIDE, PREVIEW_SIDE


@dataclass(frozen=True, eq=False)
class Draft:
    """On a 12-megapixel photo, `finish` takes several times as long as the prediction did."""

    prediction: Prediction
    finish: Callable[[], Rendered]


def sketch_of(result: Rendered | Draft) -> Mask:
    """Its mask, squeezed to a small square."""
    if isinstance(result, Rendered):
        return _unpacked_sketch(result.blobs["mask"])
    prediction = result.prediction
    return resize_mask(prediction.map >= 0.5 if prediction.mask is None else prediction.mask, SKETCH_SHAPE)


@lru_cache(300)
def _unpacked_sketch(png: bytes) -> Mask:
    return resize_mask(from_png(png) > 0, SKETCH_SHAPE)
