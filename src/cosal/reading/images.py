"""Open any image that a caller gives, with one kind of error for every way in which that fails."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from cosal.errors import UnreadableImageError
from cosal.values import Array, Source

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_CALLERS_IMAGES = threading.Lock()  # A caller may list one lazily opened image twice.


@contextmanager
def opened(source: Source) -> Iterator[Image.Image]:
    """Pillow decodes lazily, so errors from inside the block are translated too."""
    is_file = isinstance(source, str | os.PathLike)
    label = source if is_file else f"the {type(source).__name__} given"
    try:
        if isinstance(source, str | os.PathLike):
            with Image.open(source) as image:
                yield image
        elif isinstance(source, Image.Image):
            with _CALLERS_IMAGES:
                copy = source.copy()
            yield copy
        else:
            yield _from_array(np.asarray(source))
    except UnidentifiedImageError as error:
        raise UnreadableImageError(label, "damaged, or not in a format that cosal reads") from error
    except Exception as error:  # Pillow's many decoders raise many kinds.
        raise UnreadableImageError(label, getattr(error, "strerror", None) or str(error)) from error


def upright(image: Image.Image) -> Image.Image:
    """Apply the EXIF orientation. Pillow's own function also rewrites the other tags, and fails on mistyped ones."""
    image.load()
    turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def to_8_bit_depth(image: Image.Image) -> Image.Image:
    """Scale deep grey images down. Pillow's own conversion would clip them to white."""
    if image.mode != "F" and not image.mode.startswith("I"):
        return image
    return Image.fromarray(_scaled(np.asarray(image)))


def _from_array(array: Array) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.size == 0 or array.dtype.kind not in "buif" or array.ndim < 2 or array.shape[2:] not in [(), (3,), (4,)]:
        raise ValueError(f"expected height x width (x 3 or 4) numbers, got shape {array.shape} of {array.dtype}")
    return Image.fromarray(array if array.dtype == np.uint8 else _scaled(array))


def _scaled(values: Array) -> Array:
    """Take as white the first of 1 (for fractions and booleans), 8, 12 and 16 bits that fits."""
    if not np.isfinite(values).all() or values.min() < -0.01:
        raise ValueError("its values are negative or not finite")
    peak = float(values.max())
    whites = [1] * (values.dtype.kind in "bf") + [2**bits - 1 for bits in (8, 12, 16)]
    white = next((white for white in whites if peak <= white * 1.01), peak)
    return np.rint(np.clip(values * np.float32(255 / white), 0, 255)).astype(np.uint8)
