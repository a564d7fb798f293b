"""Write `report.html`, which shows every group's overlays, least confident first."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cosal.core.maps import reduced, to_jpeg
from cosal.core.pictures import PREVIEW_SIDE, PREVIEW_SOURCE_SIDE, overlay
from cosal.core.records import ImageRecord
from cosal.formats.format import Context, Format, Marked, Rendering, as_text
from cosal.formats.manifest import ImageRow, Run

MOST_CARDS = 10_000
DOUBTFUL_BELOW = 0.6


class Report(Format):
    summary = "report.html"
    options = ("stages",)

    def path(self, record: ImageRecord, context: Context) -> str:
        """Name the picture by a hash, which any browser can load whatever the photo is called."""
        digest = hashlib.sha256(as_text(record.name)).hexdigest()
        return f"report/{digest[:2]}/{digest[2:20]}.jpg"

    def render(self, marked: Marked, context: Context) -> Rendering:
        if marked.preview is None:
            marked.check_photo()
        pixels = (
            reduced(marked.result.photo.pixels(PREVIEW_SOURCE_SIDE), PREVIEW_SIDE)
            if marked.preview is None
            else marked.preview
        )
        picture = self.path(marked.record, context)
        files = {picture: to_jpeg(overlay(pixels, marked.result.instances), 82)}
        stages = []
        for number, (title, png) in enumerate(marked.stages.items() if context.options.stages else ()):
            stages.append([title, f"{picture.removesuffix('.jpg')}-{number}.png"])
            files[stages[-1][1]] = png
        return Rendering(files, {"picture": picture, "stages": stages})

    def summarize(self, run: Run, fragments: Mapping[str, Any], context: Context) -> bytes:
        from jinja2 import Environment

        ranked = sorted((image for image in run.images if image.name in fragments), key=lambda image: image.confidence)
        groups: dict[str, list[ImageRow]] = defaultdict(list)
        for image in ranked[:MOST_CARDS]:
            groups[image.group].append(image)
        template = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
        page = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(template)
        return as_text(
            page.render(run=run, groups=groups, fragments=fragments, most=MOST_CARDS, doubtful=DOUBTFUL_BELOW)
        )
