"""Write class maps, in which each pixel holds its class's number."""

import csv
from collections.abc import Mapping
from io import StringIO
from typing import Any

import numpy as np

from cosal.core.maps import to_png
from cosal.core.records import ImageRecord
from cosal.formats.classes import BACKGROUND, ROBOFLOW_TABLE
from cosal.formats.format import Context, Format, Marked, as_text
from cosal.formats.manifest import Run
from cosal.formats.table import as_text_cell


class ClassPngs(Format):
    """The numbers are COCO's. An instance that `min_score` drops is void, which trainers pass over."""

    summary = f"classes/{ROBOFLOW_TABLE}"
    options = ("min_score",)
    is_data_set = needs_all_photos = True

    def path(self, record: ImageRecord, context: Context) -> str | None:
        return None if record.is_copy else f"classes/{record.name}.png"

    def depends_on(self, record: ImageRecord, context: Context) -> list[str]:
        return [record.category, context.categories_digest]

    def content(self, marked: Marked, context: Context) -> bytes | None:
        if marked.record.is_copy:
            return None
        numbers = np.zeros(marked.result.shape, np.min_scalar_type(len(context.categories) + 1))
        for each in marked.dropped:
            numbers[each.box.window][each.crop] = np.iinfo(numbers.dtype).max
        # Where a label's instances overlap, the smaller shows.
        for each in sorted(marked.result.instances, key=lambda each: -each.area):
            numbers[each.box.window][each.crop] = context.categories[each.category] + 1
        return to_png(numbers)

    def summarize(self, run: Run, fragments: Mapping[str, Any], context: Context) -> bytes:
        text, names = StringIO(), map(as_text_cell, [BACKGROUND, *context.categories])
        csv.writer(text).writerows([("Pixel Value", "Class"), *enumerate(names)])
        return as_text(text.getvalue())
