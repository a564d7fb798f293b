"""A result is the answer for one photo, at the photo's full size."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from cosal.core import pictures
from cosal.core.instances import Instance, main_category
from cosal.core.maps import from_png, to_jpeg
from cosal.core.types import Box, Map, Mask, Pixels, Shape

NOTEBOOK_SIDE = 640


class PhotoReader(Protocol):
    """A result reads its photo again through this, whatever the photo's source is."""

    @property
    def path(self) -> Path | None: ...

    def pixels(self, long_side: int | None = None) -> Pixels:
        """Return the upright photo in sRGB, reduced to `long_side` if it is larger."""

    def own_colours(self) -> tuple[Image.Image, bytes | None]:
        """Return the upright photo as RGBA with its values unchanged, and their colour profile."""


@dataclass(frozen=True, eq=False)
class Result:
    """A result marks the common object in one photo. Its arrays are kept compressed, so thousands fit in memory."""

    photo: PhotoReader = field(repr=False)
    group: str
    shape: Shape
    box: Box | None
    """It bounds the whole mask."""
    confidence: float
    """It runs from 0 to 1 and ranks photos, so that the doubtful ones can be checked first."""
    labelled: bool
    """It is true if the mask is the user's own label."""
    note: str | None
    """It says what a user should know about this result, if anything."""
    instances: list[Instance] = field(repr=False)
    """The best comes first."""
    details: Mapping[str, Any] = field(repr=False)
    """These are the method's own findings, at its working size."""
    map_png: bytes = field(repr=False)
    mask_png: bytes = field(repr=False)

    @property
    def path(self) -> Path | None:
        return self.photo.path

    @property
    def present(self) -> bool:
        return self.box is not None

    @property
    def category(self) -> str:
        """Return the class that the photo is mostly about, or an empty string if it has no instance."""
        return main_category(self.instances)

    @property
    def map(self) -> Map:
        """Return the co-saliency map, as a new array."""
        return np.divide(from_png(self.map_png), 255, dtype=np.float32)

    @property
    def mask(self) -> Mask:
        """Return the union of the instances, as a new array. A label's specks are in it too."""
        return from_png(self.mask_png) > 0

    def cutout(self, background: str | None = None, crop: float | None = None) -> Image.Image:
        """Return the object in the photo's own colours: RGBA, or RGB on a `background` colour.

        `crop` cuts it to the object, with that share of the object's size as a margin.
        """
        photo, profile = self.photo.own_colours()
        cutout = pictures.cut_out(photo, pictures.soft_edged(self.mask, from_png(self.map_png)), background, crop)
        cutout.info = {"icc_profile": profile} if profile else {}
        return cutout

    def overlay(self, long_side: int | None = None) -> Image.Image:
        """Return the photo with each instance outlined and the rest dimmed."""
        pixels = self.photo.pixels(long_side)
        return Image.fromarray(pictures.overlay(pixels, self.instances))

    def _repr_jpeg_(self) -> bytes:
        return to_jpeg(np.asarray(self.overlay(NOTEBOOK_SIDE)), 85)
