"""A draft is a prediction that the page can show at once, and whose full-size mask follows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from cosal.core.instances import Instance, connected_instances, share_out
from cosal.core.maps import from_png, resize_mask
from cosal.core.method import Prediction
from cosal.core.pictures import PREVIEW_SIDE
from cosal.core.types import Mask
from cosal.runs.records import Packed

SKETCH_SHAPE = PREVIEW_SIDE, PREVIEW_SIDE


@dataclass(frozen=True, eq=False)
class Draft:
    """On a 12-megapixel photo, `finish` takes several times as long as the prediction did."""

    prediction: Prediction
    method: str
    finish: Callable[[], Packed]

    @cached_property
    def sketch(self) -> Mask:
        found = self.prediction
        return resize_mask(found.map >= 0.5 if found.mask is None else found.mask, SKETCH_SHAPE)

    @cached_property
    def instances(self) -> Sequence[Instance]:
        """Return its objects, at a small size."""
        claims = self.prediction.instances
        return share_out(self.sketch, claims)[0] if claims else connected_instances(self.sketch)[0]


@lru_cache(300)
def sketch_of(png: bytes) -> Mask:
    """Return a stored mask, squeezed to a small square."""
    return resize_mask(from_png(png) > 0, SKETCH_SHAPE)
