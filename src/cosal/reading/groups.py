"""Find the photos, sort them into groups, and give each a name that no other has."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from cosal.errors import UsageError
from cosal.values import Entry, Group, Source

# Formats that Pillow cannot open are listed too, so that such photos are named as skipped, not passed over.
IMAGE_SUFFIXES = frozenset(
    f".{suffix}"
    for family in (
        "jpg jpeg jpe jfif png webp avif bmp gif tif tiff ppm pgm pbm pnm jp2",
        "heic heif jxl arw cr2 cr3 dng nef orf raf rw2",
    )
    for suffix in family.split()
)


def find_groups(inputs: Sequence[Path], skip: Callable[[Path], bool] = lambda folder: False) -> list[Group]:
    """Each folder that holds photos is a group, and all files named directly are one more. `skip` prunes subfolders."""
    for path in inputs:
        if not path.exists():
            raise UsageError(f"{path} does not exist")
    distinct = {os.path.abspath(path): path for path in inputs}.values()  # noqa: PTH100 (links keep their names)
    folders = [path for path in distinct if path.is_dir()]
    files = [path for path in distinct if not path.is_dir()]
    groups = [_group("", dict(zip(_shortest_names(files), files, strict=True)))] if files else []
    for folder, top in zip(folders, _shortest_names(folders), strict=True):
        found = list(_walk(folder, top if len(distinct) > 1 else "", skip, set()))
        if not found:
            raise UsageError(f"{folder} holds no images")
        groups += found
    if clashes := [name for name, count in Counter(group.name for group in groups).items() if count > 1]:
        raise UsageError(f"two inputs would both write to {clashes[0]}: run them into separate folders")
    return groups


def group_of(sources: Sequence[Source]) -> Group:
    """A caller's list as one group, in its own order."""
    if len(sources) == 0:
        raise UsageError("no photos were given")
    entries = (Entry(source, str(index)) for index, source in enumerate(sources))
    return Group("", tuple(replace(entry, name=entry.path.stem) if entry.path else entry for entry in entries))


def find_counterparts(names: Sequence[str], folder: Path, what: str) -> list[Path]:
    """For each name, the image at the same place in a folder that mirrors the tree, whatever its extension."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    exact = {entry.name: entry.path for group in find_groups([folder]) for entry in group.entries}
    folded = {name.casefold(): path for name, path in exact.items()}
    found = [exact.get(name) or folded.get(name.casefold()) for name in names]
    if missing := [name for name, path in zip(names, found, strict=True) if path is None]:
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        raise UsageError(f"{folder} has no single {what} for {', '.join(missing[:5])}{more}")
    return [path for path in found if path]


def with_proposals(
    groups: Sequence[Group], proposals: Mapping[str, str | os.PathLike[str] | Sequence[Source]]
) -> list[Group]:
    """Attach the user's saliency maps: for each label, a folder that mirrors the tree or one map a photo."""
    names = [entry.name for group in groups for entry in group.entries]
    columns: dict[str, Iterator[Source]] = {}
    for label, maps in proposals.items():
        if isinstance(maps, str | os.PathLike):
            maps = find_counterparts(names, Path(maps), "map")
        if len(maps) != len(names):
            raise UsageError(f"proposal {label} has {len(maps)} maps for {len(names)} photos")
        columns[label] = iter(maps)

    def attach(entry: Entry) -> Entry:
        return replace(entry, proposals={label: next(column) for label, column in columns.items()})

    return [Group(group.name, tuple(map(attach, group.entries))) for group in groups]


def _walk(folder: Path, name: str, skip: Callable[[Path], bool], closed: set[Path]) -> Iterator[Group]:
    """`closed` holds the folders above this one, so that a loop of links ends."""
    if folder.resolve() in closed:
        return
    try:
        children = sorted(child for child in folder.iterdir() if not child.name.startswith("."))
    except OSError as error:
        raise UsageError(f"cannot list {folder}: {error.strerror}") from error
    folders = dict.fromkeys(child for child in children if child.is_dir())
    photos = {
        child.name: child for child in children if child not in folders and child.suffix.lower() in IMAGE_SUFFIXES
    }
    if photos:
        yield _group(name, photos)
    for child in folders:
        if not skip(child):
            yield from _walk(child, _join(name, child.name), skip, closed | {folder.resolve()})


def _group(name: str, files: Mapping[str, Path]) -> Group:
    """Name photos by their stems, except that those which would clash keep their extensions."""
    stems = {file: str(PurePosixPath(file).with_suffix("")) for file in files}
    while True:
        # Letter case is folded because macOS and Windows fold it.
        uses = Counter(stem.casefold() for stem in stems.values())
        clashing = [file for file, stem in stems.items() if uses[stem.casefold()] > 1 and stem != file]
        if not clashing:
            return Group(name, tuple(Entry(files[file], _join(name, stem)) for file, stem in stems.items()))
        stems.update({file: file for file in clashing})


def _shortest_names(paths: Sequence[Path]) -> list[str]:
    """The paths' last parts, or if any two are alike, all that lies below their common folder."""
    absolute = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links keep their names)
    if len({path.name.casefold() for path in absolute}) == len(absolute):
        return [path.name for path in absolute]
    common = os.path.commonpath([path.parent for path in absolute])
    return [path.relative_to(common).as_posix() for path in absolute]


def _join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name
