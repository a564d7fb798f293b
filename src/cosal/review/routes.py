"""What the page can ask for. Photos and groups go by number, so no request names a file."""

from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, Field

from cosal.edges.editing import Mode, rank_guesses, with_region, with_stroke
from cosal.errors import UsageError
from cosal.maps import resize_mask, to_jpeg, to_png
from cosal.outputs.exports import FORMATS
from cosal.outputs.report import DOUBTFUL_BELOW
from cosal.pictures import PREVIEW_SIDE, on_chequers, overlay
from cosal.reading.images import check_unchanged
from cosal.reading.photos import read_photo
from cosal.review.assistant import Assistant
from cosal.review.corrections import Corrections
from cosal.values import Array, Entry, Mask, Pixels

Coordinate = Annotated[float, Field(ge=-1, le=2)]
FOREVER = {"Cache-Control": "private, max-age=31536000, immutable"}  # Each picture's address holds its version.


class Edit(BaseModel):
    version: str
    action: Literal["pick", "next guess", "stroke", "accept", "absent", "undo", "release"]
    mode: Mode = "add"
    points: list[tuple[Coordinate, Coordinate]] = Field([], max_length=20_000)
    """From 0 to 1 across the photo. A pick takes one point, or two corners of a box."""
    radius: float = Field(0.01, gt=0, le=0.5)


class Preparation(BaseModel):
    next: list[int] = Field([], max_length=8)


class Application(BaseModel):
    method: Literal["consensus", "fass"] = "consensus"


class Export(BaseModel):
    save: list[str]
    options: dict[str, Any] = {}


def make_routes(corrections: Corrections, assistant: Assistant) -> APIRouter:
    router, entries, groups = APIRouter(prefix="/api"), corrections.entries, corrections.groups
    numbers = {entry: number for number, entry in enumerate(entries)}
    group_numbers = {group.name: number for number, group in enumerate(groups)}
    last_picks: dict[Entry, tuple[str, Mode, Array]] = {}

    def at(items: Any, number: int) -> Any:
        if not 0 <= number < len(items):
            raise HTTPException(404, "There is no such photo or group in this run.")
        return items[number]

    def card(entry: Entry) -> dict[str, Any]:
        can_guess = entry in last_picks and last_picks[entry][0] == corrections.card(entry)["version"]
        return {"id": numbers[entry], **corrections.card(entry), "can_guess": can_guess}

    @lru_cache(300)
    def preview(entry: Entry) -> Pixels:
        return read_photo(entry.source, PREVIEW_SIDE).pixels

    @router.get("/run")
    def run() -> dict[str, Any]:
        listed = [{"name": group.name, "title": group.name or group.entries[0].category} for group in groups]
        about = {"folder": str(corrections.root.resolve()), "formats": list(FORMATS), "doubtful": DOUBTFUL_BELOW}
        photos = [{**card(entry), "group": group_numbers[entry.group]} for entry in entries]
        return {**about, **corrections.overview(), "groups": listed, "photos": photos}

    @router.get("/photos/{number}/small")
    def small(number: int, view: Literal["overlay", "cutout", "original"]) -> Response:
        pixels = preview(entry := at(entries, number))
        if view != "original":
            pixels = (overlay if view == "overlay" else on_chequers)(pixels, _fitted(corrections.sketch(entry), pixels))
        return Response(to_jpeg(pixels, 85), headers=FOREVER, media_type="image/jpeg")

    @router.get("/photos/{number}/large")
    def large(number: int) -> Response:
        return Response(to_jpeg(assistant.pixels(at(entries, number)), 92), headers=FOREVER, media_type="image/jpeg")

    @router.get("/photos/{number}/mask")
    def mask(number: int) -> Response:
        pixels = assistant.pixels(entry := at(entries, number))
        return Response(to_png(_fitted(corrections.mask(entry), pixels)), media_type="image/png")

    @router.post("/photos/{number}/prepare")
    def prepare(number: int, body: Preparation) -> dict[str, Any]:
        check_unchanged(entry := at(entries, number))
        assistant.prepare(groups[group_numbers[entry.group]], [entry, *(at(entries, each) for each in body.next)])
        corrections.finish([entry])  # Edits go by the finished mask's version.
        return card(entry)

    @router.get("/photos/{number}/ready")
    def ready(number: int) -> dict[str, Any]:
        return {"ready": assistant.is_ready(at(entries, number)), "trouble": assistant.trouble}

    @router.post("/photos/{number}/edit")
    def edit(number: int, body: Edit) -> dict[str, Any]:
        entry, points, version = at(entries, number), np.array(body.points), body.version
        if (body.action == "pick" and len(points) not in (1, 2)) or (body.action == "stroke" and not len(points)):
            raise UsageError(f"a {body.action} cannot have {len(points)} points")
        if body.action == "pick":
            found = assistant.outline(entry, np.sort(points.clip(0, 1), axis=0))
            take_guess(entry, version, body.mode, rank_guesses(corrections.mask(entry), *found, body.mode), amend=False)
        elif body.action == "next guess" and card(entry)["can_guess"]:
            _, mode, guesses = last_picks[entry]
            take_guess(entry, version, mode, np.roll(guesses, -1, axis=0), amend=True)
        elif body.action == "stroke":
            corrections.correct(entry, version, lambda mask: with_stroke(mask, points, body.radius, body.mode))
        elif body.action in ("accept", "absent"):
            corrections.correct(entry, version, lambda mask: mask & (body.action == "accept"))
        elif body.action in ("undo", "release"):
            getattr(corrections, body.action)(entry, version)
        return card(entry)

    def take_guess(entry: Entry, version: str, mode: Mode, guesses: Array, amend: bool) -> None:
        corrections.correct(entry, version, lambda mask: with_region(mask, guesses[0], mode), amend)
        last_picks.clear()
        last_picks[entry] = corrections.card(entry)["version"], mode, guesses

    @router.post("/groups/{number}/apply")
    def apply(number: int, body: Application) -> dict[str, Any]:
        changed, failures = assistant.spread(at(groups, number), body.method)
        failed = [{"path": each.entry.file_name, "reason": each.reason} for each in failures]
        return {"changed": [numbers[entry] for entry in changed], "failed": failed}

    @router.post("/groups/{number}/undo")
    def undo(number: int) -> None:
        corrections.undo_apply(at(groups, number))

    @router.post("/export")
    def export(body: Export) -> dict[str, Any]:
        summary = corrections.export(body.save, body.options)
        return {"photos": len(summary.images), "failed": summary.skipped, "kept": list(map(str, summary.kept))}

    return router


def _fitted(mask: Mask, pixels: Pixels) -> Mask:
    return resize_mask(mask, (pixels.shape[0], pixels.shape[1]))
