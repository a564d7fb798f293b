"""Read data sets as they are distributed: photos beside masks, each with one folder a group."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cosal.core.records import Group, ImageRecord
from cosal.core.types import Mask
from cosal.formats.groups import find_counterparts, find_groups
from cosal.formats.masks import read_mask
from cosal.formats.names import MASK_FOLDERS, PHOTO_FOLDERS

SUBSET_GROUPS, SUBSET_PHOTOS = 8, 8


@dataclass(frozen=True)
class DataSet:
    name: str
    images: Path
    masks: Path
    is_subset: bool = False

    @cached_property
    def groups(self) -> list[Group]:
        groups = find_groups([self.images])
        if not self.is_subset:
            return groups
        spread = groups[:: -(-len(groups) // SUBSET_GROUPS)]
        return [Group(group.name, group.records[:SUBSET_PHOTOS]) for group in spread]

    @property
    def records(self) -> list[ImageRecord]:
        return [record for group in self.groups for record in group.records]

    @property
    def photos(self) -> list[Path]:
        return [Path(record.source) for record in self.records]

    def subset(self) -> DataSet:
        """Return the first eight photos of eight groups, evenly spread in order of name, for costly ablations."""
        return DataSet(f"{self.name} subset", self.images, self.masks, is_subset=True)

    def truth(self, record: ImageRecord) -> Mask:
        return read_mask(self.truths[record.name])

    @cached_property
    def truths(self) -> dict[str, Path]:
        names = [record.name for record in self.records]
        return dict(zip(names, find_counterparts(names, self.masks, "mask"), strict=True))


def find_sets(folders: Sequence[Path]) -> list[DataSet]:
    """Each folder is a set, or holds sets. The largest comes first, and is the one for single-set experiments."""
    sets = []
    for folder in folders:
        found = [_as_set(folder)] if _as_set(folder) else [_as_set(child) for child in sorted(folder.iterdir())]
        if not any(found):
            raise SystemExit(
                f"{folder} holds no folder of photos (image, images) beside one of masks (masks, gt, binary)"
            )
        sets += sorted(filter(None, found), key=lambda each: -len(each.records))
    return sets


def _as_set(folder: Path) -> DataSet | None:
    children = {child.name.lower(): child for child in sorted(folder.iterdir())} if folder.is_dir() else {}
    # Instance maps stand beside the binary masks in CoCA and CoSOD3k.
    masks = [path for name, path in children.items() if name in MASK_FOLDERS - {"instance", "segmentationobject"}]
    images = [path for name, path in children.items() if name in PHOTO_FOLDERS]
    return DataSet(folder.resolve().name, images[0], masks[0]) if images and masks else None
