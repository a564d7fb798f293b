"""This is what the page can ask about the run, its groups and its classes."""

from typing import Any, Literal

from fastapi import APIRouter
from PIL import ImageColor
from pydantic import BaseModel, Field

from cosal.core.errors import UsageError
from cosal.formats.classes import class_key
from cosal.formats.exports import FORMATS, OPTION_OWNERS
from cosal.formats.report import DOUBTFUL_BELOW
from cosal.review.assistant import Assistant
from cosal.review.catalogue import Catalogue
from cosal.review.editor import OFFSETS
from cosal.review.photo_routes import numbered
from cosal.review.pictures import Palette


class Application(BaseModel):
    method: Literal["consensus", "fass"] = "consensus"


class Travel(BaseModel):
    version: str


class Class(BaseModel):
    name: str


class Renaming(Class):
    new: str = Field(max_length=200)


class Export(BaseModel):
    save: list[str]
    options: dict[str, Any] = {}


def run_routes(assistant: Assistant, catalogue: Catalogue, palette: Palette) -> APIRouter:
    router, corrections = APIRouter(prefix="/api"), assistant.corrections
    folder = corrections.folder

    @router.get("/run")
    def run() -> dict[str, Any]:
        with corrections.lock:
            plan, skipped = folder.plan, corrections.follower.exporter.run().skipped
        counts = catalogue.class_counts()
        return {
            "folder": str(folder.root.resolve()),
            "method": plan.method,
            "is_discovered": plan.is_discovered,
            "formats": list(FORMATS),
            "owners": OPTION_OWNERS,
            "saved": plan.exports.kinds,
            "options": plan.exports.options_of("cutouts"),
            "skipped": skipped,
            "doubtful": DOUBTFUL_BELOW,
            "classes": [{"name": name, "count": counts[name], "colour": palette.colour(name)} for name in counts],
            "groups": list(catalogue.group_cards()),
            "photos": [catalogue.card(record.name) for record in catalogue.photos],
        }

    @router.post("/objects")
    def objects(body: Class) -> list[dict[str, Any]]:
        return catalogue.objects_of(body.name)

    @router.post("/rename")
    def rename(body: Renaming) -> dict[str, str]:
        corrections.rename(body.name, body.new)
        name = next((each for each in folder.plan.categories if class_key(each) == class_key(body.new)), body.new)
        palette.rename(body.name, name)
        return {"name": name}

    @router.post("/groups/{number}/apply")
    def apply(number: int, body: Application) -> dict[str, Any]:
        changed, failures, is_repeat, kept = assistant.spread(numbered(catalogue.groups, number).name, body.method)
        failed = [{"path": each.record.file_name, "reason": each.reason} for each in failures]
        return {"changed": len(changed), "failed": failed, "is_repeat": is_repeat, "kept": kept}

    @router.post("/groups/{number}/{way}")
    def travel(number: int, way: Literal["undo", "redo"], body: Travel) -> None:
        corrections.travel_group(numbered(catalogue.groups, number).name, body.version, OFFSETS[way])

    @router.post("/export")
    def export(body: Export) -> dict[str, Any]:
        with corrections.lock:
            unmarked = set(map(corrections.follower.exporter.skipped, (i for i in folder.in_order() if not i.result)))
        done = corrections.export(body.save, body.options | _background(body.options))
        failed = [each for each in done.skipped if each not in unmarked]
        return {
            "photos": len(done.images),
            "failed": failed,
            "kept": list(map(str, done.kept)),
            "warnings": done.warnings,
        }

    return router


def _background(options: dict[str, Any]) -> dict[str, str | None]:
    """Take the background as people type it."""
    if not (colour := str(options.get("background") or "").strip()) or colour.lower() in ("transparent", "none"):
        return {"background": None} if "background" in options else {}
    try:
        ImageColor.getrgb(colour)
    except ValueError:
        raise UsageError(
            f"“{colour}” is not a colour. Type a name such as white, a code such as #ff8800, or transparent."
        ) from None
    return {"background": colour}
