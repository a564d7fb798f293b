"""Write masks for COLMAP."""

import numpy as np
from PIL import Image

from cosal.core.maps import to_png
from cosal.core.records import ImageRecord
from cosal.formats.format import Context, Format, Marked
from cosal.formats.images import turned
from cosal.formats.manifest import Run
from cosal.formats.photos import read_stored_orientation

_UNDONE_BY = {6: 8, 8: 6}  # Every other orientation undoes itself.


class Colmap(Format):
    """COLMAP adds `.png` to a photo's whole name, and reads pixels as they are stored, whatever EXIF says."""

    options = ("min_score",)

    def path(self, record: ImageRecord, context: Context) -> str:
        return f"colmap/{record.file_name}.png"

    def content(self, marked: Marked, context: Context) -> bytes:
        marked.check_photo()
        orientation = read_stored_orientation(marked.record.source)
        if orientation == 1:
            return marked.result.mask_png
        return to_png(np.asarray(turned(Image.fromarray(marked.mask), _UNDONE_BY.get(orientation, orientation))) != 0)

    def warnings(self, run: Run, context: Context) -> list[str]:
        if not (black := [image.path for image in run.images if not image.above(context.options.min_score)]):
            return []
        return [f"COLMAP will drop these views, whose masks are all black: {', '.join(black)}"]
