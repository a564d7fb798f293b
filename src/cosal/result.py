"""The answer for one photo, at the photo's full size."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cosal import pictures
from cosal.edges.enlarge import enlarge
from cosal.errors import UnreadableImageError
from cosal.maps import from_png, mask_to_box, resize, resize_mask, to_8_bit, to_jpeg, to_png
from cosal.reading.photos import read_opacity, read_own_colours, read_photo, read_unmanaged
from cosal.values import Array, Box, Entry, Map, Mask, Pixels, Prediction, Shape, Source

PLAIN_ENLARGEMENT = 2  # Up to this factor, a second look at the photo would not move an edge by a pixel.
NOTEBOOK_SIDE = 640


@dataclass(frozen=True, eq=False)
class Result:
    """The common object in one photo. Its map and mask are kept compressed, so that thousands fit in memory."""

    source: Source = field(repr=False)
    group: str
    shape: Shape
    box: Box | None
    """The bounds of the whole mask."""
    confidence: float
    """From 0 to 1. It ranks photos, so that the doubtful ones can be checked first."""
    labelled: bool
    """Whether the mask is the user's own label."""
    note: str | None
    """What a user should know about this result, if anything."""
    details: Mapping[str, Any] = field(repr=False)
    """The method's own findings, at its working size."""
    map_png: bytes = field(repr=False)
    mask_png: bytes = field(repr=False)

    @property
    def path(self) -> Path | None:
        return Path(self.source) if isinstance(self.source, str | PathLike) else None

    @property
    def present(self) -> bool:
        return self.box is not None

    @property
    def map(self) -> Map:
        """A new array at each use."""
        return np.divide(from_png(self.map_png), 255, dtype=np.float32)

    @property
    def mask(self) -> Mask:
        """A new array at each use."""
        return from_png(self.mask_png) > 0

    def cutout(self, background: str | None = None, crop: float | None = None) -> Image.Image:
        """The object in the photo's own colours: RGBA, or RGB on a `background` colour.

        `crop` cuts it to the object, with that share of the object's size as a margin.
        """
        photo, profile = read_own_colours(self.source)
        self._check_shape((photo.height, photo.width))
        cutout = pictures.cut_out(photo, pictures.soft_edged(self.mask, from_png(self.map_png)), background, crop)
        cutout.info = {"icc_profile": profile} if profile else {}
        return cutout

    def overlay(self, long_side: int | None = None) -> Image.Image:
        """The photo with the object outlined and the rest dimmed."""
        pixels = self.pixels(long_side)
        return Image.fromarray(pictures.overlay(pixels, resize_mask(self.mask, (pixels.shape[0], pixels.shape[1]))))

    def pixels(self, long_side: int | None = None) -> Pixels:
        """The upright photo in sRGB, read again."""
        photo = read_photo(self.source, long_side)
        self._check_shape(photo.shape)
        return photo.pixels

    def _check_shape(self, shape: Shape) -> None:
        if shape != self.shape:
            raise UnreadableImageError(self.path, "it has changed since it was marked", lasting=False)

    def _repr_jpeg_(self) -> bytes:
        return to_jpeg(np.asarray(self.overlay(NOTEBOOK_SIDE)), 85)


def full_size_result(prediction: Prediction, entry: Entry, shape: Shape, has_alpha: bool) -> tuple[Result, Mask]:
    """Its mask comes unpacked too, for whoever needs it next."""

    def at_full_size(saliency: Map) -> Array:
        if max(shape) <= PLAIN_ENLARGEMENT * max(saliency.shape) or not saliency.any():
            return resize(to_8_bit(saliency), shape)
        return enlarge(saliency, read_unmanaged(entry.source))

    if prediction.mask is None:
        levels = at_full_size(prediction.map)
        mask = levels >= 128
    else:
        levels, mask = resize(to_8_bit(prediction.map), shape), at_full_size(prediction.mask.astype(np.float32)) >= 128
    if has_alpha:
        visible = read_opacity(entry.source) > 0
        levels, mask = levels * visible, mask & visible
    box, mask_png = mask_to_box(mask), to_png(mask)
    map_png = to_png(levels) if box else mask_png
    verdict = prediction.confidence, False, prediction.note, prediction.details
    return Result(entry.source, entry.group, shape, box, *verdict, map_png, mask_png), mask


def labelled_result(entry: Entry, mask: Mask, details: Mapping[str, Any]) -> Result:
    png, shape = to_png(mask), (mask.shape[0], mask.shape[1])
    return Result(entry.source, entry.group, shape, mask_to_box(mask), 1.0, True, None, details, png, png)
