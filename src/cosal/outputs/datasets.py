"""The formats that list instances: COCO, YOLO, LabelMe and CSV."""

import csv
import json
import os
import re
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

from cosal.maps import to_jpeg
from cosal.outputs.format import Context, Format, Marked, Record, Rendering, Run, as_text
from cosal.values import Entry

SPLITS = {"train": ("train",), "val": ("val", "valid", "validation"), "test": ("test",)}


class Coco(Format):
    """Masks are run lengths, since COCO's polygons cannot have holes."""

    summary = "coco.json"

    def render(self, marked: Marked, context: Context) -> Rendering:
        from pycocotools.mask import encode

        annotations, page = [], np.zeros(marked.result.shape, np.uint8, order="F")
        for instance in marked.instances:
            left, top, right, bottom = instance.box
            page[top:bottom, left:right] = instance.inside
            runs = {"size": page.shape, "counts": encode(page)["counts"].decode()}
            page[top:bottom, left:right] = 0
            annotations.append(
                {"bbox": [left, top, right - left, bottom - top], "area": instance.area, "segmentation": runs}
            )
        return Rendering({}, annotations)

    def summarize(self, run: Run, fragments: Mapping[str, Any], context: Context) -> bytes:
        images, annotations = [], list[dict[str, Any]]()
        for number, image in enumerate(run.images, 1):
            images.append({"id": number, "file_name": image.file_name, "width": image.width, "height": image.height})
            common = {"image_id": number, "category_id": context.categories[image.category] + 1, "iscrowd": 0}
            for fragment in fragments.get(image.name, []):
                annotations.append({"id": len(annotations) + 1, **common, **fragment, "score": image.confidence})
        categories = [{"id": number + 1, "name": name} for name, number in context.categories.items()]
        about = {"info": {"description": f"Marked by cosal ({run.method})"}, "licenses": []}
        return json.dumps({**about, "categories": categories, "images": images, "annotations": annotations}).encode()


class Yolo(Format):
    """With upright copies of the photos, because a trainer finds each label from its photo's path."""

    summary = "yolo/data.yaml"
    options = ("yolo",)
    reads_photo = True

    def path(self, entry: Entry, context: Context) -> str:
        return f"yolo/labels/{_yolo_name(entry.name)}.txt"

    def depends_on(self, entry: Entry, context: Context) -> int:
        return context.categories[entry.category]

    def render(self, marked: Marked, context: Context) -> Rendering:
        if not _is_trusted(marked.result):
            return Rendering({})
        size, lines = np.array(marked.result.shape[::-1]), []
        for instance in marked.instances:
            start, stop = np.reshape(instance.box, (2, 2))
            points = [(start + stop) / 2, stop - start] if context.options.yolo == "boxes" else instance.polygon() + 0.5
            numbers = " ".join(f"{number:.6f}" for number in (points / size).ravel())
            lines.append(f"{context.categories[marked.entry.category]} {numbers}\n")
        photo = f"yolo/images/{_yolo_name(marked.entry.name)}.jpg"
        return Rendering({self.path(marked.entry, context): "".join(lines).encode(), photo: to_jpeg(marked.pixels, 95)})

    def summarize(self, run: Run, fragments: Mapping[str, Any], context: Context) -> bytes:
        import yaml

        tops = {image.group.partition("/")[0] for image in run.images if _is_trusted(image)}
        splits = {
            split: f"images/{top}" for split, names in SPLITS.items() for top in sorted(tops) if top.lower() in names
        }
        train = splits.get("train", "images")
        names = {number: as_text(name).decode() for name, number in context.categories.items()}
        return yaml.safe_dump({"train": train, "val": train, **splits, "names": names}, sort_keys=False).encode()


def _is_trusted(result: Any) -> bool:
    """A photo that only the model called empty would train as background."""
    return bool(result.present or result.labelled)


def _yolo_name(name: str) -> str:
    """Trainers swap the last `/images/` of a path for `/labels/`, so no inner folder may have that name."""
    return re.sub(r"(?<![^/])(images_*)(?=/)", r"\1_", name)


class LabelMe(Format):
    def path(self, entry: Entry, context: Context) -> str:
        return f"labelme/{entry.name}.json"

    def depends_on(self, entry: Entry, context: Context) -> list[str]:
        return [entry.category, self._way_to_photo(entry, context)]

    def content(self, marked: Marked, context: Context) -> bytes:
        common: dict[str, Any] = {
            "label": marked.entry.category,
            "shape_type": "polygon",
            "group_id": None,
            "flags": {},
        }
        height, width = marked.result.shape
        file: dict[str, Any] = {
            "version": "5.0.0",
            "flags": {},
            "shapes": [{**common, "points": instance.polygon().tolist()} for instance in marked.instances],
            "imagePath": self._way_to_photo(marked.entry, context),
            "imageData": None,
            "imageHeight": height,
            "imageWidth": width,
        }
        return json.dumps(file).encode()

    def _way_to_photo(self, entry: Entry, context: Context) -> str:
        assert entry.path
        photo, folder = entry.path.resolve(), (context.root / self.path(entry, context)).parent
        return Path(os.path.relpath(photo, folder) if photo.drive == folder.drive else photo).as_posix()


class Csv(Format):
    summary = "results.csv"
    PHOTO_COLUMNS = ("file_name", "group", "category", "width", "height", "present", "confidence", "labelled")
    INSTANCE_COLUMNS = ("left", "top", "right", "bottom", "area")

    def render(self, marked: Marked, context: Context) -> Rendering:
        return Rendering({}, [[*instance.box, instance.area] for instance in marked.instances])

    def summarize(self, run: Run, fragments: Mapping[str, Any], context: Context) -> bytes:
        text = StringIO()
        table = csv.writer(text)
        table.writerow(["image_id", *self.PHOTO_COLUMNS, *self.INSTANCE_COLUMNS])
        for number, image in enumerate(run.images, 1):
            instances = fragments.get(image.name) or [[""] * len(self.INSTANCE_COLUMNS)]
            table.writerows([number, *self._cells(image), *instance] for instance in instances)
        return as_text("\N{BYTE ORDER MARK}" + text.getvalue())  # Without the mark, Excel garbles names.

    def _cells(self, image: Record) -> list[object]:
        """A spreadsheet would run a name that starts like a formula."""
        cells = (getattr(image, column) for column in self.PHOTO_COLUMNS)
        return [
            f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell for cell in cells
        ]
