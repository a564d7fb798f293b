"""Write masks for COLMAP."""

import numpy as np
from PIL import Image

from cosal.core.maps import from_png, to_png
from cosal.core.records import ImageRecord
from cosal.formats.format import CHOICE, EDGE, Context, Format, Marked
from cosal.formats.images import turned
from cosal.formats.manifest import Run
from cosal.formats.photos import read_stored_orientation

_UNDONE_BY = {6: 8, 8: 6}  # Every other orientation undoes itself.


class Colmap(Format):
    """COLMAP adds `.png` to a photo's whole name, and reads pixels as they are stored, whatever EXIF says."""

    options = (*CHOICE, *EDGE)

    def path(self, record: ImageRecord, context: Context) -> str:
        return f"colmap/{record.file_name}.png"

    def content(self, marked: Marked, context: Context) -> bytes:
        marked.check_photo()
        png, orientation = marked.mask_png(context.options), read_stored_orientation(marked.record.source)
        if orientation == 1:
            return png
        return to_png(np.asarray(turned(Image.fromarray(from_png(png)), _UNDONE_BY.get(orientation, orientation))))

    def warnings(self, run: Run, context: Context) -> list[str]:
        black = [image.path for image in run.images if not image.above(context.options.min_score)]
        if context.options.invert or not black:
            return []
        return [f"COLMAP will drop these views, whose masks are all black: {', '.join(black)}"]
