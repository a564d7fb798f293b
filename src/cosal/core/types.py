"""These names for arrays and images are shared by every package."""

from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.uint8]
"""It is height x width x 3, in upright sRGB."""

Map = NDArray[np.float32]
"""It is height x width, from 0 (background) to 1 (object)."""

Mask = NDArray[np.bool_]
"""It is height x width, and true on the object."""

Array = NDArray[Any]

Shape = tuple[int, int]
"""The height comes before the width."""

Location = str | PathLike[str]

Source = Location | Image.Image | Array
"""A caller gives an image as a file, a Pillow image, or an RGB or grey array. Only `formats` looks inside one."""


class Box(NamedTuple):
    """These pixel bounds are end-exclusive, as in `pixels[top:bottom, left:right]`."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def window(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def shape(self) -> Shape:
        return self.bottom - self.top, self.right - self.left


def path_of(source: Source) -> Path | None:
    """Return a source's file, or None if it is an image in memory."""
    if isinstance(source, Path):  # Building it again would show in a run of many photos.
        return source
    return Path(source) if isinstance(source, str | PathLike) else None
