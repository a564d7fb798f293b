"""Find the photos, sort them into groups, and give each a name that no other has."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from cosal.core.errors import UsageError
from cosal.core.records import Group, ImageRecord, with_each
from cosal.core.types import Source
from cosal.formats.images import DANGLING, RAW_SUFFIXES, is_dangling, is_photo_inside
from cosal.formats.names import MASK_FOLDERS, PHOTO_FOLDERS, absolute, common_folder, folded
from cosal.formats.split_folders import with_splits

# Formats that cosal cannot read are listed too, so that such photos are named as skipped, not passed over.
IMAGE_SUFFIXES = RAW_SUFFIXES | {
    f".{suffix}"
    for family in ("jpg jpeg jpe jfif png webp avif heic heif hif", "bmp gif tif tiff ppm pgm pbm pnm jp2 jxl")
    for suffix in family.split()
}
LEFTOVER_ENDINGS = ("~", ".bak", ".tmp", ".part", ".crdownload", ".thm", "_original")
SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")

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
    stand_ins = {first for group in groups if (first := group.records[0].path) and _is_folder(first)}
    return with_splits(groups, [*folders, *{file.parent for file in files}], stand_ins)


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


def _shortest_names(paths: Sequence[Path]) -> list[str]:
    """Return the paths' last parts, or if any two are alike, all that lies below their common folder."""
    whole = [absolute(path) for path in paths]
    if len({folded(path.name) for path in whole}) == len(whole):
        return [path.name for path in whole]
    common = common_folder(whole)
    return [path.relative_to(common).as_posix() for path in whole]


def _join(folder: str, name: str) -> str:
    return "/".join(filter(None, (folder, name)))
