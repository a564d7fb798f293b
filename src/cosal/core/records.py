"""An image record says where a photo is and what is known about it before it is read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cosal.core.instances import BareBox, Instance, union
from cosal.core.maps import from_png, resize_mask, to_png
from cosal.core.types import Mask, Shape, Source, path_of

DEFAULT_CATEGORY = "object"

Stamp = tuple[int, int, int, int]
"""It is a file's inode, its size, and the times when its content and its status last changed."""


@dataclass(frozen=True)
class Label:
    """A label is a user's mask, of its photo's proportions and at any resolution."""

    png: bytes = field(repr=False)
    shows_object: bool
    instances: tuple[Instance, ...] = ()
    """These are the objects that its file tells apart, at the size of `png`. A plain mask has none."""
    is_reclassed: bool = False
    """If so, a review has given an object another class than its folder's, which must not rename the folder."""

    @classmethod
    def of(cls, mask: Mask, instances: Sequence[Instance] = ()) -> Label:
        return cls(to_png(mask), bool(mask.any()), tuple(instances))

    @property
    def has_boxes(self) -> bool:
        return any(isinstance(each, BareBox) for each in self.instances)

    @property
    def categories(self) -> set[str]:
        """Return the classes that it shows. An object that it does not name has the empty one."""
        return {each.category for each in self.instances} or ({""} if self.shows_object else set())

    def mask(self, shape: Shape, category: str | None = None) -> Mask:
        """Return all that it shows, or only one class."""
        if category is None or self.categories <= {category}:
            return resize_mask(from_png(self.png) > 0, shape)
        return union(filter(None, (each.resized(shape) for each in self.instances if each.category == category)), shape)

    def named(self, category: str) -> Label:
        """Give a class to whatever has none."""
        whole = filter(None, [] if self.instances else [Instance.of(from_png(self.png) > 0)])
        instances = (replace(each, category=each.category or category) for each in (*self.instances, *whole))
        return replace(self, instances=tuple(instances))


@dataclass(frozen=True, eq=False)
class ImageRecord:
    """A photo is known by its source and its content. Its group and category are assigned to it, and can change."""

    source: Source
    name: str
    """Its outputs go to this path, below the folder of their kind and with an extension added."""
    file_name: str = ""
    """This is its path below the input."""
    group: str = ""
    category: str = ""
    """Exports call its object this, unless an instance has a name of its own."""
    split: str = ""
    """It is `train`, `val` or `test` where the user's folders plainly say so."""
    proposals: Mapping[str, Source] = field(default_factory=dict)
    label: Label | None = None
    digest: str | None = None
    """This hash of its file is None until it is needed, and empty if the file cannot be read."""
    stamp: Stamp | None = None
    """While its file still has this, the digest holds."""
    is_mixed: bool = False
    """If so, classes are looked for in it under their own names, and `category` is none of them."""
    filed_under: tuple[str, ...] = ()
    """It teaches these classes to a whole run: those of its folders, or the name that a user gave to its kind."""
    is_copy: bool = False
    """If so, another photo with the same content is listed in its place."""

    @property
    def path(self) -> Path | None:
        return path_of(self.source)

    def class_of(self, category: str) -> str:
        """Return what exports call one of its instances."""
        return category or self.category or DEFAULT_CATEGORY


@dataclass(frozen=True)
class Group:
    """A group's photos share an object."""

    name: str
    """This is its folder, relative to the input. It is empty for the input's own photos."""
    records: tuple[ImageRecord, ...]
    is_search: bool = False
    """If so, it is all photos of a run, and they share no one object: its classes are learned apart."""

    @property
    def title(self) -> str:
        return self.name or "the input"


def with_each(groups: Sequence[Group], change: Callable[[ImageRecord], ImageRecord]) -> list[Group]:
    return [Group(group.name, tuple(map(change, group.records))) for group in groups]
