"""A result is the answer for one photo, at the photo's full size."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from cosal.core import pictures
from cosal.core.cutouts import Size, adjusted, cropped, cut_out
from cosal.core.instances import Instance, main_category, union
from cosal.core.maps import from_png, mask_to_box, to_jpeg, to_png
from cosal.core.types import Array, Box, Map, Mask, Pixels, Shape
from cosal.core.windows import widened, within

NOTEBOOK_SIDE = 640
FRINGE = 0.15  # Of an instance's size. Its strands are looked for so far around it.


class PhotoReader(Protocol):
    """A result reads its photo again through this, whatever the photo's source is."""

    @property
    def path(self) -> Path | None: ...

    def pixels(self, long_side: int | None = None) -> Pixels:
        """Return the upright photo in sRGB, reduced to `long_side` if it is larger."""

    def own_colours(self) -> tuple[Image.Image, bytes | None]:
        """Return the upright photo as RGB or RGBA with its values unchanged, and their colour profile."""

    def matte(self, photo: Image.Image, mask: Array, levels: Array | None) -> Array:
        """Return the alpha of what an 8-bit mask and its map mark in the photo or a part of it. A label has no map."""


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

    @property
    def alpha(self) -> Map:
        """Return how much of each pixel is object, as a new array. It is worked out from the photo at each use."""
        return np.divide(self.opacity(), 255, dtype=np.float32)

    def opacity(self, grow: int = 0, invert: bool = False) -> Array:
        """Return the alpha in 8 bits, as `cutout` has it."""
        return self._matted(self.photo.own_colours()[0], grow, invert)

    def keeping(self, instances: Sequence[Instance]) -> Result:
        """Return the result with only these of its instances."""
        mask = union(instances, self.shape)
        return replace(self, instances=list(instances), box=mask_to_box(mask), mask_png=to_png(mask))

    def cutout(
        self,
        background: str | None = None,
        crop: float | None = None,
        *,
        size: Size | None = None,
        grow: int = 0,
        invert: bool = False,
    ) -> Image.Image:
        """Return the object in the photo's own colours: RGBA, or RGB on a `background` colour.

        `crop` cuts it to the object, with that share of the object's size as a margin. `size` then fits and pads it.
        `grow` moves its edge out by so many pixels, and `invert` keeps all but the object.
        """
        photo, profile = self.photo.own_colours()
        return _with_profile(cut_out(photo, self._matted(photo, grow, invert), background, crop, size), profile)

    def cutouts(
        self, background: str | None = None, crop: float = 0.0, *, size: Size | None = None, grow: int = 0
    ) -> Iterator[Image.Image]:
        """Yield a cropped `cutout` of each instance."""
        (photo, profile), levels = self.photo.own_colours(), self._levels()
        for each in self.instances:
            side = max(each.box.shape) + 2 * max(grow, 0)
            seen = widened(each.box, round((crop + FRINGE) * side) + max(grow, 0) + 1, self.shape)
            window, mask = cropped(photo, seen), np.zeros(seen.shape, np.uint8)
            mask[within(each.box, seen).window] = each.crop * np.uint8(255)
            alpha = self.photo.matte(window, mask, None if levels is None else levels[seen.window])
            alpha = _visible(adjusted(alpha, grow), window)
            yield _with_profile(cut_out(window, alpha, background, crop, size), profile)

    def _matted(self, photo: Image.Image, grow: int, invert: bool) -> Array:
        alpha = self.photo.matte(photo, from_png(self.mask_png), self._levels())
        return _visible(adjusted(alpha, grow, invert), photo)

    def _levels(self) -> Array | None:
        return None if self.labelled else from_png(self.map_png)

    def overlay(self, long_side: int | None = None) -> Image.Image:
        """Return the photo with each instance outlined and the rest dimmed."""
        pixels = self.photo.pixels(long_side)
        return Image.fromarray(pictures.overlay(pixels, self.instances))

    def _repr_jpeg_(self) -> bytes:
        return to_jpeg(np.asarray(self.overlay(NOTEBOOK_SIDE)), 85)


def _visible(alpha: Array, photo: Image.Image) -> Array:
    return np.minimum(alpha, np.asarray(photo.getchannel("A"))) if photo.mode == "RGBA" else alpha


def _with_profile(cutout: Image.Image, profile: bytes | None) -> Image.Image:
    cutout.info = {"icc_profile": profile} if profile else {}
    return cutout
