"""Write a YOLO data set."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from cosal.core.maps import to_jpeg
from cosal.core.polygons import polygon_of
from cosal.core.records import ImageRecord
from cosal.formats.format import Context, Format, Marked, Rendering, Run, as_text

SPLITS = {"train": ("train",), "val": ("val", "valid", "validation"), "test": ("test",)}


class Yolo(Format):
    """With upright copies of the photos, because a trainer finds each label from its photo's path."""

    summary = "yolo/data.yaml"
    options = ("yolo",)
    reads_photo = True

    def path(self, record: ImageRecord, context: Context) -> str:
        return f"yolo/labels/{_yolo_name(record.name)}.txt"

    def depends_on(self, record: ImageRecord, context: Context) -> int:
        return context.categories[record.category]

    def render(self, marked: Marked, context: Context) -> Rendering:
        if not _is_trusted(marked.result):
            return Rendering({})
        size, lines = np.array(marked.result.shape[::-1]), []
        for instance in marked.result.instances:
            start, stop = np.reshape(instance.box, (2, 2))
            points = (
                [(start + stop) / 2, stop - start] if context.options.yolo == "boxes" else polygon_of(instance) + 0.5
            )
            numbers = " ".join(f"{number:.6f}" for number in (points / size).ravel())
            lines.append(f"{context.categories[marked.record.category]} {numbers}\n")
        photo = f"yolo/images/{_yolo_name(marked.record.name)}.jpg"
        return Rendering(
            {self.path(marked.record, context): "".join(lines).encode(), photo: to_jpeg(marked.pixels, 95)}
        )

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
