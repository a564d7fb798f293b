"""A drawing is one photo's outlines from a LabelMe, COCO or YOLO file. This turns it into instances."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from cosal.core.errors import UsageError
from cosal.core.instances import BareBox, Instance
from cosal.core.maps import mask_to_box
from cosal.core.types import Array, Box, Mask, Shape
from cosal.core.windows import moved, within
from cosal.formats.classes import class_key, tidy
from cosal.formats.images import MOST_PIXELS, TOO_LARGE

ERASERS = ("_background_", "__ignore__")  # LabelMe's names for shapes that are not objects.
UNIT = 1.1  # Normalised coordinates can overshoot 1 a little.

Patch = tuple[Box, Mask]
"""It is a part of a photo, and a mask of that part's size."""


class Schema(BaseModel):
    """A part of a JSON file derives from this. Its validator is built only when a file is read."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True)


def read_json(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} cannot be read as JSON: {error}") from error


class Outline(NamedTuple):
    category: str
    instance: Hashable
    """Outlines of one class that share this are one instance."""
    draw: Callable[[Shape], Patch | None]
    """It returns None if nothing lies in the photo."""
    points: Array | None = None
    """These are its coordinates, unless it is stored as pixels."""
    is_box: bool = False


@dataclass(frozen=True)
class Drawing:
    origin: str
    shape: Shape
    outlines: Sequence[Outline]
    photo: str
    """This is the path that its file gives for the photo."""
    original_name: str = ""
    """Roboflow records what the photo was called before the upload."""
    digest: str = ""
    """In a file of several drawings, this hashes its own share."""
    exact_mask: Path | None = None
    """This is the mask that its outlines were traced from."""
    is_reclassed: bool = False

    def instances(self, chosen: Collection[str]) -> list[Instance]:
        """Return the instances whose class keys are `chosen`, or else all. An eraser cuts what was drawn before it."""
        self._check()
        wanted = [
            each
            for each in self.outlines
            if not chosen or each.category in ERASERS or class_key(each.category) in chosen
        ]
        erased, drawn = np.zeros(self.shape, bool), 0
        parts: dict[Hashable, list[Instance]] = defaultdict(list)
        for outline in reversed(wanted):
            if patch := self._draw(outline):
                (box, crop), drawn = patch, drawn + 1
                if outline.category in ERASERS:
                    erased[box.window] |= crop
                elif part := self._instance(box, crop & ~erased[box.window], tidy(outline.category)):
                    part = BareBox(**vars(part)) if outline.is_box else part
                    parts[class_key(outline.category), outline.instance].append(part)
        if not drawn and any(each.category not in ERASERS for each in wanted):
            raise UsageError(f"label {self.origin}: its shapes have no area in the photo")
        return [self._joined(each) for each in reversed(parts.values())]

    def _check(self) -> None:
        if self.shape[0] * self.shape[1] > MOST_PIXELS:
            raise UsageError(f"label {self.origin}: its photo's size is {TOO_LARGE}")
        drawable = [each.points for each in self.outlines]
        tiny = [points for points in drawable if points is not None and np.abs(points).max() <= UNIT]
        # Beside larger shapes, whole numbers are the corner pixel.
        if tiny and (len(tiny) == len(drawable) or any((points % 0.25).any() for points in tiny)):
            height, width = self.shape
            raise UsageError(
                f"label {self.origin}: its coordinates run from 0 to 1, but must be pixels: "
                f"multiply x by {width} and y by {height}"
            )

    def _draw(self, outline: Outline) -> Patch | None:
        try:
            patch = outline.draw(self.shape)
        except (ValueError, IndexError, TypeError, OSError, OverflowError) as error:
            raise UsageError(f"label {self.origin}: a shape cannot be drawn: {error}") from error
        return patch if patch and patch[1].any() else None

    def _instance(self, box: Box, crop: Mask, category: str) -> Instance | None:
        tight = mask_to_box(crop)
        return tight and Instance.within(moved(tight, box.left, box.top), crop[tight.window], self.shape, category)

    def _joined(self, parts: Sequence[Instance]) -> Instance:
        # A box that is grouped with an outline only goes round it.
        parts = [each for each in parts if not isinstance(each, BareBox)] or parts
        if len(parts) == 1:
            return parts[0]
        lefts, tops, rights, bottoms = zip(*(part.box for part in parts), strict=True)
        box = Box(min(lefts), min(tops), max(rights), max(bottoms))
        crop = np.zeros(box.shape, bool)
        for part in parts:
            crop[within(part.box, box).window] |= part.crop
        return parts[0].within(box, crop, self.shape, parts[0].category)


def draw_polygons(polygons: Sequence[Array], shape: Shape) -> Patch | None:
    # pycocotools takes memory for every step along an edge, even outside the image.
    polygons = [np.clip(each, -max(shape), 2 * max(shape)) for each in polygons]
    box = bounds(np.vstack(polygons), shape)
    return box and (box, rasterised([each - box[:2] for each in polygons], box.shape))


def rasterised(polygons: Sequence[Array], shape: Shape) -> Mask:
    from pycocotools.mask import decode, frPyObjects, merge

    return np.asarray(decode(merge(frPyObjects([each.ravel().tolist() for each in polygons], *shape)))).view(bool)


def draw_box(corners: Array, shape: Shape) -> Patch | None:
    """Fill the pixels between two corners, which lie on the pixels' edges."""
    start, stop = np.clip(np.rint(np.sort(corners, axis=0)), 0, shape[::-1]).astype(int).tolist()
    box = Box(*start, *stop)
    return box, np.ones(box.shape, bool)


def bounds(points: Array, shape: Shape) -> Box | None:
    """Return the part of a photo that holds the points, so that drawing costs no more than a shape's own size."""
    left, top = np.clip(np.floor(points.min(axis=0)), 0, shape[::-1]).astype(int).tolist()
    right, bottom = np.clip(np.ceil(points.max(axis=0)) + 1, 0, shape[::-1]).astype(int).tolist()
    return Box(left, top, right, bottom) if left < right and top < bottom else None
