"""Write `report.html`, which shows every group's overlays, least confident first."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cosal.core.maps import reduced, to_jpeg
from cosal.core.pictures import PREVIEW_SIDE, PREVIEW_SOURCE_SIDE, overlay
from cosal.core.records import ImageRecord
from cosal.formats.format import Context, Format, Marked, Rendering, as_text
from cosal.formats.manifest import ImageRow, InstanceRow, Run

MOST_CARDS = 10_000
DOUBTFUL_BELOW = 0.6
TYPICAL = 8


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
            groups[image.category if context.is_discovered else image.group].append(image)
        template = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
        page = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True).from_string(template)
        kinds = _inventory(ranked) if context.is_discovered else {}
        if kinds:
            groups = {name: groups[name] for name in (*kinds, "") if name in groups}
        shown = {"groups": groups, "kinds": kinds, "fragments": fragments, "names_classes": len(context.categories) > 1}
        return as_text(page.render(run=run, most=MOST_CARDS, doubtful=DOUBTFUL_BELOW, **shown))


class Kind(NamedTuple):
    photos: int
    objects: int
    typical: list[tuple[ImageRow, InstanceRow]]


def _inventory(images: Sequence[ImageRow]) -> dict[str, Kind]:
    """Return the kinds, commonest first. The typical objects are sure, large enough to see, and one a photo."""
    found: dict[str, list[tuple[ImageRow, InstanceRow]]] = defaultdict(list)
    for image in images:
        for each in image.instances:
            found[each.category].append((image, each))
    kinds = {}
    for name, objects in found.items():
        objects.sort(key=lambda pair: -pair[1].score * (pair[1].area / pair[0].width / pair[0].height) ** 0.1)
        best: dict[str, tuple[ImageRow, InstanceRow]] = {}
        for image, each in objects:
            best.setdefault(image.name, (image, each))
        kinds[name] = Kind(len(best), len(objects), list(best.values())[:TYPICAL])
    return dict(sorted(kinds.items(), key=lambda pair: -pair[1].photos))
