"""Tell a data set's split folders from its class folders."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from cosal.core.records import DEFAULT_CATEGORY, Group
from cosal.formats.names import PHOTO_FOLDERS, absolute, common_folder, folded

SPLIT_FOLDER = re.compile(
    r"(?:(?P<train>train|training|trainval)|(?P<val>val|valid|validation)|(?P<test>test|testing))"
    r"(?:[-_ ]?(?:\d{4}|set|data|images?))?",
    re.IGNORECASE,
)


def with_splits(groups: Sequence[Group], inputs: Sequence[Path], stand_ins: Collection[Path] = ()) -> list[Group]:
    """Give each photo the class and the split that its folders state. `stand_ins` are folders that are out of reach."""
    paths = [[record.path for record in group.records if record.path] for group in groups]
    homes = {folder: absolute(folder) for folder in {path.parent for files in paths for path in files}}
    tree = _Tree(
        {homes[path.parent] for files in paths for path in files if path not in stand_ins},
        set(map(absolute, stand_ins)),
        list(map(absolute, inputs)),
    )
    splits = {folder: tree.split_of(home) for folder, home in homes.items()}
    categories = {files[0]: tree.category_of(common_folder(files)) for files in paths if files[0] not in stand_ins}
    borrowed = min(categories.values(), default=DEFAULT_CATEGORY)  # A stand-in must not add a class to the exports.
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
                return folder.name or DEFAULT_CATEGORY
        return DEFAULT_CATEGORY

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
