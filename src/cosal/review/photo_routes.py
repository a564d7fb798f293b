"""This is what the page can ask about one photo."""

from functools import lru_cache, partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from pydantic import BaseModel, Field

from cosal.core.instances import Instance, union
from cosal.core.maps import reduced, resize, shape_with_long_side, to_jpeg
from cosal.core.pictures import PREVIEW_SIDE, on_chequers
from cosal.core.types import Box, Pixels
from cosal.formats.changes import check_unchanged
from cosal.review.assistant import EDITING_SIDE, Assistant, checked_pixels
from cosal.review.catalogue import Catalogue, key_of
from cosal.review.editor import Edit, Editor
from cosal.review.pictures import CROP_SIDE, Palette, crop_window, outlined, svg_path
from cosal.review.regions import seen_through
from cosal.runs.records import StoredRecord

FOREVER = {"Cache-Control": "private, max-age=31536000, immutable"}  # Each picture's address holds its version.
Edge = Annotated[int, Query(ge=0)]


class Preparation(BaseModel):
    next: list[int] = Field([], max_length=8)


def numbered[Item](items: list[Item], number: int) -> Item:
    if not 0 <= number < len(items):
        raise HTTPException(404, "There is no such photo or group in this run.")
    return items[number]


def photo_routes(assistant: Assistant, catalogue: Catalogue, palette: Palette) -> APIRouter:
    router, corrections = APIRouter(prefix="/api/photos/{number}"), assistant.corrections
    editor = Editor(corrections, catalogue, assistant.outliner)
    thumbnail = lru_cache(300)(partial(checked_pixels, long_side=PREVIEW_SIDE))
    whole = lru_cache(1)(partial(checked_pixels, long_side=None))

    async def photo(number: int) -> StoredRecord:
        return numbered(catalogue.photos, number)

    at = Depends(photo)

    def drawn(instance: Instance) -> dict[str, Any]:
        about = {"key": key_of(instance), "category": instance.category, "score": instance.score}
        return about | {"shape": instance.shape, "box": instance.box, "path": svg_path(instance)}

    def opened(name: str) -> dict[str, Any]:
        corrections.finish([name])  # Edits go by the finished result's version.
        with corrections.lock:
            card, objects, missed = catalogue.card(name), corrections.objects(name), catalogue.near_misses(name)
            usual = catalogue.usual_class(name)
        return card | {
            "objects": list(map(drawn, objects)),
            "near_misses": list(map(drawn, missed)),
            "usual_class": usual,
            "colours": {each.category: palette.colour(each.category) for each in (*objects, *missed)},
            "can_guess": editor.can_guess(name, card["version"]),
        }

    @router.get("/small")
    def small(view: Literal["overlay", "cutout", "original"], record: StoredRecord = at) -> Response:
        pixels = thumbnail(record)
        if view != "original":
            shape = pixels.shape[0], pixels.shape[1]
            objects = [*filter(None, (each.resized(shape) for each in corrections.sketch(record.name).objects))]
            pixels = (
                outlined(pixels, objects, palette) if view == "overlay" else on_chequers(pixels, union(objects, shape))
            )
        return _jpeg(pixels, 85)

    @router.get("/large")
    def large(record: StoredRecord = at) -> Response:
        return _jpeg(assistant.pixels(record), 92)

    @router.get("/detail")
    def detail(left: Edge, top: Edge, right: Edge, bottom: Edge, record: StoredRecord = at) -> Response:
        if not (pixels := whole(record)[top:bottom, left:right]).size:
            raise HTTPException(404, "That window lies outside the photo.")
        return _jpeg(reduced(pixels, 2 * EDITING_SIDE), 92)

    @router.get("/crop")
    def crop(key: str, record: StoredRecord = at) -> Response:
        if not (found := next((each for each in corrections.objects(record.name) if key_of(each) == key), None)):
            raise HTTPException(404, "This object has changed.")
        window = crop_window(found)
        pixels = checked_pixels(record, round(max(found.shape) * CROP_SIDE / max(window.shape)))
        scale, shape = max(pixels.shape[:2]) / max(found.shape), shape_with_long_side(window.shape, CROP_SIDE)
        left, top, right, bottom = (int(scale * edge) for edge in window)
        pixels = resize(pixels[Box(left, top, max(right, left + 1), max(bottom, top + 1)).window], shape)
        return _jpeg(outlined(pixels, [*filter(None, [seen_through(window, found).resized(shape)])], palette), 85)

    @router.post("/open")
    def open_photo(body: Preparation, record: StoredRecord = at) -> dict[str, Any]:
        check_unchanged(record)
        assistant.prepare([record, *(numbered(catalogue.photos, each) for each in body.next)])
        return opened(record.name)

    @router.get("/ready")
    def ready(record: StoredRecord = at) -> dict[str, Any]:
        """Answer once the photo takes clicks."""
        if not (has_sam := assistant.outliner.is_embedded(record)):
            assistant.predictor.encode(record)
        return {"has_sam": has_sam, "trouble": assistant.trouble}

    @router.post("/outline")
    def outline(body: Edit, record: StoredRecord = at) -> dict[str, Any] | None:
        found = editor.preview(record.name, body)
        return drawn(found) if found else None

    @router.post("/edit")
    def edit(body: Edit, record: StoredRecord = at) -> dict[str, Any]:
        editor.perform(record.name, body)
        return opened(record.name)

    return router


def _jpeg(pixels: Pixels, quality: int) -> Response:
    return Response(to_jpeg(pixels, quality), headers=FOREVER, media_type="image/jpeg")
