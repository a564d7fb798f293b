"""Turn a source into upright 8-bit pixels."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from cosal.core.maps import resize, shape_with_long_side
from cosal.core.types import Array, Pixels, Shape, Source
from cosal.formats.colours import profile_of, to_srgb
from cosal.formats.images import opened, orientation_of, stored_orientation, to_8_bit_depth, turned

SIDEWAYS = (5, 6, 7, 8)


class Decoded(NamedTuple):
    pixels: Pixels
    """These are in sRGB, with anything transparent laid on white."""
    shape: Shape
    """This is the upright photo's height and width at full size."""
    has_alpha: bool


def read_photo(source: Source, long_side: int | None = None, least_short_side: int = 0) -> Decoded:
    """Read a photo, reduced to `long_side` unless that would take its short side below `least_short_side`."""
    with opened(source) as image:
        full, profile = (image.height, image.width), profile_of(image)
        side = max(long_side or max(full), least_short_side * max(full) // min(full))
        wanted = shape_with_long_side(full, min(side, max(full)))
        if image.format in ("JPEG", "MPO"):
            image.draft(None, wanted[::-1])  # It decodes several times faster at a fraction of its size.
        plain, orientation = to_8_bit_depth(image), orientation_of(image)
        has_alpha = plain.has_transparency_data
        plain = _on_white(plain)
        if plain.size != wanted[::-1]:
            plain = Image.frombytes(plain.mode, wanted[::-1], resize(np.asarray(plain), wanted).tobytes())
        pixels = np.asarray(turned(to_srgb(plain, profile), orientation))
    return Decoded(pixels, full[::-1] if orientation in SIDEWAYS else full, has_alpha)


def read_unmanaged(source: Source) -> Image.Image:
    """Return the upright photo as RGB, without the time that its profile would take: enough to find edges by."""
    with opened(source) as image:
        plain, orientation = to_8_bit_depth(image), orientation_of(image)
        plain.load()
        return turned(to_srgb(_on_white(plain), None), orientation)


def read_shape(source: Source) -> Shape:
    """Return the upright photo's height and width, decoding as little as its format allows."""
    with opened(source) as image:
        width, height = image.size
        return (width, height) if orientation_of(image) in SIDEWAYS else (height, width)


def read_stored_orientation(source: Source) -> int:
    """Return how the upright photo is turned from what a program sees that ignores EXIF."""
    with opened(source) as image:
        return stored_orientation(image)


def read_opacity(source: Source) -> Array:
    with opened(source) as image:
        plain, orientation = to_8_bit_depth(image), orientation_of(image)
        return np.asarray(turned(plain.convert("RGBA").getchannel("A"), orientation))


def read_own_colours(source: Source) -> tuple[Image.Image, bytes | None]:
    """Return the photo as RGB or RGBA with its values unchanged, and their profile. Grey and CMYK become sRGB."""
    with opened(source) as image:
        profile = profile_of(image)
        plain, orientation = to_8_bit_depth(image), orientation_of(image)
        if plain.mode in ("CMYK", "L") or (profile and profile[16:20] != b"RGB "):
            plain, profile = plain if plain.has_transparency_data else to_srgb(_on_white(plain), profile), None
        plain.load()
        mode = "RGBA" if plain.has_transparency_data else "RGB"
        return turned(plain if plain.mode == mode else plain.convert(mode), orientation), profile


def is_flat(pixels: Pixels) -> bool:
    return bool((pixels[0] == pixels[0, 0]).all() and (pixels == pixels[0]).all())


def _on_white(image: Image.Image) -> Image.Image:
    """Return the image as RGB, CMYK or grey, with anything transparent laid on white."""
    if not image.has_transparency_data:
        return image if image.mode in ("RGB", "CMYK", "L") else image.convert("RGB")
    page, top = Image.new("RGB", image.size, "white"), image if image.mode == "RGBA" else image.convert("RGBA")
    page.paste(top, mask=top)
    return page
