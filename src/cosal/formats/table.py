"""Write the instances as a CSV table."""

import csv
import re
from collections.abc import Mapping
from io import StringIO
from typing import Any

from cosal.formats.format import Context, Format, Marked, Record, Rendering, Run, as_text


class Csv(Format):
    summary = "results.csv"
    PHOTO_COLUMNS = ("file_name", "group", "category", "width", "height", "present", "confidence", "labelled")
    INSTANCE_COLUMNS = ("left", "top", "right", "bottom", "area")

    def render(self, marked: Marked, context: Context) -> Rendering:
        return Rendering({}, [[*instance.box, instance.area] for instance in marked.result.instances])

    def summarize(self, run: Run, fragments: Mapping[str, Any], context: Context) -> bytes:
        text = StringIO()
        table = csv.writer(text)
        table.writerow(["image_id", *self.PHOTO_COLUMNS, *self.INSTANCE_COLUMNS])
        for number, image in enumerate(run.images, 1):
            instances = fragments.get(image.name) or [[""] * len(self.INSTANCE_COLUMNS)]
            table.writerows([number, *self._cells(image), *instance] for instance in instances)
        return as_text("\N{BYTE ORDER MARK}" + text.getvalue())  # Without the mark, Excel garbles names.

    def _cells(self, image: Record) -> list[object]:
        """A spreadsheet would run a name that starts like a formula."""
        cells = (getattr(image, column) for column in self.PHOTO_COLUMNS)
        return [
            f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell for cell in cells
        ]
