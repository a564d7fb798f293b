"""Write the formats that are one picture a photo."""

from cosal.core.maps import to_jpeg
from cosal.core.pictures import overlay
from cosal.core.records import ImageRecord
from cosal.formats.format import CHOICE, EDGE, Context, Format, Marked


class Maps(Format):
    def path(self, record: ImageRecord, context: Context) -> str:
        return f"maps/{record.name}.png"

    def content(self, marked: Marked, context: Context) -> bytes:
        return marked.result.map_png


class Masks(Format):
    options = (*CHOICE, *EDGE)

    def path(self, record: ImageRecord, context: Context) -> str:
        return f"masks/{record.name}.png"

    def content(self, marked: Marked, context: Context) -> bytes:
        return marked.mask_png(context.options)


class Overlays(Format):
    options = CHOICE

    def path(self, record: ImageRecord, context: Context) -> str:
        return f"overlays/{record.name}.jpg"

    def content(self, marked: Marked, context: Context) -> bytes:
        return to_jpeg(overlay(marked.pixels, marked.result.instances), 90)
