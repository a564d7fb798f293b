"""Read and write LabelMe files. X-AnyLabeling's have the same form, with more kinds of shape."""

import base64
import json
import math
import os
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw
from pydantic import Field

from cosal.core.errors import UsageError, validating
from cosal.core.instances import Instance
from cosal.core.polygons import has_area, polygons_of
from cosal.core.records import ImageRecord
from cosal.core.types import Shape
from cosal.formats.drawings import Drawing, Outline, Patch, Schema, bounds
from cosal.formats.format import Context, Format, Marked
from cosal.formats.images import LONGEST_SIDE

LINES = ("point", "points", "line", "linestrip")
POLYGONS = (None, "polygon", "oriented_rectangle", "rotation", "quadrilateral")


class LabelMe(Format):
    """An instance of several parts is several polygons with one `group_id`."""

    options = ("min_score",)
    is_data_set = True

    def path(self, record: ImageRecord, context: Context) -> str:
        return f"labelme/{record.name}.json"

    def depends_on(self, record: ImageRecord, context: Context) -> list[object]:
        return [
            record.category,
            record.is_copy,
            self._way_to_photo(record, context),
            record.path and record.path.exists(),
        ]

    def content(self, marked: Marked, context: Context) -> bytes | None:
        if marked.record.is_copy or marked.dropped:  # Its file would call the dropped instances background.
            return None
        marked.check_photo()
        result = marked.result
        return json.dumps(
            labelme_file(result.instances, result.shape, self._way_to_photo(marked.record, context))
        ).encode()

    def _way_to_photo(self, record: ImageRecord, context: Context) -> str:
        assert record.path
        return way_to_photo(record.path, context.root / self.path(record, context))


def labelme_file(instances: Sequence[Instance], shape: Shape, photo: str) -> dict[str, Any]:
    shapes = []
    for number, instance in enumerate(instances, 1):
        polygons = polygons_of(instance)
        common: dict[str, Any] = {
            "label": instance.category,
            "score": instance.score,
            "shape_type": "polygon",
            "group_id": number if len(polygons) > 1 else None,
            "flags": {},
        }
        shapes += [{**common, "points": polygon.round(2).tolist()} for polygon in polygons]
    return {
        "version": "5.0.0",
        "flags": {},
        "shapes": shapes,
        "imagePath": photo,
        "imageData": None,
        "imageHeight": shape[0],
        "imageWidth": shape[1],
    }


def way_to_photo(photo: Path, file: Path) -> str:
    """Return the path by which a LabelMe file, whose own path is resolved, names its photo."""
    photo, folder = photo.resolve(), file.parent
    return Path(os.path.relpath(photo, folder) if photo.drive == folder.drive else photo).as_posix()


def read_labelme(content: object, path: Path) -> Drawing:
    """Return a file's drawing. Shapes without area are passed over, but by themselves are not an empty label."""
    with validating(f"{path}: "):
        file = _File.model_validate(content)
    outlines = [
        Outline(
            each.label,
            index if each.group_id is None else each.group_id,
            each.draw,
            None if each.shape_type == "mask" else np.array(each.points),
            is_box=each.shape_type == "rectangle",
        )
        for index, each in enumerate(file.shapes)
        if each.has_area()
    ]
    if file.shapes and not outlines:
        raise UsageError(
            f"label {path}: its shapes have no area: draw an outline, or delete them if the object is absent"
        )
    return Drawing(str(path), (file.height, file.width), outlines, file.photo or "")


class _Shape(Schema):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: str | None = None
    mask: str | None = None

    def has_area(self) -> bool:
        points = np.array(self.points)
        if self.shape_type in LINES or not self.points:
            return False
        if self.shape_type == "mask":
            return bool(self.mask)
        if self.shape_type in POLYGONS:
            return has_area(points)
        extent = np.ptp(points, axis=0)
        return bool(extent.all() if self.shape_type == "rectangle" else extent.any())

    def draw(self, shape: Shape) -> Patch | None:
        points = np.array(self.points)
        if self.shape_type == "circle":
            radius = math.dist(*self.points)
            points = points[0] + [[-radius], [radius]]
        elif self.shape_type == "mask":
            inside = Image.open(BytesIO(base64.b64decode(self.mask or "")), formats=["PNG"]).convert("L")
            points = np.trunc(points[0]) + np.array([(0, 0), inside.size])
        elif self.shape_type == "cuboid":
            points = cv2.convexHull(points.astype(np.float32))[:, 0]
        elif self.shape_type not in (*POLYGONS, "rectangle"):
            raise ValueError(f"the kind {self.shape_type!r} is unknown")
        if (box := bounds(points, shape)) is None:
            return None
        page, points = Image.new("1", box.shape[::-1]), points - box[:2]
        pen, extremes = ImageDraw.Draw(page), [*points.min(axis=0), *points.max(axis=0)]
        if self.shape_type == "circle":
            pen.ellipse(extremes, fill=1)
        elif self.shape_type == "rectangle":
            pen.rectangle(extremes, fill=1)
        elif self.shape_type == "mask":
            page.paste(inside.point(lambda value: 255 * (value > 0)), (int(points[0, 0]), int(points[0, 1])))
        else:
            pen.polygon(points.ravel().tolist(), fill=1)
            pen.polygon(points.ravel().tolist(), outline=1)
        return box, np.asarray(page, np.uint8) > 0


class _File(Schema):
    shapes: list[_Shape]
    photo: str | None = Field(None, alias="imagePath")
    height: int = Field(alias="imageHeight", gt=0, le=LONGEST_SIDE)
    width: int = Field(alias="imageWidth", gt=0, le=LONGEST_SIDE)
