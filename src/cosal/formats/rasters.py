"""Write the formats that are one picture a photo."""

import zlib
from io import BytesIO

import numpy as np
from PIL.PngImagePlugin import putchunk

from cosal.core.maps import to_jpeg, to_png
from cosal.core.pictures import overlay
from cosal.core.records import ImageRecord
from cosal.formats.format import Context, Format, Marked

PNG_HEADER = 33  # Bytes: the signature and the first chunk.


class Maps(Format):
    def path(self, record: ImageRecord, context: Context) -> str:
        return f"maps/{record.name}.png"

    def content(self, marked: Marked, context: Context) -> bytes:
        return marked.result.map_png


class Masks(Format):
    options = ("min_score",)

    def path(self, record: ImageRecord, context: Context) -> str:
        return f"masks/{record.name}.png"

    def content(self, marked: Marked, context: Context) -> bytes:
        return marked.result.mask_png


class Cutouts(Format):
    options = ("cutout_format", "background", "crop", "min_score")

    def path(self, record: ImageRecord, context: Context) -> str:
        return f"cutouts/{record.name}.{context.options.cutout_format}"

    def content(self, marked: Marked, context: Context) -> bytes | None:
        options, file = context.options, BytesIO()
        if options.crop is not None and not marked.result.present:
            return None
        marked.check_photo()
        cutout = marked.result.cutout(options.background, options.crop)
        profile = cutout.info.get("icc_profile")
        if options.cutout_format == "webp":  # Lossless, and set for speed: photos hardly shrink with more effort.
            cutout.save(file, "webp", icc_profile=profile, lossless=True, exact=True, method=0, quality=10)
            return file.getvalue()
        # Pillow takes twice as long on a large photo, and OpenCV refuses any profile with a flaw.
        png = to_png(np.asarray(cutout))
        if profile:
            putchunk(file, b"iCCP", b"ICC Profile\0\0" + zlib.compress(profile))
        return png[:PNG_HEADER] + file.getvalue() + png[PNG_HEADER:]


class Overlays(Format):
    options = ("min_score",)

    def path(self, record: ImageRecord, context: Context) -> str:
        return f"overlays/{record.name}.jpg"

    def content(self, marked: Marked, context: Context) -> bytes:
        return to_jpeg(overlay(marked.pixels, marked.result.instances), 90)
