"""Carry a prediction or a label up to the photo's full size."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cosal.core.errors import UnreadableImageError
from cosal.core.instances import Instance, connected_instances, share_out, union
from cosal.core.maps import mask_to_box, resize, to_8_bit, to_png
from cosal.core.method import Prediction
from cosal.core.records import ImageRecord, Label
from cosal.core.result import Result
from cosal.core.types import Array, Map, Mask, Pixels, Shape, Source, path_of
from cosal.formats.photos import read_opacity, read_own_colours, read_photo, read_unmanaged
from cosal.networks import matting

PLAIN_ENLARGEMENT = 2  # Up to this factor, a second look at the photo would not move an edge by a pixel.


@dataclass(frozen=True, eq=False)
class MarkedPhoto:
    """This `PhotoReader` refuses a photo that no longer has its result's shape."""

    source: Source
    shape: Shape

    @property
    def path(self) -> Path | None:
        return path_of(self.source)

    def pixels(self, long_side: int | None = None) -> Pixels:
        photo = read_photo(self.source, long_side)
        self._check(photo.shape)
        return photo.pixels

    def own_colours(self) -> tuple[Image.Image, bytes | None]:
        photo, profile = read_own_colours(self.source)
        self._check((photo.height, photo.width))
        return photo, profile

    matte = staticmethod(matting.matte)

    def _check(self, shape: Shape) -> None:
        if shape != self.shape:
            raise UnreadableImageError(self.path, "it has changed since it was marked", lasting=False)


def full_size_result(prediction: Prediction, record: ImageRecord, shape: Shape, has_alpha: bool) -> tuple[Result, Mask]:
    """Return the result, and its mask unpacked for whoever needs it next."""

    def at_full_size(saliency: Map) -> Array:
        if max(shape) <= PLAIN_ENLARGEMENT * max(saliency.shape) or not saliency.any():
            return resize(to_8_bit(saliency), shape)
        return matting.refine(to_8_bit(saliency), read_unmanaged(record.source))

    if prediction.mask is None:
        levels = at_full_size(prediction.map)
        mask = levels >= 128
    else:
        levels, mask = resize(to_8_bit(prediction.map), shape), at_full_size(prediction.mask.astype(np.float32)) >= 128
    if has_alpha:
        visible = read_opacity(record.source) > 0
        levels, mask = levels * visible, mask & visible
    instances, dropped = connected_instances(mask, prediction.confidence)
    mask[dropped] = False
    if prediction.instances:
        instances, rest = share_out(mask, _ranked(prediction.instances))
        mask[rest] = False
        dropped = np.concatenate([dropped[0], rest[0]]), np.concatenate([dropped[1], rest[1]])
    if prediction.mask is None:  # The mask stays the map cut at one half.
        levels[dropped] = 127
    box, mask_png = mask_to_box(mask), to_png(mask)
    map_png = to_png(levels) if box else mask_png
    verdict = prediction.confidence, False, prediction.note, _ranked(instances), prediction.details
    return Result(MarkedPhoto(record.source, shape), record.group, shape, box, *verdict, map_png, mask_png), mask


def labelled_result(label: Label, record: ImageRecord, shape: Shape, details: Mapping[str, Any]) -> tuple[Result, Mask]:
    """Return a label as the photo's result. Its mask comes unpacked too."""
    if label.instances:
        instances = [*filter(None, (each.resized(shape) for each in label.instances))]
        mask = label.mask(shape) if label.instances[0].shape == shape else union(instances, shape)
    else:
        mask = label.mask(shape)
        instances, _ = connected_instances(mask)
    return objects_result(instances, mask, record, details), mask


def objects_result(
    instances: Iterable[Instance], mask: Mask, record: ImageRecord, details: Mapping[str, Any]
) -> Result:
    """Return the result of a label that is at the photo's size already."""
    shape, png = (mask.shape[0], mask.shape[1]), to_png(mask)
    verdict = mask_to_box(mask), 1.0, True, None, _ranked(instances), details
    return Result(MarkedPhoto(record.source, shape), record.group, shape, *verdict, png, png)


def with_categories(result: Result, record: ImageRecord) -> Result:
    """Give the instances that have no name of their own their photo's category."""
    return replace(
        result, instances=[replace(each, category=record.class_of(each.category)) for each in result.instances]
    )


def _ranked(instances: Iterable[Instance]) -> list[Instance]:
    return sorted(instances, key=lambda instance: (-instance.score, -instance.area))
