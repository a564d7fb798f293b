"""The formats that are one image a photo."""

import zlib
from io import BytesIO

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import putchunk

from cosal.core.maps import to_jpeg, to_png
from cosal.core.pictures import overlay
from cosal.core.records import ImageRecord
from cosal.formats.format import Context, Format, Marked
from cosal.formats.images import turned
from cosal.formats.photos import read_stored_orientation

PNG_HEADER = 33  # Bytes: the signature and the first chunk.
_UNDONE_BY = {6: 8, 8: 6}  # Every other orientation undoes itself.


class Maps(Format):
    def path(self, record: ImageRecord, context: Context) -> str:
        return f"maps/{record.name}.png"

    def content(self, marked: Marked, context: Context) -> bytes:
        return marked.result.map_png


class Masks(Format):
    def path(self, record: ImageRecord, context: Context) -> str:
        return f"masks/{record.name}.png"

    def content(self, marked: Marked, context: Context) -> bytes:
        return marked.result.mask_png


class Cutouts(Format):
    options = ("cutout_format", "background", "crop")
    reads_photo = True

    def path(self, record: ImageRecord, context: Context) -> str:
        return f"cutouts/{record.name}.{context.options.cutout_format}"

    def content(self, marked: Marked, context: Context) -> bytes | None:
        options, file = context.options, BytesIO()
        if options.crop is not None and not marked.result.present:
            return None
        cutout = marked.result.cutout(options.background, options.crop)
        profile = cutout.info.get("icc_profile")
        if options.cutout_format == "webp":  # Lossless, and set for speed: photos hardly shrink with more effort.
            cutout.save(file, "webp", icc_profile=profile, lossless=True, exact=True, method=0, quality=10)
            return file.getvalue()
        png = to_png(np.asarray(cutout))  # OpenCV is three times as fast as Pillow here, but writes no profile.
        if profile:
            putchunk(file, b"iCCP", b"ICC Profile\0\0" + zlib.compress(profile))
        return png[:PNG_HEADER] + file.getvalue() + png[PNG_HEADER:]


class Overlays(Format):
    reads_photo = True

    def path(self, record: ImageRecord, context: Context) -> str:
        return f"overlays/{record.name}.jpg"

    def content(self, marked: Marked, context: Context) -> bytes:
        return to_jpeg(overlay(marked.pixels, marked.mask), 90)


class Colmap(Format):
    """COLMAP adds `.png` to a photo's whole name, and reads pixels as they are stored, whatever EXIF says."""

    reads_photo = True

    def path(self, record: ImageRecord, context: Context) -> str:
        return f"colmap/{record.file_name}.png"

    def content(self, marked: Marked, context: Context) -> bytes:
        orientation = read_stored_orientation(marked.record.source)
        if orientation == 1:
            return marked.result.mask_png
        return to_png(np.asarray(turned(Image.fromarray(marked.mask), _UNDONE_BY.get(orientation, orientation))) != 0)
