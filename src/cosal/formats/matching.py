"""Find the photo that a label names, under whatever name a labelling tool gave it."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import cv2
import numpy as np

from cosal.core.errors import UsageError
from cosal.core.records import Group, ImageRecord
from cosal.core.types import Array, Source
from cosal.formats.classes import ClassTable
from cosal.formats.drawings import Drawing
from cosal.formats.groups import IMAGE_SUFFIXES
from cosal.formats.names import PHOTO_FOLDERS, absolute, folded
from cosal.formats.photos import read_photo

ROBOFLOW_NAME = re.compile(r"(?P<stem>.+?)(?:_(?P<suffix>[a-z]{3,4}))?\.rf\.[0-9a-z]{16,}", re.IGNORECASE)
# Eight digits that make a date or a counter are the user's own.
LABEL_STUDIO_PREFIX = re.compile(r"(?!(?:19|20)\d\d[01]\d[0-3]\d|000)[0-9a-f]{8}(?:-|__)")
SPLIT_FOLDER = re.compile(r"(train|val|test)(?:ing|id|idation)?[-_]?\d*")
# These folders say nothing about what their photos show.
PLAIN_FOLDER = re.compile(
    r"(?:jpeg)?images?|imgs?|photos?|pictures?|pics|frames|data(?:sets?)?|default|inputs?|raw|files|media|uploads?"
    r"|desktop|documents|downloads|content|home|users|te?mp|\.\.|[a-z]:|/"
)
ROOTS = ("upload", "home", "users")  # What lies directly in these is a project's number or a user's name.

NAME, FILE_NAME, STEM, BELOW_IMAGES, BASE_NAME, BASE_STEM, SLUG = range(7)


@dataclass(frozen=True, eq=False)
class LabelMatch:
    """This is one label, with the photo that it names."""

    record: ImageRecord | None
    origin: str
    """Messages call the label this."""
    key: str
    """It tells a COCO file's labels apart by their photos' file names, and is empty for other files."""
    content: Source | Drawing = field(repr=False)
    drawn_on: Path | None = None
    """This is where its tool keeps the photo, if that file exists."""
    table: ClassTable = field(default_factory=dict)


class PhotoIndex:
    """It finds photos by what a label may call them. A name that fits two photos is an error."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self.records = [record for group in groups for record in group.records]
        self._folders = {folded(part) for group in groups for part in group.name.split("/") if part}
        self._groups = {folded(group.name) for group in groups}
        self._paths = {absolute(record.path): record for record in self.records if record.path}
        self._names: dict[tuple[int, str], list[ImageRecord]] = defaultdict(list)
        for record in self.records:
            file_name = folded(record.file_name or record.name)
            stem = file_name.removesuffix(PurePosixPath(file_name).suffix)
            base_name, base_stem = file_name.rpartition("/")[2], stem.rpartition("/")[2]
            keys = {NAME: record.name, FILE_NAME: file_name, STEM: stem}
            keys |= {BASE_NAME: base_name, BASE_STEM: base_stem, SLUG: _slug(base_stem)}
            top, _, below = stem.partition("/")
            if top in PHOTO_FOLDERS:  # A benchmark's masks lack this level.
                keys[BELOW_IMAGES] = below
            for key in keys.items():
                self._names[key].append(record)

    def at(self, path: Path) -> ImageRecord | None:
        return self._paths.get(absolute(path))

    def holds(self, path: Path) -> bool:
        """Return whether a file is one of the photos or a copy of one, as those beside LabelMe files are."""
        namesakes = [*self._names.get((BASE_STEM, folded(path.stem)), []), *self._renamed(folded(path.name))]
        return any(is_same_file(path, record.source) for record in namesakes)

    def mirrored(self, name: str, origin: str) -> ImageRecord | None:
        """Return the photo at this path below the input, which may lack its extension."""
        keys = [(NAME, name), *((kind, folded(name)) for kind in (FILE_NAME, STEM, BELOW_IMAGES))]
        return _only(next((self._names[key] for key in keys if key in self._names), []), origin)

    def anywhere(self, name: str, origin: str, folder: str = "", original: str = "") -> ImageRecord | None:
        """Return the photo at a path from a tool or another machine, unless its folders say that it is another.

        The label's own file lies in `folder`. `original` is the photo's name before the tool changed it.
        """
        name = unquote(name.partition("?d=")[2]) if "?d=" in name else name  # Label Studio's local storage
        name = name.replace("\\", "/")
        if folder and "/" not in name and folded(folder) in self._groups:
            name = f"{folder}/{name}"
        *folders, base = PurePosixPath(folded(name)).parts or ("",)
        if exact := self._names.get((NAME, name)) or self._names.get((FILE_NAME, "/".join([*folders, base]))):
            return _only(exact, origin)
        for namesakes in (self._called(base), self._called(folded(original)), self._renamed(base)):
            ranks = {
                record: (*fit, folded(record.file_name).rpartition("/")[2] == base)
                for record in namesakes
                if (fit := self._fit(folders, record))
            }
            if ranks:
                best = max(ranks.values())
                return _only([record for record, rank in ranks.items() if rank == best], origin)
        return None

    def _called(self, base: str) -> list[ImageRecord]:
        keys = [(BASE_NAME, base), (BASE_STEM, _stem(base)), (BASE_STEM, base)]
        return list(dict.fromkeys(record for key in keys for record in self._names.get(key, [])))

    def _renamed(self, base: str) -> list[ImageRecord]:
        """Return the photos that Roboflow or Label Studio may have given this name."""
        if found := ROBOFLOW_NAME.fullmatch(_stem(base)):
            base = f"{found['stem']}.{found['suffix'] or 'jpg'}"
        elif found := LABEL_STUDIO_PREFIX.match(base):
            base = unquote(base[found.end() :])
        else:
            return []
        # Both replace spaces and punctuation, so two photos can become one name.
        namesakes = self._names.get((SLUG, _slug(_stem(base))), [])
        suffix = PurePosixPath(base).suffix
        return [record for record in namesakes if folded(record.file_name).endswith(suffix)] or namesakes

    def _fit(self, folders: Sequence[str], record: ImageRecord) -> tuple[bool, int] | None:
        """Return whether a label's folders are the photo's below the input, and how many agree. None is a conflict."""
        group = PurePosixPath(folded(record.file_name)).parts[:-1]
        if tuple(folders) == group:
            return True, 0
        real = [folded(part) for part in absolute(record.path).parts[:-1]] if record.path else list(group)
        pairs = list(zip(reversed(folders), reversed(real), strict=False))
        shared = next((place for place, (first, second) in enumerate(pairs) if first != second), len(pairs))
        splits = [{found[1] for found in map(SPLIT_FOLDER.fullmatch, each[-2:]) if found} for each in (folders, real)]
        if all(splits) and splits[0].isdisjoint(splits[1]):
            return None
        said = _subject(folders)
        is_anonymous = not real or (_is_plain(real[-1]) and not shared and not _subject(group))
        # A photo in `photos/` may have come from any folder, but not from another group's.
        if said and said != _subject(real) and (not is_anonymous or said in self._folders):
            return None
        # Above the folders that agree, it may still name another group: `north/cups` for `south/cups`.
        if shared < min(len(group), len(folders)) and not any(map(_is_plain, pairs[shared])):
            return None
        return False, shared


def is_same_file(path: Path, photo: Source) -> bool:
    return (
        isinstance(photo, Path | str) and path.is_file() and Path(photo).is_file() and filecmp.cmp(path, photo, False)
    )


def similarity(first: Source, second: Source) -> float:
    """Return the correlation of two pictures stretched to one shape, or 0 if one fits better flipped or turned."""
    one, other = _thumbnail(first), _thumbnail(second)
    if not one.any() and not other.any():
        return 1.0
    turns = [np.rot90(each, count) for each in (other, other.T) for count in range(4)]
    straight, *others = (float(np.sum(one * each)) for each in turns)
    return straight if straight >= max(others) - 0.01 else 0.0


def _thumbnail(source: Source) -> Array:
    grey = read_photo(source, 256).pixels.mean(axis=2)
    small = cv2.resize(grey, (32, 32), interpolation=cv2.INTER_AREA)
    small -= small.mean()
    return small / max(float(np.linalg.norm(small)), 1e-6)


def _subject(folders: Sequence[str]) -> str:
    """Return the nearer of the last two folders that may say what its photos show, if either does."""
    for place in range(len(folders) - 1, max(len(folders) - 3, -1), -1):
        if not _is_plain(folders[place]) and not (place and folders[place - 1] in ROOTS):
            return folders[place]
    return ""


def _is_plain(folder: str) -> bool:
    return bool(PLAIN_FOLDER.fullmatch(folder) or SPLIT_FOLDER.fullmatch(folder))


def _only(found: Sequence[ImageRecord], origin: str) -> ImageRecord | None:
    if len(found) > 1:
        raise UsageError(
            f"label {origin} could be for {found[0].source} or {found[1].source}: "
            "name it after the photo's whole path below the input, extension included"
        )
    return found[0] if found else None


def _stem(name: str) -> str:
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) if suffix in IMAGE_SUFFIXES else name


def _slug(stem: str) -> str:
    return re.sub(r"[\W_]+", "-", stem).strip("-")
