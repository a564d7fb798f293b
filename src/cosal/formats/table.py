"""Write the instances as a CSV table."""

import csv
import re
from collections.abc import Mapping
from io import StringIO
from typing import Any

from cosal.formats.format import Context, Format, Marked, Rendering, as_text
from cosal.formats.manifest import Run


class Csv(Format):
    summary = "results.csv"
    options = ("min_score",)
    PHOTO_COLUMNS = ("file_name", "group", "category", "width", "height", "present", "confidence", "labelled")
    INSTANCE_COLUMNS = ("left", "top", "right", "bottom", "area", "score")

    def render(self, marked: Marked, context: Context) -> Rendering:
        return Rendering({})

    def summarize(self, run: Run, fragments: Mapping[str, Any], context: Context) -> bytes:
        text = StringIO()
        table = csv.writer(text)
        table.writerow(["image_id", *self.PHOTO_COLUMNS, *self.INSTANCE_COLUMNS])
        for number, image in enumerate(run.images, 1):
            photo = {column: getattr(image, column) for column in self.PHOTO_COLUMNS}
            strong = image.above(context.options.min_score)
            rows = [[*(photo | {"category": i.category}).values(), *i.box, i.area, i.score] for i in strong]
            blank = [*photo.values(), *[""] * len(self.INSTANCE_COLUMNS)]
            table.writerows([number, *map(as_text_cell, row)] for row in rows or [blank])
        return as_text("\N{BYTE ORDER MARK}" + text.getvalue())  # Without the mark, Excel garbles names.


def as_text_cell(cell: object) -> object:
    """Keep a spreadsheet from running a name that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell
