"""A draft is a prediction that the page can show at once, and whose full-size mask follows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from cosal.core.instances import Instance, connected_instances, share_out
from cosal.core.maps import resize_mask
from cosal.core.method import Prediction
from cosal.core.pictures import PREVIEW_SIDE
from cosal.review.choosing import Sketch
from cosal.runs.records import Packed, StoredRecord, StoredResult

SKETCH_SHAPE = PREVIEW_SIDE, PREVIEW_SIDE


@dataclass(frozen=True, eq=False)
class Draft:
    """On a 12-megapixel photo, `finish` takes several times as long as the prediction did."""

    prediction: Prediction
    method: str
    finish: Callable[[], Packed]

    @cached_property
    def instances(self) -> Sequence[Instance]:
        """Return its objects in the photo squeezed to a small square."""
        found = self.prediction
        mask = resize_mask(found.map >= 0.5 if found.mask is None else found.mask, SKETCH_SHAPE)
        return (
            share_out(mask, found.instances)[0] if found.instances else connected_instances(mask, found.confidence)[0]
        )


def sketch_of(record: StoredRecord, found: Draft | Packed | StoredResult, blob: Callable[[str], bytes]) -> Sketch:
    instances: Iterable[Instance | None]
    if isinstance(found, Packed):
        return sketch_of(record, found.result, found.blobs.__getitem__)
    if isinstance(found, Draft):
        instances, confidence = found.instances, found.prediction.confidence
    else:
        instances = (each.unpacked(found.shape, blob).resized(SKETCH_SHAPE) for each in found.instances)
        confidence = found.confidence
    return Sketch([replace(each, category=record.class_of(each.category)) for each in instances if each], confidence)
