"""Read YOLO labels, and write a YOLO data set."""

import hashlib
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cosal.core.errors import UnreadableImageError, UsageError
from cosal.core.maps import to_jpeg
from cosal.core.polygons import polygon_of
from cosal.core.records import ImageRecord
from cosal.core.types import Shape
from cosal.formats.classes import ClassTable, read_lines, tidy
from cosal.formats.drawings import UNIT, Drawing, Outline, draw_box, draw_polygons
from cosal.formats.format import Context, Format, Marked, Rendering, as_text
from cosal.formats.manifest import Run

NAME_LISTS = ("classes.txt", "obj.names", "_darknet.labels")
LONGEST_NAME = 200  # In bytes, which leaves room for a hash and an extension.


class Yolo(Format):
    """It has upright copies of the photos, because a trainer finds each label from its photo's path."""

    summary = "yolo/data.yaml"
    options = ("yolo", "split", "min_score")
    is_data_set = needs_splits = needs_all_photos = True

    def path(self, record: ImageRecord, context: Context) -> str | None:
        split = context.splits.get(record.name)
        return split and f"yolo/labels/{split}/{flat_name(record.name)}.txt"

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


def is_yolo(text: str) -> bool:
    """Return whether a text starts as a label file does, and is no caption or list of names."""
    return bool(re.match(r"\s*[^\s,;]+(?:[ \t,;]+[-+]?[\d.][-+\d.eE]*){4}", text))


def read_yolo(text: str, path: Path, shape: Shape, names: ClassTable) -> Drawing:
    """Return a file's boxes and polygons. A last number beyond those is a detector's score."""
    outlines = []
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        (category, *values), place = line.split(), f"label {path}, line {number}"
        try:
            points = np.array(values[: len(values) // 2 * 2], float).reshape(-1, 2)
        except ValueError:
            points = np.zeros((0, 2))
        if len(points) < 2 or not np.isfinite(points).all():
            raise UsageError(f"{place}: expected a class and then a box or a polygon, with spaces and decimal points")
        if np.abs(points).max() > UNIT:
            raise UsageError(f"{place}: its numbers must run from 0 to 1, as shares of the photo's width and height")
        if numbered := re.fullmatch(r"(\d+)(?:\.0*)?", category):
            category = str(int(numbered[1]))
            if names and category not in names:
                raise UsageError(f"{place}: class {category} is not among the {len(names)} that are named beside it")
        points *= shape[::-1]
        is_box = len(points) == 2
        draw = (
            partial(draw_box, points[0] + [[-0.5], [0.5]] * points[1]) if is_box else partial(draw_polygons, [points])
        )
        outlines.append(Outline(names.get(category) or category, number, draw, is_box=is_box))
    return Drawing(str(path), shape, outlines, "")


def read_names(folder: Path) -> ClassTable:
    """Return the classes by number that a folder's data set file or list of names gives, if it has either."""
    import yaml

    for path in sorted(folder.glob("*.y*ml"), key=lambda path: (path.stem != "data", path.name)):
        try:
            content = yaml.load("\n".join(read_lines(path)), yaml.BaseLoader)  # It leaves a class called `no` as text.
        except yaml.YAMLError as error:
            raise UsageError(f"{path} cannot be read as YAML: {error}") from error
        if isinstance(content, dict) and isinstance(names := content.get("names"), list | dict):
            if "kpt_shape" in content:
                raise UsageError(f"{path} is for key points: export boxes or polygons")
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            return {str(number): tidy(str(name)) for number, name in pairs}
    lines = next(filter(None, (read_lines(folder / name) for name in NAME_LISTS)), [])
    return {str(number): tidy(name) for number, name in enumerate(filter(tidy, lines))}


def flat_name(name: str) -> str:
    """Join a photo's folders to its name. A hash keeps it apart from any other, whichever photos are added."""
    if "/" not in name:
        return name
    flat = as_text(name.replace("/", "_"))[-LONGEST_NAME:].decode(errors="ignore").lstrip(".")
    return f"{flat}-{hashlib.sha256(as_text(name)).hexdigest()[:8]}"
