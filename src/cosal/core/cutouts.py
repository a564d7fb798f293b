"""Cut an object out of its photo by its alpha, and frame it."""

import re

import cv2
import numpy as np
from PIL import Image

from cosal.core.errors import UsageError
from cosal.core.foreground import unmix
from cosal.core.maps import mask_to_box
from cosal.core.types import Array, Box
from cosal.core.windows import widened, within

LARGEST_SIZE = 16383  # WebP holds no more.

Size = str | int | tuple[int, int]
"""It is "square", one side, or a width and a height, also as "1024x768"."""


def cut_out(
    photo: Image.Image, alpha: Array, background: str | None = None, crop: float | None = None, size: Size | None = None
) -> Image.Image:
    """Return RGBA, or RGB on a colour. `crop` is a margin, as a share of the object's longer side."""
    shape = photo.height, photo.width
    box, frame = mask_to_box(alpha), Box(0, 0, *photo.size)
    if box and crop is not None:
        solid = mask_to_box(alpha >= 128) or box
        around = widened(solid, round(crop * max(solid.shape)), shape)
        frame = Box(*map(min, around[:2], box[:2], strict=True), *map(max, around[2:], box[2:], strict=True))
    # Nothing of the photo stays under a transparent pixel, where another program could bring it back.
    layers = np.zeros((*frame.shape, 4), np.uint8)
    if box:
        seen = widened(box, min(shape) // 50 + 2, shape)
        pixels, inner = np.array(cropped(photo, seen, "RGBA")), within(box, seen).window
        unmix(pixels, alpha[seen.window])
        pixels[..., 3] = alpha[seen.window]
        cv2.copyTo(pixels[inner], alpha[box.window], layers[within(box, frame).window])
    cutout = _padded(Image.fromarray(layers), size)
    if background is None:
        return cutout
    page = Image.new("RGB", cutout.size, background)
    page.paste(cutout, mask=cutout)
    return page


def cropped(photo: Image.Image, box: Box, mode: str | None = None) -> Image.Image:
    window = Image.new(mode or photo.mode, box.shape[::-1], None)
    window.paste(photo, (-box.left, -box.top))  # Pillow's `crop` would warn of a large one.
    return window


def parse_size(size: Size) -> tuple[int, int] | None:
    """Return a width and a height, or None for a square as large as the cut-out."""
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size).strip().lower()
    if text == "square":
        return None
    found = re.fullmatch(r"(\d{1,9})(?: *[x×] *(\d{1,9}))?", text)  # noqa: RUF001
    if not found or not all(0 < int(each) <= LARGEST_SIZE for each in found.groups(found[1])):
        raise UsageError(f"a size is square, or up to {LARGEST_SIZE} pixels a side, such as 512 or 1024x768")
    return int(found[1]), int(found[2] or found[1])


def _padded(cutout: Image.Image, size: Size | None) -> Image.Image:
    if size is None:
        return cutout
    width, height = parse_size(size) or (max(cutout.size),) * 2
    scale = min(width / cutout.width, height / cutout.height)
    fitted = [max(1, round(scale * each)) for each in cutout.size]
    page = Image.new("RGBA", (width, height))
    scaled = cutout.resize(fitted, Image.Resampling.BICUBIC)
    shown = scaled.getchannel("A").point(lambda value: 255 * (value > 0), "1")
    page.paste(scaled, ((width - fitted[0]) // 2, (height - fitted[1]) // 2), shown)
    return page


def adjusted(alpha: Array, grow: int = 0, invert: bool = False) -> Array:
    """Return an 8-bit alpha or mask whose edge lies `grow` pixels further out, and then perhaps inverted."""
    if grow and (box := mask_to_box(alpha)):
        alpha, window = alpha.copy(), widened(box, max(grow, 1), alpha.shape[:2]).window
        part = alpha[window] if grow > 0 else 255 - alpha[window]
        distances = cv2.distanceTransform((part < 128).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        part = np.maximum(part, cv2.convertScaleAbs(np.clip(abs(grow) + 1 - distances, 0, 1), alpha=255))
        alpha[window] = part if grow > 0 else 255 - part
    return 255 - alpha if invert else alpha
