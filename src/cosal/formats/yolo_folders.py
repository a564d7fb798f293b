"""Find the photo and the class names that belong to a YOLO label, in the folders that each tool lays out."""

import re
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from cosal.core.errors import UnreadableImageError, UsageError
from cosal.core.records import ImageRecord
from cosal.formats.matching import SPLIT_FOLDER, LabelMatch, PhotoIndex
from cosal.formats.photos import read_shape
from cosal.formats.yolo import flat_name, is_yolo, read_names, read_yolo

CVAT_FOLDER = re.compile(r"obj_\w+_data")


class YoloFolders:
    def __init__(self, index: PhotoIndex) -> None:
        self._index, self._names_in = index, cache(read_names)
        self._has_labels = cache(lambda folder: any(is_yolo(_text(each)) for each in folder.glob("*.txt")))

    def match(self, file: Path, below: PurePosixPath) -> list[LabelMatch]:
        """Return the label in a text file, if it is one. `below` is its path below the folder that the user gave."""
        text, origin = _text(file), str(file)
        if not is_yolo(text):
            if "\0" in text and self._photo_of(file, below, None):
                raise UsageError(f"label {origin} is not UTF-8 text: save it so")
            # CVAT also writes an empty file for each photo that nobody has got to yet.
            if text.strip() or any(map(CVAT_FOLDER.fullmatch, file.parent.parts)) or not self._has_labels(file.parent):
                return []
        copy = _copy_of(file)
        record, shape = self._photo_of(file, below, copy), (1000, 1000)
        if record is None and not text.strip():
            return []
        with suppress(UnreadableImageError):  # The photo will be named and skipped like any other.
            shape = read_shape(record.source) if record else shape
        # The list of names lies above the folders that only sort the labels.
        folders = list(file.absolute().parents)
        depth = len(below.parts)
        while depth < len(folders) and _only_sorts(folders[depth - 1].name):
            depth += 1
        names = next(filter(None, map(self._names_in, folders[:depth])), {})
        return [LabelMatch(record, origin, "", read_yolo(text, file, shape, names), copy)]

    def is_photo(self, file: Path) -> bool:
        """Return whether an image is a tool's copy of a photo, which lies beside its label."""
        return file.with_suffix(".txt").is_file() and self._has_labels(file.parent)

    def _photo_of(self, file: Path, below: PurePosixPath, copy: Path | None) -> ImageRecord | None:
        index, origin = self._index, str(file)
        folders = [part for part in below.parts[:-1] if part != "labels" and not CVAT_FOLDER.fullmatch(part)]
        name = "/".join([*folders, file.stem])
        found = (copy and index.at(copy)) or index.mirrored(name, origin) or self._exported.get(file.stem)
        return found or index.anywhere(name, origin)

    @cached_property
    def _exported(self) -> dict[str, ImageRecord]:
        """Return the photos of subfolders by the names that cosal's own export gives them."""
        return {flat_name(each.name): each for each in self._index.records if "/" in each.name}


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}") from error


def _only_sorts(folder: str) -> bool:
    return bool(folder == "labels" or SPLIT_FOLDER.fullmatch(folder) or CVAT_FOLDER.fullmatch(folder))


def _copy_of(file: Path) -> Path | None:
    """Return the photo that a trainer would take for a label: beside it, or below `images` in place of `labels`."""
    above, found, below = file.absolute().as_posix().rpartition("/labels/")
    places = [Path(f"{above}/images/{below}") if found else file, file]
    photos = (place.with_suffix(suffix) for place in places for suffix in (".jpg", ".JPG", ".jpeg", ".png", ".webp"))
    return next(filter(Path.is_file, photos), None)
