"""Small typed values that every layer shares."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from propcache.api import cached_property  # Python 3.11's own lets one thread in at a time, across all instances.

Pixels = NDArray[np.uint8]
"""Height x width x 3, upright sRGB."""

Map = NDArray[np.float32]
"""Height x width, from 0 (background) to 1 (object)."""

Mask = NDArray[np.bool_]
"""Height x width, true on the object."""

Array = NDArray[Any]

Shape = tuple[int, int]
"""Height, width."""

Source = str | PathLike[str] | Image.Image | Array
"""An image as a caller gives it: a file, a Pillow image, or an RGB or grey array."""


class Box(NamedTuple):
    """Pixel bounds, end-exclusive: `pixels[top:bottom, left:right]`."""

    left: int
    top: int
    right: int
    bottom: int


@dataclass(frozen=True, order=True)
class Label:
    """A user's mask, of its photo's proportions."""

    png: bytes = field(repr=False)
    shows_object: bool


@dataclass(frozen=True, eq=False)
class Entry:
    """One photo of a group, not yet read."""

    source: Source
    name: str
    """Where its outputs go, below the folder of their kind and without an extension."""
    file_name: str = ""
    """Its path below the input."""
    group: str = ""
    category: str = ""
    """What exports call its object: the name of its group's own folder."""
    proposals: Mapping[str, Source] = field(default_factory=dict)
    label: Label | None = None
    digest: str | None = None
    """A hash of its file, if that is known already."""

    @property
    def path(self) -> Path | None:
        return Path(self.source) if isinstance(self.source, str | PathLike) else None


@dataclass(frozen=True)
class Group:
    """Photos that share an object."""

    name: str
    """Its folder, relative to the input. Empty for the input's own photos."""
    entries: tuple[Entry, ...]

    @property
    def title(self) -> str:
        return self.name or "the input"


@dataclass(frozen=True, eq=False)
class Photo:
    """A photo at a method's working size. It has no name, so no result can depend on one."""

    pixels: Pixels
    proposals: Mapping[str, Map] = field(default_factory=dict)
    """The user's own saliency maps, at the size of `pixels`."""

    @cached_property
    def digest(self) -> bytes:
        """A hash of the content, which orders a group and seeds the work on this photo."""
        digest = hashlib.sha256(repr(self.pixels.shape).encode())
        for array in (self.pixels, *self.proposals.values()):
            digest.update(np.ascontiguousarray(array).data)
        return digest.digest()


@dataclass(frozen=True, eq=False)
class Prediction:
    """A method's answer for one photo, at the method's working size."""

    map: Map
    confidence: float
    mask: Mask | None = None
    """Given only by a method whose mask is not its map cut at one half."""
    details: Mapping[str, Any] = field(default_factory=dict)
    note: str | None = None
