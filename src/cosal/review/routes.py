"""This is what the page can ask for. Photos and groups go by number, so no request names a file."""

from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, Field

from cosal.core.errors import UsageError
from cosal.core.instances import Instance
from cosal.core.maps import resize_mask, to_jpeg, to_png
from cosal.core.pictures import PREVIEW_SIDE, on_chequers, overlay
from cosal.core.records import ImageRecord
from cosal.core.types import Array, Mask, Pixels
from cosal.formats.changes import check_unchanged
from cosal.formats.exports import FORMATS, OPTION_OWNERS
from cosal.formats.photos import read_photo
from cosal.formats.report import DOUBTFUL_BELOW
from cosal.review.assistant import Assistant
from cosal.review.editing import Mode, rank_guesses, with_region, with_stroke

Coordinate = Annotated[float, Field(ge=-1, le=2)]
OFFSETS = {"undo": -1, "redo": 1}
FOREVER = {"Cache-Control": "private, max-age=31536000, immutable"}  # Each picture's address holds its version.


class Edit(BaseModel):
    version: str
    action: Literal["pick", "next guess", "stroke", "accept", "absent", "undo", "redo", "release"]
    mode: Mode = "add"
    points: list[tuple[Coordinate, Coordinate]] = Field([], max_length=20_000)
    """They run from 0 to 1 across the photo. A pick takes one point, or two corners of a box."""
    radius: float = Field(0.01, gt=0, le=0.5)


class Preparation(BaseModel):
    next: list[int] = Field([], max_length=8)


class Application(BaseModel):
    method: Literal["consensus", "fass"] = "consensus"


class Travel(BaseModel):
    version: str


class Export(BaseModel):
    save: list[str]
    options: dict[str, Any] = {}


def make_routes(assistant: Assistant) -> APIRouter:
    router, corrections = APIRouter(prefix="/api"), assistant.corrections
    records, groups = list(corrections.records.values()), corrections.groups
    numbers = {record.name: number for number, record in enumerate(records)}
    group_numbers = {group.name: number for number, group in enumerate(groups)}
    last_picks: dict[str, tuple[str, Mode, Array]] = {}

    def at(items: Any, number: int) -> Any:
        if not 0 <= number < len(items):
            raise HTTPException(404, "There is no such photo or group in this run.")
        return items[number]

    def card(name: str) -> dict[str, Any]:
        found = corrections.card(name)
        return {
            "id": numbers[name],
            **found,
            "can_guess": name in last_picks and last_picks[name][0] == found["version"],
        }

    @lru_cache(300)
    def preview(record: ImageRecord) -> Pixels:
        return read_photo(record.source, PREVIEW_SIDE).pixels

    @router.get("/run")
    def run() -> dict[str, Any]:
        listed = [
            {"title": each.name or each.records[0].category, **corrections.group_card(each.name)} for each in groups
        ]
        about = {"folder": str(corrections.root.resolve()), "formats": list(FORMATS), "owners": OPTION_OWNERS}
        photos = [{**card(record.name), "group": group_numbers[record.group]} for record in records]
        return {**about, **corrections.overview(), "doubtful": DOUBTFUL_BELOW, "groups": listed, "photos": photos}

    @router.get("/photos/{number}/small")
    def small(number: int, view: Literal["overlay", "cutout", "original"]) -> Response:
        pixels = preview(record := at(records, number))
        if view != "original":
            mask = _fitted(corrections.sketch(record.name), pixels)
            whole = [*filter(None, [Instance.of(mask)])]
            pixels = overlay(pixels, whole) if view == "overlay" else on_chequers(pixels, mask)
        return Response(to_jpeg(pixels, 85), headers=FOREVER, media_type="image/jpeg")

    @router.get("/photos/{number}/large")
    def large(number: int) -> Response:
        return Response(to_jpeg(assistant.pixels(at(records, number)), 92), headers=FOREVER, media_type="image/jpeg")

    @router.get("/photos/{number}/mask")
    def mask(number: int) -> Response:
        pixels = assistant.pixels(record := at(records, number))
        return Response(to_png(_fitted(corrections.mask(record.name), pixels)), media_type="image/png")

    @router.post("/photos/{number}/prepare")
    def prepare(number: int, body: Preparation) -> dict[str, Any]:
        check_unchanged(record := at(records, number))
        assistant.prepare(groups[group_numbers[record.group]], [record, *(at(records, each) for each in body.next)])
        corrections.finish([record.name])  # Edits go by the finished mask's version.
        return card(record.name)

    @router.get("/photos/{number}/ready")
    def ready(number: int) -> dict[str, Any]:
        return {"ready": assistant.is_ready(at(records, number)), "trouble": assistant.trouble}

    @router.post("/photos/{number}/edit")
    def edit(number: int, body: Edit) -> dict[str, Any]:
        record, points, version = at(records, number), np.array(body.points), body.version
        if (body.action == "pick" and len(points) not in (1, 2)) or (body.action == "stroke" and not len(points)):
            raise UsageError(f"a {body.action} cannot have {len(points)} points")
        name = record.name
        if body.action == "pick":
            found = assistant.outline(record, np.sort(points.clip(0, 1), axis=0))
            take_guess(name, version, body.mode, rank_guesses(corrections.mask(name), *found, body.mode), amend=False)
        elif body.action == "next guess":
            if name not in last_picks or last_picks[name][0] != version:
                raise UsageError("Another outline can only follow a click.")
            _, mode, guesses = last_picks[name]
            take_guess(name, version, mode, np.roll(guesses, -1, axis=0), amend=True)
        elif body.action == "stroke":
            corrections.correct(name, version, lambda mask: with_stroke(mask, points, body.radius, body.mode))
        elif body.action in ("accept", "absent"):
            corrections.correct(name, version, lambda mask: mask & (body.action == "accept"))
        elif body.action == "release":
            corrections.release(name, version)
        else:
            corrections.travel(name, version, OFFSETS[body.action])
        return card(name)

    def take_guess(name: str, version: str, mode: Mode, guesses: Array, amend: bool) -> None:
        version = corrections.correct(name, version, lambda mask: with_region(mask, guesses[0], mode), amend)
        last_picks.clear()
        last_picks[name] = version, mode, guesses

    @router.post("/groups/{number}/apply")
    def apply(number: int, body: Application) -> dict[str, Any]:
        changed, failures, is_repeat = assistant.spread(at(groups, number).name, body.method)
        failed = [{"path": each.record.file_name, "reason": each.reason} for each in failures]
        return {"changed": [numbers[name] for name in changed], "failed": failed, "is_repeat": is_repeat}

    @router.post("/groups/{number}/{way}")
    def travel(number: int, way: Literal["undo", "redo"], body: Travel) -> None:
        corrections.travel_group(at(groups, number).name, body.version, OFFSETS[way])

    @router.post("/export")
    def export(body: Export) -> dict[str, Any]:
        done = corrections.export(body.save, body.options)
        kept = list(map(str, done.kept))
        return {"photos": len(done.images), "failed": done.skipped, "kept": kept, "warnings": done.warnings}

    return router


def _fitted(mask: Mask, pixels: Pixels) -> Mask:
    return resize_mask(mask, (pixels.shape[0], pixels.shape[1]))
