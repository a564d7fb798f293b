"""Small typed values that every layer shares."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""Height x width x 3, upright sRGB."""

Map = NDArray[np.float32]
"""Height x width, from 0 (background) to 1 (object)."""

Mask = NDArray[np.bool_]
"""Height x width, true on the object."""

Array = NDArray[Any]

Shape = tuple[int, int]
"""Height, width."""

DeviceName = Literal["auto", "cpu", "cuda", "mps"]


class Box(NamedTuple):
    """Pixel bounds, end-exclusive: `pixels[top:bottom, left:right]`."""

    left: int
    top: int
    right: int
    bottom: int


@dataclass(frozen=True, eq=False)
class Photo:
    """A photo at a method's working size. It has no name, so no result can depend on one."""

    pixels: Pixels
    proposals: Mapping[str, Map] = field(default_factory=dict)
    """The user's own saliency maps, at the size of `pixels`."""

    @cached_property
    def digest(self) -> bytes:
        """A hash of the content, which orders a group and seeds the work on this photo."""
        return hashlib.sha256(repr(self.pixels.shape).encode() + self.pixels.tobytes()).digest()


@dataclass(frozen=True, eq=False)
class Prediction:
    """A method's answer for one photo, at the method's working size."""

    map: Map
    confidence: float
    mask: Mask | None = None
    """Given only by a method whose mask is not its map cut at one half."""
    details: Mapping[str, Any] = field(default_factory=dict)
