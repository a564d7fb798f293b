"""Find the photos, sort them into groups, and give each a name that no other has."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from cosal.core.errors import UsageError
from cosal.core.records import Group, ImageRecord, with_each
from cosal.core.types import Source
from cosal.formats.images import DANGLING, RAW_SUFFIXES, is_dangling, is_photo_inside

# Formats that cosal cannot read are listed too, so that such photos are named as skipped, not passed over.
IMAGE_SUFFIXES = RAW_SUFFIXES | {
    f".{suffix}"
    for family in ("jpg jpeg jpe jfif png webp avif heic heif hif", "bmp gif tif tiff ppm pgm pbm pnm jp2 jxl")
    for suffix in family.split()
}
LEFTOVER_ENDINGS = ("~", ".bak", ".tmp", ".part", ".crdownload", ".thm", "_original")
SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
PHOTO_FOLDERS = {"image", "images"}
MASK_FOLDERS = {"mask", "masks", "gt", "gts", "groundtruth", "ground_truth", "binary", "instance", "segmentationobject"}
SPLIT_FOLDER = re.compile(
    r"(?:(?P<train>train|training|trainval)|(?P<val>val|valid|validation)|(?P<test>test|testing))"
    r"(?:[-_ ]?(?:\d{4}|set|data|images?))?",
    re.IGNORECASE,
)

Skip = Callable[[Path], bool]


def find_groups(inputs: Sequence[Path], skip: Skip = lambda folder: False) -> list[Group]:
    """Return a group for each folder of photos, and one for all files named directly. `skip` prunes subfolders."""
    for path in inputs:
        if not path.exists():
            raise UsageError(f"{path}: {DANGLING}" if is_dangling(path) else f"{path} does not exist")
    distinct = {absolute(path): path for path in inputs}.values()
    folders = [path for path in distinct if path.is_dir()]
    files = [path for path in distinct if not path.is_dir()]
    groups = [_group("", dict(zip(_shortest_names(files), files, strict=True)))] if files else []
    for folder, top in zip(folders, _shortest_names(folders), strict=True):
        found = [
            _group(_join(top if len(distinct) > 1 else "", name), photos)
            for name, inside in walk(folder, skip)
            if (photos := {path.name: path for path in inside if is_image(path) or _is_folder(path)})
        ]
        if not found:
            raise UsageError(f"{folder} holds no images")
        groups += found
    if clashes := [name for name, count in Counter(group.name for group in groups).items() if count > 1]:
        raise UsageError(f"two inputs would both write to {clashes[0]}: run them into separate folders")
    return _with_splits(groups, [*folders, *{file.parent for file in files}])


def group_of(sources: Sequence[Source]) -> Group:
    """Return a caller's list as one group, in its own order."""
    if len(sources) == 0:
        raise UsageError("no photos were given")
    records = (ImageRecord(source, str(index)) for index, source in enumerate(sources))
    return Group(
        "",
        tuple(replace(each, name=each.path.stem, file_name=each.path.name) if each.path else each for each in records),
    )


def walk(root: Path, skip: Skip = lambda folder: False) -> Iterator[tuple[str, list[Path]]]:
    """Yield each folder's name below `root` and its files, without hidden ones or a benchmark's masks.

    A folder that cannot be listed, or a link to a missing one, is given as its own only file. It stands in for its
    photos, and is named and skipped as they would be.
    """
    seen, real_root = set(), root.resolve()
    waiting = [(root, "")]
    while waiting:
        folder, name = waiting.pop()
        if name and is_dangling(folder):
            yield name, [folder]
            continue
        real = folder.resolve()
        # A link back into the tree, or to a folder above it, would show the same photos again or never end.
        if real in seen or (
            name and folder.is_symlink() and (real.is_relative_to(real_root) or real_root.is_relative_to(real))
        ):
            continue
        seen.add(real)
        try:
            children = sorted(child for child in folder.iterdir() if not child.name.startswith("."))
        except OSError as error:
            if not name:
                raise UsageError(f"cannot list {folder}: {error.strerror}") from error
            yield name, [folder]
            continue
        folders = dict.fromkeys(filter(_is_folder, children))
        yield name, [child for child in children if child not in folders]
        pruned = MASK_FOLDERS if PHOTO_FOLDERS & {child.name.lower() for child in folders} else ()
        waiting += [
            (child, _join(name, child.name))
            for child in reversed(folders)
            if not (child.name.lower() in pruned or child.name in SYSTEM_FOLDERS or skip(child))
        ]


def is_image(path: Path) -> bool:
    if path.suffix.lower() in IMAGE_SUFFIXES or path.is_dir():
        return True
    return not path.name.endswith(LEFTOVER_ENDINGS) and is_photo_inside(path)


def folded(name: str) -> str:
    """Return one spelling for all names that macOS or Windows would take for one."""
    return unicodedata.normalize("NFC", name).casefold()


def absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (links keep their names)


def find_counterparts(names: Sequence[str], folder: Path, what: str) -> list[Path]:
    """Return each name's image in a folder that mirrors the tree, whatever its extension."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    exact = {record.name: record.path for group in find_groups([folder]) for record in group.records}
    loose = {folded(name): path for name, path in exact.items()}
    found = [exact.get(name) or loose.get(folded(name)) for name in names]
    if missing := [name for name, path in zip(names, found, strict=True) if path is None]:
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        raise UsageError(f"{folder} has no single {what} for {', '.join(missing[:5])}{more}")
    return [path for path in found if path]


def with_proposals(
    groups: Sequence[Group], proposals: Mapping[str, str | os.PathLike[str] | Sequence[Source]]
) -> list[Group]:
    """Attach the user's saliency maps: for each title, a folder that mirrors the tree or one map a photo."""
    names = [record.name for group in groups for record in group.records]
    columns: dict[str, Iterator[Source]] = {}
    for title, maps in proposals.items():
        if isinstance(maps, str | os.PathLike):
            maps = find_counterparts(names, Path(maps), "map")
        if len(maps) != len(names):
            raise UsageError(f"proposal {title} has {len(maps)} maps for {len(names)} photos")
        columns[title] = iter(maps)
    return with_each(
        groups, lambda record: replace(record, proposals={title: next(maps) for title, maps in columns.items()})
    )


def _group(name: str, files: Mapping[str, Path]) -> Group:
    """Name photos by their stems, except that those which would clash keep their extensions."""
    stems = {file: str(PurePosixPath(file).with_suffix("")) for file in files}
    while True:
        uses = Counter(map(folded, stems.values()))
        clashing = [file for file, stem in stems.items() if uses[folded(stem)] > 1 and stem != file]
        if not clashing:
            break
        stems.update({file: file for file in clashing})
    return Group(
        name,
        tuple(ImageRecord(files[file], _join(name, stem), _join(name, file), name) for file, stem in stems.items()),
    )


def _is_folder(path: Path) -> bool:
    """Tell whether a path is a folder, or may be a link to one on a drive that is not plugged in."""
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where permission is lacking)
        return True
    return path.suffix.lower() not in IMAGE_SUFFIXES and not path.name.endswith(LEFTOVER_ENDINGS) and is_dangling(path)


def _with_splits(groups: Sequence[Group], inputs: Sequence[Path]) -> list[Group]:
    """Give each photo the class and the split that its folders state."""
    paths = [[record.path for record in group.records if record.path] for group in groups]
    stand_ins = {files[0] for files in paths if _is_folder(files[0])}
    homes = {folder: absolute(folder) for folder in {path.parent for files in paths for path in files}}
    tree = _Tree(
        {homes[path.parent] for files in paths for path in files if path not in stand_ins},
        set(map(absolute, stand_ins)),
        list(map(absolute, inputs)),
    )
    splits = {folder: tree.split_of(home) for folder, home in homes.items()}
    categories = {files[0]: tree.category_of(_common_folder(files)) for files in paths if files[0] not in stand_ins}
    borrowed = min(categories.values(), default="object")  # A stand-in must not add a class to the exports.
    changed = []
    for group, files in zip(groups, paths, strict=True):
        sides = ["" if path in stand_ins else splits[path.parent] for path in files]
        category = categories.get(files[0], borrowed)
        records = zip(group.records, sides, strict=True)
        changed.append(Group(group.name, tuple(replace(each, category=category, split=side) for each, side in records)))
    return changed


class _Tree:
    """The folders that lead to photos tell splits from classes: `Train` beside `Bus` is a class."""

    def __init__(self, with_photos: set[Path], missing: set[Path], inputs: Sequence[Path]) -> None:
        self._with_photos, self._missing = with_photos, missing
        # Only folders below all that the inputs have in common can be splits, so a lone input never is.
        self._depth = len(set.intersection(*({path, *path.parents} for path in inputs)))
        self._children: dict[Path, set[Path]] = defaultdict(set)
        for home in with_photos:
            for folder in (home, *home.parents):
                if len(folder.parts) > self._depth:
                    self._children[folder.parent].add(folder)
        self._splits: set[Path] = set()
        for depth in sorted({len(parent.parts) for parent in self._children}):
            parents = (parent for parent in self._children if len(parent.parts) == depth)
            plain = {parent: self._plain_splits(parent) for parent in parents if not self.split_of(parent)}
            if any(plain.values()):
                for parent, splits in plain.items():
                    # Beside `cat/train` and `cat/val`, a lone `dog/train` is a split too.
                    folders = self._children[parent]
                    self._splits |= splits or (folders if all(map(_named_split, folders)) else set())

    def split_of(self, home: Path) -> str:
        return next((_named_split(folder) for folder in (home, *home.parents) if folder in self._splits), "")

    def category_of(self, home: Path) -> str:
        """Return the name of the nearest folder that is neither a split nor just called `images`."""
        for folder in (home, *home.parents):
            is_inside = len(folder.parts) > self._depth
            is_wrapper = folder.name.lower() in PHOTO_FOLDERS and (is_inside or self._splits)
            # `ds/train`, given alone, is known for a split by its `images`.
            is_lone_split = not is_inside and _named_split(folder) and self._holds_photo_folder(folder)
            if not (folder in self._splits or is_wrapper or is_lone_split or self._repeats_split(folder)):
                return folder.name or "object"
        return "object"

    def _plain_splits(self, parent: Path) -> set[Path]:
        """Return those of a folder's subfolders that can only be meant as splits."""
        folders = self._children[parent]
        inside = {folder: self._names_in(folder) for folder in folders if _named_split(folder)}
        # `train` beside `val/train` is a class.
        classes = {name for names in inside.values() for name in names}
        named = {folder for folder in inside if not (folder in self._with_photos and folded(folder.name) in classes)}
        sides = set(map(_named_split, named))
        # An unplugged `val` must not turn `train` into a class.
        sides |= {"val"} & {_named_split(link) for link in self._missing if link.parent == parent}
        if sides >= {"train", "val"} or (len(sides) > 1 and named == folders):
            return named
        if named == folders and sides == {"val"} and parent in self._with_photos:
            return named
        if named == folders and sides == {"train"}:  # Alone, it may be trains, unless it is `train2017` or the like.
            is_laid_out = parent.name.lower() in PHOTO_FOLDERS or all(map(self._holds_photo_folder, named))
            return named if is_laid_out or "train" not in self._names_in(parent) else set()
        # Otherwise a split shows by its classes, which also lie beside it or in another split.
        beside = {folded(folder.name) for folder in folders - named}
        return {
            folder
            for folder in named
            if (inside[folder] - PHOTO_FOLDERS) & beside.union(*(inside[other] for other in named - {folder}))
        }

    def _names_in(self, folder: Path) -> set[str]:
        return {folded(child.name) for child in self._children.get(folder, ())}

    def _holds_photo_folder(self, folder: Path) -> bool:
        return bool(self._names_in(folder) & PHOTO_FOLDERS)

    def _repeats_split(self, folder: Path) -> bool:
        """Tell whether this is `test/test`, as unpacking an archive makes it, and not the class in `train/train`."""
        if folder.parent not in self._splits or self._names_in(folder.parent) != {folded(folder.parent.name)}:
            return False
        return not any(folded(folder.name) in self._names_in(other) for other in self._splits - {folder.parent})


def _named_split(folder: Path) -> str:
    """Return the split that a folder's name would stand for, or an empty string."""
    match = SPLIT_FOLDER.fullmatch(folder.name)
    return (match and match.lastgroup) or ""


def _shortest_names(paths: Sequence[Path]) -> list[str]:
    """Return the paths' last parts, or if any two are alike, all that lies below their common folder."""
    whole = [absolute(path) for path in paths]
    if len({folded(path.name) for path in whole}) == len(whole):
        return [path.name for path in whole]
    common = _common_folder(whole)
    return [path.relative_to(common).as_posix() for path in whole]


def _common_folder(paths: Sequence[Path]) -> Path:
    return Path(os.path.commonpath([absolute(folder) for folder in {Path(path).parent for path in paths}]))


def _join(folder: str, name: str) -> str:
    return "/".join(filter(None, (folder, name)))
