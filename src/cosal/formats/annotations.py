"""Read the shapes in LabelMe and COCO files."""

import base64
import json
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as coco_masks
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cosal.core.errors import UsageError
from cosal.core.types import Array, Mask, Shape
from cosal.formats.images import LONGEST_SIDE, MOST_PIXELS, TOO_LARGE

WITHOUT_AREA = ("point", "points", "line", "linestrip")
ERASERS = ("_background_", "__ignore__")  # LabelMe's names for shapes that are not objects.


@dataclass(frozen=True)
class Drawing:
    """One photo's shapes, each with its class."""

    origin: str
    photo: str | None
    """The file name that a COCO file gives it. A LabelMe file goes by its own name."""
    shape: Shape
    shapes: Sequence[tuple[str, Callable[[Shape], Array]]]

    @property
    def classes(self) -> set[str]:
        return {name for name, _ in self.shapes if name not in ERASERS}

    def mask(self, chosen: Collection[str]) -> Mask:
        if self.shape[0] * self.shape[1] > MOST_PIXELS:
            raise UsageError(f"{self.origin}: its photo's size is {TOO_LARGE}")
        mask = np.zeros(self.shape, bool)
        try:
            for name, draw in self.shapes:
                if name in chosen or name in ERASERS:
                    mask[draw(self.shape) > 0] = name not in ERASERS
        except (ValueError, IndexError, TypeError, OSError, OverflowError) as error:
            raise UsageError(f"{self.origin}: a shape cannot be drawn: {error}") from error
        return mask


def read_drawings(path: Path) -> list[Drawing] | None:
    """None for JSON of some other kind."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} cannot be read as JSON: {error}") from error
    try:
        if isinstance(content, dict) and "shapes" in content:
            return [_LabelMe.model_validate(content).drawing(path)]
        if isinstance(content, dict) and "annotations" in content:
            return _Coco.model_validate(content).drawings(path)
    except ValidationError as error:
        fault = error.errors()[0]
        raise UsageError(f"{path}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
    return None


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


class _Shape(_Part):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    mask: str | None = None

    def draw(self, shape: Shape) -> Array:
        page = Image.new("1", shape[::-1])
        pen, corners = ImageDraw.Draw(page), np.array(self.points)
        if self.shape_type == "circle":
            pen.circle(self.points[0], math.dist(*self.points), fill=1)
        elif self.shape_type == "rectangle":
            pen.rectangle([*corners.min(axis=0), *corners.max(axis=0)], fill=1)
        elif self.shape_type == "mask":
            inside = Image.open(BytesIO(base64.b64decode(self.mask or "")), formats=["PNG"]).convert("L")
            page.paste(inside.point(lambda value: 255 * (value > 0)), (int(corners[0, 0]), int(corners[0, 1])))
        elif self.shape_type in (None, "polygon", "oriented_rectangle"):
            pen.polygon(self.points, fill=1, outline=1)
        else:
            raise ValueError(f"the kind {self.shape_type!r} is unknown or has no area")
        return np.asarray(page)


class _LabelMe(_Part):
    shapes: list[_Shape]
    height: int = Field(alias="imageHeight", gt=0, le=LONGEST_SIDE)
    width: int = Field(alias="imageWidth", gt=0, le=LONGEST_SIDE)

    def drawing(self, path: Path) -> Drawing:
        """Key points beside the outlines are passed over. By themselves they are an error, not an empty label."""
        shapes = [each for each in self.shapes if each.shape_type not in WITHOUT_AREA] or self.shapes
        return Drawing(str(path), None, (self.height, self.width), [(each.label, each.draw) for each in shapes])


class _Image(_Part):
    id: str
    file_name: str
    height: int = Field(gt=0, le=LONGEST_SIDE)
    width: int = Field(gt=0, le=LONGEST_SIDE)


class _Runs(_Part):
    size: tuple[int, int]
    counts: list[int] | str


class _Annotation(_Part):
    image_id: str
    category_id: str = "1"
    segmentation: list[list[float]] | _Runs = []


class _Category(_Part):
    id: str
    name: str


class _Coco(_Part):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] = []

    def drawings(self, path: Path) -> list[Drawing]:
        """Tools list the photos that nobody has got to yet, so one without annotations is not labelled."""
        names, shapes = {category.id: category.name for category in self.categories}, defaultdict(list)
        for each in self.annotations:
            name = names.get(each.category_id, each.category_id)
            shapes[each.image_id].append((name, partial(_draw_segmentation, each.segmentation)))
        if unknown := set(shapes) - {image.id for image in self.images}:
            raise UsageError(f"{path}: an annotation is for image {min(unknown)}, which is not among its images")
        return [
            Drawing(f"{path} ({image.file_name})", image.file_name, (image.height, image.width), shapes[image.id])
            for image in self.images
            if image.id in shapes
        ]


def _draw_segmentation(segmentation: list[list[float]] | _Runs, shape: Shape) -> Array:
    # pycocotools trusts its input, and would read or write past its buffers.
    if isinstance(segmentation, _Runs):
        runs: dict[str, Any] = {"size": list(segmentation.size), "counts": segmentation.counts}
        if segmentation.size != shape:
            raise ValueError("its size is not its image's")
        if isinstance(segmentation.counts, list):
            if sum(segmentation.counts) != shape[0] * shape[1]:
                raise ValueError("its runs do not fill its image")
            runs = coco_masks.frPyObjects(runs, *shape)
        mask = coco_masks.decode(runs)
        if isinstance(segmentation.counts, str) and coco_masks.encode(mask)["counts"].decode() != segmentation.counts:
            raise ValueError("its runs do not fill its image")
        return mask
    polygons = [np.clip(each, -max(shape), 2 * max(shape)).tolist() for each in segmentation if len(each) >= 6]
    if not polygons:
        raise ValueError("it has no outline, and a box is not a mask")
    return coco_masks.decode(coco_masks.merge(coco_masks.frPyObjects(polygons, *shape)))
