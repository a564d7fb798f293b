"""Read and write LabelMe files."""

import json
import os
from pathlib import Path
from typing import Any

from cosal.core.polygons import polygon_of
from cosal.core.records import ImageRecord
from cosal.formats.format import Context, Format, Marked


class LabelMe(Format):
    def path(self, record: ImageRecord, context: Context) -> str:
        return f"labelme/{record.name}.json"

    def depends_on(self, record: ImageRecord, context: Context) -> list[str]:
        return [record.category, self._way_to_photo(record, context)]

    def content(self, marked: Marked, context: Context) -> bytes:
        common: dict[str, Any] = {
            "label": marked.record.category,
            "shape_type": "polygon",
            "group_id": None,
            "flags": {},
        }
        height, width = marked.result.shape
        file: dict[str, Any] = {
            "version": "5.0.0",
            "flags": {},
            "shapes": [{**common, "points": polygon_of(instance).tolist()} for instance in marked.result.instances],
            "imagePath": self._way_to_photo(marked.record, context),
            "imageData": None,
            "imageHeight": height,
            "imageWidth": width,
        }
        return json.dumps(file).encode()

    def _way_to_photo(self, record: ImageRecord, context: Context) -> str:
        assert record.path
        photo, folder = record.path.resolve(), (context.root / self.path(record, context)).parent
        return Path(os.path.relpath(photo, folder) if photo.drive == folder.drive else photo).as_posix()
