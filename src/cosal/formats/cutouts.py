"""Write cut-outs, and their alpha."""

import zlib
from io import BytesIO

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import putchunk

from cosal.core.maps import to_png
from cosal.core.records import ImageRecord
from cosal.formats.format import CHOICE, EDGE, FRAMING, Context, Format, Marked, Rendering

PNG_HEADER = 33  # Bytes: the signature and the first chunk.


class Cutouts(Format):
    options = (*FRAMING, *CHOICE, *EDGE)

    def path(self, record: ImageRecord, context: Context) -> str:
        return f"cutouts/{record.name}.{context.options.cutout_format}"

    def content(self, marked: Marked, context: Context) -> bytes | None:
        o = context.options
        if o.crop is not None and not (marked.result.present or o.invert):
            return None
        marked.check_photo()
        cutout = marked.result.cutout(o.background, o.crop, size=o.size, grow=o.grow, invert=o.invert)
        return _encoded(cutout, o.cutout_format)


class InstanceCutouts(Format):
    options = (*FRAMING, *CHOICE, "grow")

    def path(self, record: ImageRecord, context: Context, number: int = 1) -> str:
        # With its extension, a photo's folder cannot have the name of a folder of photos beside it.
        return f"instances/{record.file_name}/{number}.{context.options.cutout_format}"

    def render(self, marked: Marked, context: Context) -> Rendering:
        o = context.options
        marked.check_photo()
        cutouts = enumerate(marked.result.cutouts(o.background, o.crop or 0, size=o.size, grow=o.grow), 1)
        return Rendering({self.path(marked.record, context, n): _encoded(each, o.cutout_format) for n, each in cutouts})


class Alpha(Format):
    options = (*CHOICE, *EDGE)

    def path(self, record: ImageRecord, context: Context) -> str:
        return f"alpha/{record.name}.png"

    def content(self, marked: Marked, context: Context) -> bytes:
        marked.check_photo()
        return to_png(marked.result.opacity(context.options.grow, context.options.invert))


def _encoded(cutout: Image.Image, file_format: str) -> bytes:
    file, profile = BytesIO(), cutout.info.get("icc_profile")
    if file_format == "webp":  # Lossless, and set for speed: photos hardly shrink with more effort.
        cutout.save(file, "webp", icc_profile=profile, lossless=True, exact=True, method=0, quality=10)
        return file.getvalue()
    # Pillow takes twice as long on a large photo, and OpenCV refuses any profile with a flaw.
    png = to_png(np.asarray(cutout))
    if profile:
        putchunk(file, b"iCCP", b"ICC Profile\0\0" + zlib.compress(profile))
    return png[:PNG_HEADER] + file.getvalue() + png[PNG_HEADER:]
