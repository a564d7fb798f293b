"""Match a user's labels to the photos, and check them all before any long work."""

import filecmp
import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cosal.core.errors import UnreadableImageError, UsageError
from cosal.core.records import Group, ImageRecord, Label, with_each
from cosal.core.types import Shape, Source
from cosal.core.workers import Workers
from cosal.formats.groups import PHOTO_FOLDERS, Skip, folded, is_image, walk
from cosal.formats.masks import read_label_mask
from cosal.formats.photos import read_shape

if TYPE_CHECKING:
    from cosal.formats.annotations import Drawing

Labels = str | PathLike[str] | Mapping[Any, Source] | Sequence[Source | None]
"""A folder that mirrors the input, a COCO file, masks by index, path or name, or a mask or None for each photo."""


@dataclass(frozen=True, eq=False)
class LabelMatch:
    """This is one label, with the photo that it names."""

    record: ImageRecord | None
    origin: str
    """Messages call the label this."""
    key: str
    """It tells a COCO file's labels apart by their photos' file names, and is empty for other files."""
    content: "Source | Drawing"


class _Classes(NamedTuple):
    chosen: set[str]
    assumed: set[str]


class _Index:
    """Photos by what a label may call them."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self.records = [record for group in groups for record in group.records]
        self._names: dict[tuple[int, str], list[ImageRecord]] = defaultdict(list)
        for record in self.records:
            stem = _stem(record.file_name or record.name)
            for rank, name in enumerate((record.name, folded(record.file_name), folded(stem))):
                self._names[rank, name].append(record)
            top, _, below = folded(stem).partition("/")
            if top in PHOTO_FOLDERS:  # A benchmark's masks lack this level.
                self._names[4, below].append(record)
            self._names[3, folded(PurePosixPath(stem).name)].append(record)

    def holds(self, path: Path) -> bool:
        """Whether a file is one of the photos or a copy of one, as those beside LabelMe files are."""
        namesakes = (record.path for record in self._names.get((3, folded(path.stem)), []))
        return any(
            photo and photo.is_file() and path.is_file() and filecmp.cmp(path, photo, False) for photo in namesakes
        )

    def find(self, name: str, origin: str, anywhere: bool = False) -> ImageRecord | None:
        """`name` is a path below the input, with or without its extension. `anywhere` lets its folders be wrong."""
        keys = [(0, name), (1, folded(name)), (2, folded(name)), (4, folded(name))]
        if anywhere:
            parts = PurePosixPath(folded(name.replace("\\", "/"))).parts
            tails = ["/".join(parts[start:]) for start in range(len(parts))]
            keys = [(1, tail) for tail in tails] + [(2, _stem(tail)) for tail in tails] + keys
            keys += [(3, _stem(tail)) for tail in tails[-1:] if len(parts) == 1]
        found = next((self._names[key] for key in keys if key in self._names), [])
        if len(found) > 1:
            raise UsageError(
                f"label {origin} could be for {found[0].source} or {found[1].source}: "
                "name it after the photo's whole path below the input, extension included"
            )
        return found[0] if found else None


def label_files(folder: Path, skip: Skip = lambda folder: False) -> list[Path]:
    """Return the images and JSON files below a folder."""
    files = (path for _, inside in walk(folder, skip) for path in inside)
    return [path for path in files if (not skip(path) if path.suffix.lower() == ".json" else is_image(path))]


class LabelReader:
    """It matches label files to photos, and reads them."""

    def __init__(self, groups: Sequence[Group], chosen: Collection[str] = ()) -> None:
        self._index, self._chosen = _Index(groups), chosen

    def match(self, file: Path, root: Path) -> list[LabelMatch]:
        """Return a match for each label in a file that lies below `root`."""
        index, own_name = self._index, _stem(file.name if file == root else file.relative_to(root).as_posix())
        if file.suffix.lower() != ".json":
            return [] if index.holds(file) else [LabelMatch(index.find(own_name, str(file)), str(file), "", file)]
        from cosal.formats.annotations import read_drawings

        if not file.stat().st_size and not index.find(own_name, str(file)):
            return []
        return [
            LabelMatch(
                index.find(each.photo or own_name, each.origin, bool(each.photo)), each.origin, each.photo or "", each
            )
            for each in read_drawings(file) or []
        ]

    def read(self, match: LabelMatch, record: ImageRecord) -> Label:
        """Return a label as that of `record`, whichever photo it names."""
        return _read(replace(match, record=record), self._chosen)[0]


def with_label_categories(groups: Sequence[Group]) -> list[Group]:
    """Give each group the name of the one class that its labels show."""
    return list(groups)


def with_labels(
    groups: Sequence[Group],
    labels: Labels,
    chosen: Collection[str] = (),
    skip: Skip = lambda folder: False,
    are_corrections: bool = False,
) -> list[Group]:
    """Attach labels, in place of any that their photos had. `chosen` names classes, and `skip` prunes what is no label.

    Of a review's corrections there may be none, one whose photo has gone is only mentioned, and a PNG wins.
    """
    index = _Index(groups)
    if not isinstance(labels, str | PathLike | Mapping):
        if len(labels) != len(index.records):
            raise UsageError(
                f"there are {len(labels)} labels for {len(index.records)} photos: give None for those without"
            )
        labels = {place: label for place, label in enumerate(labels) if label is not None}
    found = (
        _in_mapping(labels, index) if isinstance(labels, Mapping) else _on_disk(Path(labels), LabelReader(groups), skip)
    )
    matches: dict[ImageRecord, LabelMatch] = {}
    for record, origin, content in found:
        if record is None and are_corrections:
            logging.getLogger(__name__).warning("label %s matches no photo, and is not used", origin)
        elif record is None:
            example = f"{index.records[0].name}.png"
            raise UsageError(f"label {origin} matches no photo: labels mirror the input, as {example} would")
        elif (
            record in matches
            and are_corrections
            and any(each.endswith(".png") for each in (origin, matches[record].origin))
        ):
            matches[record] = LabelMatch(record, origin, "", content) if origin.endswith(".png") else matches[record]
        elif record in matches:
            raise UsageError(f"{record.source} has two labels, {matches[record].origin} and {origin}: remove one")
        else:
            matches[record] = LabelMatch(record, origin, "", content)
    if not matches and not are_corrections and not isinstance(labels, Mapping):
        raise UsageError(f"{labels} holds no labels: give masks, LabelMe files or a COCO file")
    read = dict(zip(matches, Workers().quietly(partial(_read, chosen=chosen), list(matches.values())), strict=True))
    assumed: dict[str, set[str]] = defaultdict(set)
    for record, (_, classes) in read.items():
        assumed[record.group] |= classes.assumed
        if len(assumed[record.group]) > 1:
            listed = ", ".join(sorted(assumed[record.group])[:8])
            raise UsageError(
                f"label {matches[record].origin}: its group's labels hold several classes ({listed}): "
                "choose with --label-class"
            )
    seen = {name for _, classes in read.values() for name in classes.chosen}
    if not are_corrections and (unseen := [name for name in chosen if not seen & {name, name.lower()}]):
        raise UsageError(f"no label has the class {unseen[0]}")
    return with_each(groups, lambda record: replace(record, label=read[record][0]) if record in read else record)


_Found = Iterator[tuple[ImageRecord | None, str, "Source | Drawing"]]


def _in_mapping(labels: Mapping[Any, Source], index: _Index) -> _Found:
    by_path = {record.path: record for record in index.records}
    for key, mask in labels.items():
        if isinstance(key, Integral):
            if not -len(index.records) <= int(key) < len(index.records):
                raise UsageError(f"label {key} matches no photo: there are {len(index.records)}")
            yield index.records[int(key)], str(key), mask
        else:
            yield by_path.get(Path(key)) or index.find(str(key), str(key), anywhere=True), str(key), mask


def _on_disk(root: Path, reader: LabelReader, skip: Skip) -> _Found:
    if not root.exists():
        raise UsageError(f"{root} does not exist")
    for file in label_files(root, skip) if root.is_dir() else [root]:
        for match in reader.match(file, root):
            yield match.record, match.origin, match.content


def _read(match: LabelMatch, chosen: Collection[str]) -> tuple[Label, _Classes]:
    assert match.record
    content: Any = match.content
    try:
        if hasattr(content, "classes"):
            mask = content.mask(chosen or content.classes)
            names = _Classes(content.classes, set() if chosen else content.classes)
        else:
            mask, *both = read_label_mask(content, chosen)
            names = _Classes(*both)
    except UnreadableImageError as error:
        raise UsageError(f"label {match.origin}: {error.reason}") from error
    try:
        shape = read_shape(match.record.source)
    except UnreadableImageError:
        return Label.of(mask), names  # The photo will be named and skipped like any other.
    if not _same_proportions(mask.shape, shape):
        hint = ": it lies on its side, as in a tool that ignores EXIF" * _same_proportions(mask.shape[::-1], shape)
        raise UsageError(
            f"label {match.origin} is {mask.shape[1]} x {mask.shape[0]}, "
            f"another shape than its photo's {shape[1]} x {shape[0]}{hint}"
        )
    return Label.of(mask), names


def _same_proportions(first: tuple[int, ...], second: Shape) -> bool:
    """Allowing for a pixel's rounding on each side of the smaller."""
    small, large = sorted((first, second), key=max)
    scales = np.divide(small, large)
    return bool(abs(scales[0] - scales[1]) <= 1 / large[0] + 1 / large[1])


def _stem(name: str) -> str:
    return name.removesuffix(PurePosixPath(name).suffix)
