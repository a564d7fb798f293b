"""The formats that are one image a photo."""

import zlib
from io import BytesIO

import numpy as np
from PIL import Image

from cosal.maps import to_jpeg, to_png
from cosal.outputs.format import Context, Format, Marked
from cosal.pictures import overlay
from cosal.reading.images import turned
from cosal.reading.photos import read_stored_orientation
from cosal.values import Entry

_UNDONE_BY = {6: 8, 8: 6}  # Every other orientation undoes itself.


class Maps(Format):
    def path(self, entry: Entry, context: Context) -> str:
        return f"maps/{entry.name}.png"

    def content(self, marked: Marked, context: Context) -> bytes:
        return marked.result.map_png


class Masks(Format):
    def path(self, entry: Entry, context: Context) -> str:
        return f"masks/{entry.name}.png"

    def content(self, marked: Marked, context: Context) -> bytes:
        return marked.result.mask_png


class Cutouts(Format):
    options = ("cutout_format", "background", "crop")
    reads_photo = True

    def path(self, entry: Entry, context: Context) -> str:
        return f"cutouts/{entry.name}.{context.options.cutout_format}"

    def content(self, marked: Marked, context: Context) -> bytes | None:
        options, file = context.options, BytesIO()
        if options.crop is not None and not marked.result.present:
            return None
        cutout = marked.result.cutout(options.background, options.crop)
        # Each is lossless, and set for speed: photos hardly shrink with more effort.
        effort: dict[str, dict[str, int]] = {
            "png": {"compress_level": 1, "compress_type": zlib.Z_RLE},
            "webp": {"lossless": True, "exact": True, "method": 0, "quality": 10},
        }
        cutout.save(
            file, options.cutout_format, icc_profile=cutout.info.get("icc_profile"), **effort[options.cutout_format]
        )
        return file.getvalue()


class Overlays(Format):
    reads_photo = True

    def path(self, entry: Entry, context: Context) -> str:
        return f"overlays/{entry.name}.jpg"

    def content(self, marked: Marked, context: Context) -> bytes:
        return to_jpeg(overlay(marked.pixels, marked.mask), 90)


class Colmap(Format):
    """COLMAP adds `.png` to a photo's whole name, and reads pixels as they are stored, whatever EXIF says."""

    reads_photo = True

    def path(self, entry: Entry, context: Context) -> str:
        return f"colmap/{entry.file_name}.png"

    def content(self, marked: Marked, context: Context) -> bytes:
        orientation = read_stored_orientation(marked.entry.source)
        if orientation == 1:
            return marked.result.mask_png
        return to_png(np.asarray(turned(Image.fromarray(marked.mask), _UNDONE_BY.get(orientation, orientation))) != 0)
