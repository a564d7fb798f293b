"""Attach a user's labels to the photos, and check them all before any long work."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from numbers import Integral
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from cosal.core.errors import UnreadableImageError, UsageError
from cosal.core.instances import union
from cosal.core.maps import resize_mask
from cosal.core.records import Group, ImageRecord, Label, with_each
from cosal.core.types import Shape, Source
from cosal.core.workers import Workers
from cosal.formats.classes import class_key, is_value, read_class_table, with_label_categories
from cosal.formats.coco import read_coco
from cosal.formats.companions import Companion, read_companion
from cosal.formats.drawings import Drawing, read_json
from cosal.formats.groups import Skip, is_image, walk
from cosal.formats.labelme import read_labelme
from cosal.formats.masks import read_label_mask, read_mask
from cosal.formats.matching import ROBOFLOW_NAME, LabelMatch, PhotoIndex, is_same_file, similarity
from cosal.formats.photos import read_shape
from cosal.formats.yolo_folders import YoloFolders

Labels = str | PathLike[str] | Mapping[Any, Source] | Sequence[Source | None]
"""Labels are a folder that mirrors the input, a COCO file, masks by index, path or name, or a mask or None each."""

CLASS_MASKS = "SegmentationClass"  # CVAT's and PASCAL's folder. Its neighbours hold instance masks and photos.
# A tool's copy of a photo must correlate with it this well. A stretched one needs more, to rule out black margins.
SAME_PICTURE, SAME_WHEN_STRETCHED = 0.6, 0.95


class _Reading(NamedTuple):
    label: Label
    classes: set[str]
    """These are the keys of the classes that it shows as the object."""
    answered: set[str]
    """These are the keys of the chosen classes that it has."""
    white: str | None
    """It says what white means in a mask."""
    paint: str | None = None
    surrounds: bool = False


def label_files(folder: Path, skip: Skip = lambda folder: False) -> list[Path]:
    """Return the images, JSON files and text files below a folder."""
    files = (path for _, inside in walk(folder, skip) for path in inside if not skip(path))
    return [path for path in files if path.suffix.lower() in (".json", ".txt") or is_image(path)]


class LabelReader:
    """It matches label files to photos, and reads them. `chosen` names the classes that are wanted.

    cosal's own black-and-white masks count as they are. Where a file `may_be_inverted`, a white frame is questioned.
    """

    def __init__(self, groups: Sequence[Group], chosen: Collection[str] = (), may_be_inverted: bool = False) -> None:
        self._index, self._may_be_inverted = PhotoIndex(groups), may_be_inverted
        self._names, self._chosen = chosen, {class_key(name) for name in chosen}
        self._table_in, self._is_photo_folder = cache(read_class_table), cache(_is_photo_folder)
        self._yolo = YoloFolders(self._index)

    def match(self, file: Path, root: Path) -> list[LabelMatch]:
        """Return a match for each label in a file that lies below `root`, or is `root`."""
        below = PurePosixPath(file.name if file == root else file.relative_to(root).as_posix())
        companion = None if file == root else read_companion(file)
        if file.suffix.lower() == ".json":
            return self._match_drawings(file, below, companion)
        if companion and companion.fits_its_mask():
            return []
        if file.suffix.lower() == ".txt":
            return self._yolo.match(file, below)
        folders = file.parents[: len(below.parts)]
        if self._index.holds(file) or any(map(self._is_photo_folder, folders[:-1])) or self._yolo.is_photo(file):
            return []
        return self._match_mask(file, below, folders)

    def read(self, matches: Mapping[ImageRecord, LabelMatch], must_answer: bool = False) -> dict[ImageRecord, Label]:
        """Read each record's label, whichever photo it names. With `must_answer`, each chosen class has to occur."""
        readings = Workers().quietly(lambda record: self._read(matches[record], record), list(matches))
        read = dict(zip(matches, readings, strict=True))
        is_several = not self._chosen and _has_several_classes(read)
        _check_together(matches, read, self._chosen, is_several)
        answered = {key for reading in readings for key in reading.answered}
        if must_answer and (unseen := [name for name in self._names if class_key(name) not in answered]):
            raise UsageError(f"no label has the class {unseen[0]}")
        return {
            record: reading.label if is_several else _without_values(reading.label, matches[record])
            for record, reading in read.items()
        }

    def _match_drawings(self, file: Path, below: PurePosixPath, companion: Companion | None) -> list[LabelMatch]:
        index, own_name = self._index, str(below.with_suffix(""))
        is_unrelated = file.is_file() and not file.stat().st_size and not index.mirrored(own_name, str(file))
        content = None if is_unrelated else read_json(file)
        if isinstance(content, dict) and "shapes" in content:
            drawing = replace(read_labelme(content, file), is_reclassed=bool(companion and companion.is_reclassed))
            if companion and not companion.is_edited and companion.mask.exists():
                if not companion.fits_its_mask():
                    return []
                drawing = replace(drawing, exact_mask=companion.mask)
            record = index.mirrored(own_name, drawing.origin)
            return [LabelMatch(record, drawing.origin, "", drawing, _existing(file.parent, drawing.photo))]
        if not isinstance(content, dict) or "annotations" not in content:
            return []
        matches, folder = [], "/".join(below.parts[:-1])
        for each in read_coco(content, file):
            copy = _existing(file.parent, each.photo) or _existing(file.parent.parent / "images/default", each.photo)
            record = (copy and index.at(copy)) or index.anywhere(each.photo, each.origin, folder, each.original_name)
            matches.append(LabelMatch(record, each.origin, each.photo, each, copy))
        return matches

    def _match_mask(self, file: Path, below: PurePosixPath, folders: Sequence[Path]) -> list[LabelMatch]:
        index, origin, stem = self._index, str(file), file.stem.removesuffix("_mask")
        is_roboflows = bool(ROBOFLOW_NAME.fullmatch(stem))
        beside = (f"{file.stem}_mask.png", "_annotations.coco.json")
        if is_roboflows and stem == file.stem and any(_existing(file.parent, name) for name in beside):
            return []
        place = PurePosixPath(*(part for part in below.parts[:-1] if part != CLASS_MASKS))
        record = index.mirrored(str(place / file.stem), origin) or index.mirrored(str(place / stem), origin)
        if record is None and is_roboflows:  # Its folders are Roboflow's own splits.
            record = index.anywhere(stem, origin)
        tables = (self._table_in(folder.parent if folder.name == CLASS_MASKS else folder) for folder in folders)
        copy = _existing(file.parent, f"{stem}.jpg") if is_roboflows and stem != file.stem else None
        return [LabelMatch(record, origin, "", file, copy, next(filter(None, tables), {}))]

    def _read(self, match: LabelMatch, record: ImageRecord) -> _Reading:
        if isinstance(match.content, Drawing):
            instances = match.content.instances(self._chosen)
            mask, classes = union(instances, match.content.shape), {each.category for each in instances}
            if match.content.exact_mask and not self._chosen:
                mask = read_mask(match.content.exact_mask)
            answered, white, paint, surrounds = set(map(class_key, classes)), None, None, False
        else:
            may_be_inverted = self._may_be_inverted and isinstance(match.content, str | PathLike)
            try:
                mask, instances, classes, answered, white, paint, surrounds = read_label_mask(
                    match.content, self._chosen, match.table, may_be_inverted
                )
            except UnreadableImageError as error:
                raise UsageError(f"label {match.origin}: {error.reason}") from error
        keys = set(map(class_key, classes))
        if (shape := _fitted_shape(match, record, (mask.shape[0], mask.shape[1]))) != mask.shape:
            mask, instances = resize_mask(mask, shape), [*filter(None, (each.resized(shape) for each in instances))]
        is_reclassed = isinstance(match.content, Drawing) and match.content.is_reclassed
        return _Reading(
            replace(Label.of(mask, instances), is_reclassed=is_reclassed), keys, answered, white, paint, surrounds
        )


def with_labels(
    groups: Sequence[Group], labels: Labels, chosen: Collection[str] = (), skip: Skip = lambda folder: False
) -> list[Group]:
    """Attach labels to their photos. `chosen` names classes, and `skip` prunes the paths that are no labels."""
    reader = LabelReader(groups, chosen, may_be_inverted=True)
    matches: dict[ImageRecord, LabelMatch] = {}
    for match in _matches(labels, reader, skip):
        record, origin = match.record, match.origin
        if record is None:
            raise UsageError(f"label {origin} matches no photo: {_advice(match, groups[0].records[0])}")
        if record in matches:
            raise UsageError(f"{record.source} has two labels, {matches[record].origin} and {origin}: remove one")
        matches[record] = match
    if not matches and isinstance(labels, str | PathLike):
        raise UsageError(f"{labels} holds no labels: give masks, LabelMe or YOLO files, or a COCO file")
    read = reader.read(matches, must_answer=True)
    return with_label_categories(
        with_each(groups, lambda each: replace(each, label=read[each]) if each in read else each)
    )


def _matches(labels: Labels, reader: LabelReader, skip: Skip) -> Iterator[LabelMatch]:
    if isinstance(labels, str | PathLike):
        root = Path(labels)
        if not root.exists():
            raise UsageError(f"{root} does not exist")
        for file in label_files(root, skip) if root.is_dir() else [root]:
            yield from reader.match(file, root)
        return
    index, count = reader._index, len(reader._index.records)
    if not isinstance(labels, Mapping):
        if len(labels) != count:
            raise UsageError(f"there are {len(labels)} labels for {count} photos: give None for those without")
        labels = {place: label for place, label in enumerate(labels) if label is not None}
    for key, mask in labels.items():
        if not isinstance(key, Integral):
            yield LabelMatch(index.at(Path(key)) or index.anywhere(str(key), str(key)), str(key), "", mask)
        elif -count <= int(key) < count:
            yield LabelMatch(index.records[int(key)], str(key), "", mask)
        else:
            raise UsageError(f"label {key} matches no photo: there are {count}")


def _has_several_classes(read: Mapping[ImageRecord, _Reading]) -> bool:
    shown: dict[str, set[str]] = defaultdict(set)
    for record, reading in read.items():
        shown[record.group] |= reading.classes
    return any(len(each) > 1 for each in shown.values()) or any(record.is_mixed for record in read)


def _check_together(
    matches: Mapping[ImageRecord, LabelMatch],
    read: Mapping[ImageRecord, _Reading],
    chosen: Collection[str],
    is_several: bool,
) -> None:
    """Refuse labels that are clear one by one but not together, or that are in doubt with no other to settle it."""
    plain = {reading.paint for reading in read.values() if reading.paint and not reading.surrounds}
    for record, reading in read.items():
        if reading.surrounds and reading.paint not in plain:
            raise UsageError(
                f"label {matches[record].origin}: {reading.paint} surrounds it like a background: "
                f"say which is the object, --label-class '#000000' or '{reading.paint}'"
            )
    named = {record.group for record, reading in read.items() if reading.label.instances}
    for record, reading in read.items():
        if (
            reading.white == "void"
            and reading.label.instances
            and not (chosen or is_several)
            and all(map(is_value, reading.classes))
        ):
            raise UsageError(
                f"label {matches[record].origin}: it holds several classes ({min(reading.classes)} and its highest "
                "value), one of which may be void: choose with --label-class"
            )
        if is_several and record.group in named and reading.white == "object":
            raise UsageError(
                f"label {matches[record].origin} names no class, while other labels tell several apart: "
                "give its object a class, or choose one with --label-class"
            )
    whites = {reading.white: matches[record].origin for record, reading in read.items()}
    if "object" in whites and "void" in whites:
        raise UsageError(
            f"label {whites['object']} holds only white, which is void in {whites['void']}: "
            "paint it with its class number, or black if the object is absent"
        )


def _is_photo_folder(folder: Path) -> bool:
    """Return whether a folder of a tool's export holds its copies of the photos, or its masks a second time."""
    if folder.name == "images":
        return any(
            any(folder.parent.glob(each)) for each in ("result.json", "annotations/instances_*.json", "labels/**/*.txt")
        )
    is_neighbour = folder.name != CLASS_MASKS and folder.name.startswith(("Segmentation", "JPEGImages"))
    return is_neighbour and (folder.parent / CLASS_MASKS).is_dir()


def _existing(folder: Path, name: str) -> Path | None:
    path = folder / name.replace("\\", "/")
    return path if os.path.isfile(path) else None  # noqa: PTH113 (it takes any text, however long)


def _advice(match: LabelMatch, example: ImageRecord) -> str:
    if re.search(r"task-\d+-annotation-\d+", match.origin):
        return "Label Studio's brush masks do not name their photos, so export them as COCO"
    if match.key:
        return f"its folder and file name must be a photo's, as in {example.file_name or example.name}"
    return f"labels mirror the input, as {example.name}.png would"


def _without_values(label: Label, match: LabelMatch) -> Label:
    """A lone number or colour is no name, and a mask that has only such counts as a plain one."""
    instances = [replace(each, category="") if is_value(each.category) else each for each in label.instances]
    is_plain = not isinstance(match.content, Drawing) and not any(each.category for each in instances)
    return replace(label, instances=() if is_plain else tuple(instances))


def _fitted_shape(match: LabelMatch, record: ImageRecord, own: Shape) -> Shape:
    """Return the size at which a label fits its photo: its own, unless its tool stretched the photo."""
    try:
        shape = read_shape(record.source)
    except UnreadableImageError:
        return own  # The photo will be named and skipped like any other.
    fits, copy = _same_proportions(own, shape), match.drawn_on
    if copy and not is_same_file(copy, record.source):
        with suppress(UnreadableImageError):  # An unreadable copy says nothing either way.
            is_stretched = not fits and read_shape(copy) == own
            if similarity(copy, record.source) < (SAME_WHEN_STRETCHED if is_stretched else SAME_PICTURE):
                raise UsageError(
                    f"label {match.origin} was drawn on {copy}, which is another picture than {record.source}, "
                    "or a flipped, cropped or padded copy"
                )
            if is_stretched:
                return shape
    if fits:
        return own
    hint = ": it lies on its side, as in a tool that ignores EXIF" * _same_proportions(own[::-1], shape)
    hint = hint or ": keep Roboflow's photos beside it, or export without resizing" * (".rf." in match.origin)
    raise UsageError(
        f"label {match.origin} is {own[1]} x {own[0]}, another shape than its photo's {shape[1]} x {shape[0]}{hint}"
    )


def _same_proportions(first: Shape, second: Shape) -> bool:
    """Return whether two shapes agree, allowing for a pixel's rounding on each side of the smaller."""
    small, large = sorted((first, second), key=max)
    scales = np.divide(small, large)
    return bool(abs(scales[0] - scales[1]) <= 1 / large[0] + 1 / large[1])
