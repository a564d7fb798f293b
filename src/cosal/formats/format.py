"""What a `--save` format is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from PIL import ImageColor
from propcache.api import cached_property
from pydantic import BaseModel, ConfigDict, Field, field_validator

from cosal.core.records import ImageRecord
from cosal.core.result import Result
from cosal.core.types import Box, Mask, Pixels
from cosal.formats.images import check_unchanged


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    cutout_format: Literal["png", "webp"] = "png"
    background: str | None = None
    crop: float | None = Field(None, ge=0, le=100)
    coco: Literal["polygons", "rle"] = "polygons"
    yolo: Literal["boxes", "segments"] = "boxes"
    stages: bool = False

    @field_validator("background")
    @classmethod
    def _is_colour(cls, colour: str | None) -> str | None:
        if colour is not None:
            ImageColor.getrgb(colour)
        return colour


@dataclass(frozen=True)
class Context:
    """What is the same for every photo of a run."""

    root: Path
    options: Options
    categories: Mapping[str, int]
    """Each one's number, from 0."""


@dataclass(frozen=True, eq=False)
class Marked:
    """One photo with its result. What several formats need is worked out once."""

    record: ImageRecord
    result: Result
    stages: Mapping[str, bytes]
    """Small PNGs of the method's steps."""
    preview: Pixels | None = None
    unpacked: Mask | None = None

    @cached_property
    def mask(self) -> Mask:
        return self.result.mask if self.unpacked is None else self.unpacked

    @cached_property
    def pixels(self) -> Pixels:
        return self.result.photo.pixels()

    def check_photo(self) -> None:
        """Raise `UnreadableImageError` if the photo has gone or changed since it was marked."""
        check_unchanged(self.record)


class Rendering(NamedTuple):
    files: Mapping[str, bytes]
    """By their paths below the output folder."""
    fragment: Any = None
    """This photo's share of the format's summary, as JSON values."""
    failure: str | None = None
    """Why there is nothing. One format's failure does not touch the others."""


@dataclass(frozen=True, slots=True)
class Record:
    """A photo's record in `results.json`."""

    path: str
    group: str
    name: str
    file_name: str
    category: str
    width: int
    height: int
    present: bool
    confidence: float
    box: Box | None
    labelled: bool
    note: str | None
    details: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Skipped:
    path: str
    reason: str


@dataclass(frozen=True)
class Run:
    method: str
    settings: Mapping[str, Any]
    images: Sequence[Record]
    skipped: Sequence[Skipped]
    complete: bool


class Format:
    summary: str | None = None
    """The path of its one file for the whole run."""
    options: tuple[str, ...] = ()
    reads_photo = False

    def path(self, record: ImageRecord, context: Context) -> str | None:
        """Of a photo's own file."""
        return None

    def depends_on(self, record: ImageRecord, context: Context) -> object:
        """Whatever else shapes a rendering, beside the result, the path and the options."""
        return None

    def render(self, marked: Marked, context: Context) -> Rendering:
        content = self.content(marked, context)
        return Rendering({} if content is None else {self.path(marked.record, context) or "": content})

    def content(self, marked: Marked, context: Context) -> bytes | None:
        """Of a photo's own file, for a format that needs no more than that."""
        raise NotImplementedError

    def summarize(self, run: Run, fragments: Mapping[str, Any], context: Context) -> bytes:
        """`fragments` goes by each photo's name."""
        raise NotImplementedError


def first_failure(renderings: Mapping[str, Rendering]) -> str | None:
    return next((each.failure for each in renderings.values() if each.failure), None)


def as_text(text: str) -> bytes:
    """A file's name may hold bytes that are not text."""
    return text.encode(errors="backslashreplace")
