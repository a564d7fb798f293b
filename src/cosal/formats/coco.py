"""Read and write COCO files."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, TypeAdapter, field_validator

from cosal.core.errors import UsageError, validating
from cosal.core.instances import Instance
from cosal.core.polygons import edge_polygons_of, has_area
from cosal.core.records import ImageRecord
from cosal.core.types import Array, Box, Shape
from cosal.formats.drawings import (
    Drawing,
    Outline,
    Patch,
    Schema,
    draw_box,
    draw_polygons,
    rasterised,
    read_json,
)
from cosal.formats.format import Context, Format, Marked, Rendering
from cosal.formats.images import LONGEST_SIDE
from cosal.formats.manifest import Run

POLYGON_ERROR = 0.015  # Simplified polygons may get this share of an instance's pixels wrong.
NOT_FILLED = "its runs do not fill its image"
_BOX = TypeAdapter(tuple[float, float, float, float], config=Schema.model_config)


class Coco(Format):
    """Masks are polygons, in which a cut of no width joins each hole to its outline, or exact run lengths."""

    summary = "coco.json"
    options = ("coco", "min_score")
    is_data_set = True

    def depends_on(self, record: ImageRecord, context: Context) -> str:
        return record.category

    def render(self, marked: Marked, context: Context) -> Rendering:
        encode = run_lengths if context.options.coco == "rle" else _polygons
        annotations = [
            {
                "category": instance.category,
                "bbox": coco_box(instance),
                "area": instance.area,
                "segmentation": encode(instance),
                "score": instance.score,
            }
            for instance in marked.result.instances
        ]
        return Rendering({}, annotations)

    def summarize(self, run: Run, fragments: Mapping[str, Any], context: Context) -> bytes:
        images, annotations = list[dict[str, Any]](), list[dict[str, Any]]()
        for number, image in enumerate(run.images, 1):
            strong = image.above(context.options.min_score)
            if image.instances and not strong:  # It would train as background.
                continue
            images.append({"id": number, "file_name": image.file_name, "width": image.width, "height": image.height})
            if weak := {context.categories[each.category] + 1 for each in image.instances if each not in strong}:
                images[-1]["not_exhaustive_category_ids"] = sorted(weak)
            for fragment in fragments.get(image.name, []):
                annotation = {"id": len(annotations) + 1, "image_id": number, "iscrowd": 0, **fragment}
                annotation["category_id"] = context.categories[annotation.pop("category")] + 1
                annotations.append(annotation)
        categories = [{"id": number + 1, "name": name} for name, number in context.categories.items()]
        about = {"info": {"description": f"Marked by cosal ({run.methods})"}, "licenses": []}
        return json.dumps({**about, "categories": categories, "images": images, "annotations": annotations}).encode()

    def warnings(self, run: Run, context: Context) -> list[str]:
        count = sum(0 < len(each.above(context.options.min_score)) < len(each.instances) for each in run.images)
        advice = (
            "a trainer that ignores not_exhaustive_category_ids takes those for background, so yolo leaves them out"
        )
        return [f"coco: in {count} of its photos --min-score has dropped only some instances: {advice}"] * bool(count)


def read_coco(content: object, path: Path) -> list[Drawing]:
    """Return a drawing for each annotated photo. Tools also list the photos that nobody has got to yet."""
    file, outlines = _checked(content, path), defaultdict(list)
    digests: dict[str, Any] = defaultdict(hashlib.sha256)
    for index, each in enumerate(file.annotations):
        with validating(f"{path}: bbox "):
            outline = each.outline(file.class_of(each), index)
        if outline:
            outlines[each.image_id].append(outline)
            drawn = each.bbox if outline.is_box else each.segmentation
            digests[each.image_id].update(ascii((outline.category, drawn)).encode())
    if file.annotations and not outlines:
        raise UsageError(f"label {path}: its annotations have no outline or box with an area")
    return [
        Drawing(
            f"{path} ({image.file_name})",
            (image.height, image.width),
            outlines[image.id],
            image.file_name,
            str(image.extra.get("name") or "") if isinstance(image.extra, dict) else "",
            digests[image.id].hexdigest(),
        )
        for image in file.images
        if image.id in outlines
    ]


class TrueObject(NamedTuple):
    category: str
    box: list[float]
    """It is the left, top, width and height."""
    mask: Instance | None
    is_crowd: bool


class TruePhoto(NamedTuple):
    file_name: str
    shape: Shape
    objects: list[TrueObject]


def read_truth(path: Path) -> tuple[list[TruePhoto], list[str]]:
    """Return every photo of a file to score against, and its class names. Here a box needs no outline."""
    file = _checked(read_json(path), path)
    photos = {each.id: TruePhoto(each.file_name, (each.height, each.width), []) for each in file.images}
    if not photos:
        raise UsageError(f"{path} lists no images")
    for each in file.annotations:
        photo, category = photos[each.image_id], file.class_of(each)
        with validating(f"{path}: bbox "):
            outline = each.outline(category, 0)
        if outline:
            drawing = Drawing(f"{path} ({photo.file_name})", photo.shape, [outline], photo.file_name)
            mask = drawing.instances(())[0] if not outline.is_box else None
            with validating(f"{path}: bbox "):
                box = coco_box(mask) if mask and not each.bbox else list(_BOX.validate_python(each.bbox))
            photo.objects.append(TrueObject(category, box, mask, each.iscrowd not in (None, 0, "0")))
    return list(photos.values()), [category.name for category in file.categories]


def coco_box(instance: Instance) -> list[float]:
    return [*instance.box[:2], *instance.box.shape[::-1]]


def _checked(content: object, path: Path) -> _File:
    with validating(f"{path}: "):
        file = _File.model_validate(content)
    ids = Counter(image.id for image in file.images)
    for each in file.annotations:
        if ids[each.image_id] != 1:
            cause = "an id that several images have" if ids[each.image_id] else "which is not among its images"
            raise UsageError(f"{path}: an annotation is for image {each.image_id}, {cause}")
    return file


class _Image(Schema):
    id: str
    file_name: str = Field(min_length=1)
    height: int = Field(gt=0, le=LONGEST_SIDE)
    width: int = Field(gt=0, le=LONGEST_SIDE)
    extra: Any = None


class _Runs(Schema):
    size: tuple[int, int]
    counts: list[int] | str

    def is_empty(self) -> bool:
        try:
            counts = self.lengths()
        except ValueError, OverflowError:
            return False  # Drawing it names the fault.
        return not counts[1::2].any()

    def lengths(self) -> Array:
        """Return the runs, checked. pycocotools trusts them, and would read or write past its buffers."""
        counts = _decompressed(self.counts) if isinstance(self.counts, str) else np.array(self.counts, np.int64)
        if len(counts) and (counts.min() < 0 or sum(counts.tolist()) != self.size[0] * self.size[1]):
            raise ValueError(NOT_FILLED)
        return counts

    def draw(self, shape: Shape) -> Patch:
        if self.size != shape:
            raise ValueError("its size is not its image's")
        # Runs go down the columns, and only the columns that the object reaches are unpacked.
        ends, height = self.lengths().cumsum(), shape[0]
        left, right = int(ends[0] // height), int(-(-ends[1::2][-1] // height))
        counts = np.diff(np.clip(ends, left * height, right * height), prepend=left * height)
        columns = np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(-1, height)
        rows = np.flatnonzero(columns.any(axis=0))
        top, bottom = int(rows[0]), int(rows[-1]) + 1
        return Box(left, top, right, bottom), columns[:, top:bottom].T


class _Annotation(Schema):
    image_id: str
    category_id: str = "1"
    segmentation: list[list[float]] | _Runs = Field([])
    bbox: Any = None
    iscrowd: Any = None

    @field_validator("segmentation", mode="before")
    @classmethod
    def _nested(cls, value: Any) -> Any:
        """Accept null for no polygons, and one polygon without the list around it."""
        is_flat = value and isinstance(value, list) and isinstance(value[0], int | float)
        return [value] if is_flat else value or []

    @field_validator("segmentation")
    @classmethod
    def _paired(cls, value: list[list[float]] | _Runs) -> list[list[float]] | _Runs:
        if isinstance(value, list) and any(len(each) > 6 and len(each) % 2 for each in value):
            raise ValueError("a polygon has an x without a y")
        return value

    def outline(self, category: str, index: int) -> Outline | None:
        """Return None for an empty annotation, such as a slip of the mouse leaves."""
        if isinstance(self.segmentation, _Runs):
            return None if self.segmentation.is_empty() else Outline(category, index, self.segmentation.draw)
        polygons = [np.reshape(each, (-1, 2)) for each in self.segmentation if len(each) >= 6]
        if polygons := [each for each in polygons if has_area(each)]:
            return Outline(category, index, partial(draw_polygons, polygons), np.vstack(polygons))
        has_box = isinstance(self.bbox, list) and len(self.bbox) == 4 and all(self.bbox[2:])
        if not has_box or any(self.segmentation):
            return None
        left, top, width, height = _BOX.validate_python(self.bbox)
        corners = np.array([[left, top], [left + width, top + height]])
        return Outline(category, index, partial(draw_box, corners), corners, is_box=True)


class _Category(Schema):
    id: str
    name: str


class _File(Schema):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] = Field([])

    @cached_property
    def _names(self) -> dict[str, str]:
        return {category.id: category.name for category in self.categories}

    def class_of(self, annotation: _Annotation) -> str:
        return self._names.get(annotation.category_id, annotation.category_id)


def _decompressed(text: str) -> Array:
    """Return the runs in COCO's text form: signed numbers in groups of five bits, each added to the run two before."""
    if not text:
        return np.zeros(0, np.int64)
    codes = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    if codes.min() < 0 or codes.max() > 63 or codes[-1] & 32:
        raise ValueError(NOT_FILLED)
    last = np.flatnonzero(codes & 32 == 0)
    sizes = np.diff(last, prepend=-1)
    first = last - sizes + 1
    counts = np.add.reduceat((codes & 31) << 5 * (np.arange(len(codes)) - first.repeat(sizes)), first)
    counts -= (codes[last] >> 4 & 1) << 5 * sizes
    counts[1::2], counts[2::2] = counts[1::2].cumsum(), counts[2::2].cumsum()
    return counts


def _polygons(instance: Instance) -> list[list[float]]:
    crop = instance.crop

    def is_faithful(polygons: list[Array]) -> bool:
        return bool(np.count_nonzero(rasterised(polygons, instance.box.shape) != crop) <= POLYGON_ERROR * instance.area)

    return [polygon.round(1).ravel().tolist() for polygon in edge_polygons_of(instance, is_faithful)]


def run_lengths(instance: Instance) -> dict[str, Any]:
    from pycocotools.mask import frPyObjects

    (height, width), (left, top, right, bottom) = instance.shape, instance.box
    columns = np.zeros((right - left, height), bool)
    columns[:, top:bottom] = instance.crop.T
    changes = left * height + np.flatnonzero(np.diff(columns.ravel(), prepend=False, append=False))
    counts = np.trim_zeros(np.diff(changes, prepend=0, append=height * width), "b").tolist()
    runs = frPyObjects({"size": [height, width], "counts": counts}, height, width)
    return {"size": [height, width], "counts": runs["counts"].decode()}
