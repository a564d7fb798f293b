"""Which formats a run saves, and the rendering of one photo in all of them."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from cosal.core.errors import UnreadableImageError, UsageError
from cosal.core.maps import reduced, to_8_bit, to_png
from cosal.core.records import ImageRecord
from cosal.core.result import Result
from cosal.core.types import Box, Mask, Pixels
from cosal.formats import coco, labelme, rasters, table, yolo
from cosal.formats.format import Context, Format, Marked, Options, Rendering
from cosal.formats.report import Report

FORMATS: dict[str, Format] = {
    "maps": rasters.Maps(),
    "masks": rasters.Masks(),
    "report": Report(),
    "cutouts": rasters.Cutouts(),
    "overlays": rasters.Overlays(),
    "coco": coco.Coco(),
    "yolo": yolo.Yolo(),
    "labelme": labelme.LabelMe(),
    "csv": table.Csv(),
    "colmap": rasters.Colmap(),
}
DEFAULT_KINDS = ("maps", "masks", "report")
STAGE, STAGE_SIDE = "stage ", 200


@dataclass(frozen=True)
class Exports:
    kinds: tuple[str, ...] = ()
    options: Options = Options()  # noqa: RUF009 (it is frozen)

    def adding(self, save: str | Collection[str], options: Mapping[str, Any]) -> "Exports":
        """Earlier formats stay, with their options, so that none of their files goes stale."""
        named = [kind.strip() for kind in (save.split(",") if isinstance(save, str) else save) if kind.strip()]
        if unknown := [kind for kind in named if kind not in FORMATS]:
            raise UsageError(f"cannot save {unknown[0]!r}: choose from {', '.join(FORMATS)}")
        kinds = tuple(kind for kind in FORMATS if kind in named or kind in self.kinds)
        owners = {option: kind for kind, each in FORMATS.items() for option in each.options}
        if idle := [option for option in options if option in owners and owners[option] not in kinds]:
            raise UsageError(f"{idle[0]} is an option of {owners[idle[0]]}, which is not among the formats to save")
        earlier = {option: value for option, value in self.options if owners[option] not in named}
        try:
            return Exports(kinds, Options.model_validate(earlier | dict(options)))
        except ValidationError as error:
            fault = error.errors()[0]
            raise UsageError(f"{fault['loc'][0]} cannot be {fault['input']!r}: {fault['msg']}") from None


@dataclass(frozen=True)
class Rendered:
    """All that the output folder needs of one photo, ready to write."""

    facts: dict[str, Any]
    blobs: dict[str, bytes]
    renderings: dict[str, Rendering]

    def marked(self, record: ImageRecord) -> Marked:
        """What it was made from, to render it again."""
        facts, blobs = self.facts, self.blobs
        plain = {name: facts[name] for name in ("confidence", "labelled", "note", "details")}
        shape, box = tuple(facts["shape"]), facts["box"] and Box(*facts["box"])
        from cosal.core.instances import connected_instances
        from cosal.core.maps import from_png
        from cosal.runs.results import MarkedPhoto, with_categories

        instances, _ = connected_instances(from_png(blobs["mask"]) > 0, facts["confidence"])
        result = Result(
            MarkedPhoto(record.source, shape),
            record.group,
            shape,
            box,
            **plain,
            instances=instances,
            map_png=blobs["map"],
            mask_png=blobs["mask"],
        )
        return Marked(
            record,
            with_categories(result, record),
            {title.removeprefix(STAGE): png for title, png in blobs.items() if title.startswith(STAGE)},
        )


@dataclass(frozen=True)
class Renderer:
    """It writes nothing, so it can run on any thread or machine."""

    kinds: tuple[str, ...]
    context: Context

    def __call__(self, record: ImageRecord, result: Result, mask: Mask, preview: Pixels | None = None) -> Rendered:
        details = dict(result.details)
        stages = {
            title: to_png(to_8_bit(reduced(each, STAGE_SIDE))) for title, each in details.pop("stages", {}).items()
        }
        facts = {
            "shape": result.shape,
            "box": result.box,
            "confidence": result.confidence,
            "labelled": result.labelled,
            "note": result.note,
            "details": details,
        }
        blobs = {"map": result.map_png, "mask": result.mask_png} | {STAGE + title: png for title, png in stages.items()}
        rounded = json.loads(json.dumps(facts), parse_float=lambda text: round(float(text), 4))
        return Rendered(rounded, blobs, self.render(Marked(record, result, stages, preview, mask), self.kinds))

    def render(self, marked: Marked, kinds: Collection[str]) -> dict[str, Rendering]:
        renderings = {}
        for kind in kinds:
            try:
                renderings[kind] = FORMATS[kind].render(marked, self.context)
            except (UnreadableImageError, ValueError, OSError) as error:
                renderings[kind] = Rendering({}, failure=f"no {kind}: {getattr(error, 'reason', error)}")
        return renderings

    def recipe(self, record: ImageRecord, kind: str) -> str:
        """It changes whenever the same result would be rendered differently."""
        each, context = FORMATS[kind], self.context
        parts = [
            each.path(record, context),
            each.depends_on(record, context),
            [getattr(context.options, name) for name in each.options],
        ]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]
