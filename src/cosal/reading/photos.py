"""Turn a source into upright 8-bit sRGB pixels."""

import io

import numpy as np
from PIL import ExifTags, Image, ImageCms

from cosal.maps import resize, shape_with_long_side
from cosal.reading.images import opened, to_8_bit_depth, upright
from cosal.values import Pixels, Shape, Source

SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)


def read_photo(source: Source, long_side: int | None = None) -> tuple[Pixels, Shape]:
    """The pixels, reduced to `long_side` if they are larger, and the upright photo's full shape."""
    with opened(source) as image:
        stored_size = image.size
        if long_side is not None:
            reduced = shape_with_long_side(stored_size, long_side)
            image.draft(None, reduced)  # A JPEG decodes several times faster at a fraction of its size.
        width, height = stored_size if image.format in ("JPEG", "MPO") else _loaded_size(image)
        sideways = image.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS_ORIENTATIONS
        shape = (width, height) if sideways else (height, width)
        pixels = np.asarray(_to_srgb(upright(image)))
    if long_side is not None and max(shape) > long_side:
        pixels = resize(pixels, shape_with_long_side(shape, long_side))
    return pixels, shape


def _loaded_size(image: Image.Image) -> tuple[int, int]:
    """Pillow turns a TIFF upright as it loads it, and then drops the tag."""
    image.load()
    return image.size


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    image = to_8_bit_depth(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode not in ("RGB", "CMYK", "L"):
        image = image.convert("RGB")
    if profile:
        try:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            if "sRGB" not in ImageCms.getProfileDescription(source):
                image = (
                    ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
                )
        except (OSError, ImageCms.PyCMSError):
            pass  # Viewers too show a photo whose profile is broken, as if it had none.
    return image if image.mode == "RGB" else image.convert("RGB")
