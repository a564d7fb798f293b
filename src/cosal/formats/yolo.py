"""Write a YOLO data set."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from cosal.core.errors import UnreadableImageError
from cosal.core.maps import to_jpeg
from cosal.core.polygons import polygon_of
from cosal.core.records import ImageRecord
from cosal.formats.format import Context, Format, Marked, Rendering, as_text
from cosal.formats.manifest import Run

LONGEST_NAME = 200  # In bytes, which leaves room for a hash and an extension.


class Yolo(Format):
    """It has upright copies of the photos, because a trainer finds each label from its photo's path."""

    summary = "yolo/data.yaml"
    options = ("yolo", "split")
    needs_splits = True

    def path(self, record: ImageRecord, context: Context) -> str | None:
        split = context.splits.get(record.name)
        return split and f"yolo/labels/{split}/{_flat_name(record.name)}.txt"

    def depends_on(self, record: ImageRecord, context: Context) -> list[str]:
        return [record.category, context.categories_digest]

    def render(self, marked: Marked, context: Context) -> Rendering:
        label = self.path(marked.record, context)
        if label is None:
            return Rendering({})
        size, lines = np.array(marked.result.shape[::-1]), []
        for instance in marked.result.instances:
            start, stop = np.reshape(instance.box, (2, 2))
            is_box = context.options.yolo == "boxes"
            points = [(start + stop) / 2, stop - start] if is_box else polygon_of(instance) + 0.5
            numbers = " ".join(f"{number:.6f}" for number in (points / size).ravel())
            lines.append(f"{context.categories[instance.category]} {numbers}\n")
        files = {label: "".join(lines).encode()}
        photo = f"yolo/images/{label.removeprefix('yolo/labels/').removesuffix('.txt')}.jpg"
        try:
            return Rendering(files | {photo: to_jpeg(marked.pixels, 95)})
        except UnreadableImageError as error:
            return Rendering(files, failure=error.reason, reuses=photo)

    def summarize(self, run: Run, fragments: Mapping[str, Any], context: Context) -> bytes:
        import yaml

        used = set(context.splits.values())
        # Trainers insist on a validation set, so a user who asks for none gets the training photos.
        folders = {"train": "train", "val": "val" if context.options.split or "val" in used else "train"}
        folders |= {"test": "test"} if "test" in used else {}
        names = {number: as_text(name).decode() for name, number in context.categories.items()}
        content = {split: f"images/{folder}" for split, folder in folders.items()} | {"names": names}
        return yaml.safe_dump(content, sort_keys=False).encode()

    def warnings(self, run: Run, context: Context) -> list[str]:
        used = set(context.splits.values())
        if "train" not in used:
            return [
                "yolo has no photo to train on: it takes those that show the object and lie in no val or test folder"
            ]
        if context.options.split and "val" not in used:
            return ["yolo has no photo to validate on, since no class has two that differ: add some, or use --split 0"]
        return []


def _flat_name(name: str) -> str:
    """Join a photo's folders to its name. A hash keeps it apart from any other, whichever photos are added."""
    if "/" not in name:
        return name
    flat = as_text(name.replace("/", "_"))[-LONGEST_NAME:].decode(errors="ignore").lstrip(".")
    return f"{flat}-{hashlib.sha256(as_text(name)).hexdigest()[:8]}"
