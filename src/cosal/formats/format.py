"""This is what a `--save` format is given, and what it gives back."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import ImageColor
from pydantic import BaseModel, ConfigDict, Field, field_validator

from cosal.core.cutouts import Size, adjusted, parse_size
from cosal.core.instances import Instance
from cosal.core.maps import to_png
from cosal.core.records import ImageRecord
from cosal.core.result import Result
from cosal.core.types import Mask, Pixels
from cosal.formats.changes import check_unchanged
from cosal.formats.manifest import Run

CHOICE, EDGE = ("min_score", "best_only"), ("grow", "invert")
"""These options choose among a picture's instances, and change what they cover."""
FRAMING = "cutout_format", "background", "crop", "size"
OWN_OPTIONS = {"best_only", *EDGE, *FRAMING}
"""Each format has its own values of these."""


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    cutout_format: Literal["png", "webp"] = "png"
    background: str | None = None
    crop: float | None = Field(None, ge=0, le=100)
    size: Size | None = None
    best_only: bool = False
    grow: int = Field(0, ge=-10_000, le=10_000)
    invert: bool = False
    coco: Literal["polygons", "rle"] = "polygons"
    yolo: Literal["boxes", "segments"] = "boxes"
    split: float = Field(0.2, ge=0, lt=1)
    stages: bool = False
    min_score: float = Field(0.0, ge=0, le=1)

    def with_own(self, own: Options) -> Options:
        """Return them with one format's values of those that each format has for itself."""
        return self.model_copy(update=own.model_dump(include=OWN_OPTIONS))

    @field_validator("background")
    @classmethod
    def _is_colour(cls, colour: str | None) -> str | None:
        if colour is not None:
            ImageColor.getrgb(colour)
        return colour

    @field_validator("size")
    @classmethod
    def _is_size(cls, size: Size | None) -> str | None:
        return None if size is None else "x".join(map(str, parse_size(size) or ["square"]))


@dataclass(frozen=True)
class Context:
    """The context is the same for every photo of a run."""

    root: Path
    options: Options
    categories: Mapping[str, int]
    """They are numbered from 0."""
    splits: Mapping[str, str] = field(default_factory=dict)
    """By name, it puts each photo that a trainer gets in `train`, `val` or `test`."""
    is_discovered: bool = False
    pictures: Mapping[str, Options] = field(default_factory=dict)

    def of(self, kind: str) -> Context:
        """Return the context with one format's own options."""
        return self._by_format.get(kind, self)

    @cached_property
    def _by_format(self) -> dict[str, Context]:
        return {kind: replace(self, options=self.options.with_own(own)) for kind, own in self.pictures.items()}

    @cached_property
    def categories_digest(self) -> str:
        return hashlib.sha256(ascii(self.categories).encode()).hexdigest()


@dataclass(frozen=True, eq=False)
class Marked:
    """A marked photo comes with its result. What several formats need is worked out once."""

    record: ImageRecord
    result: Result
    stages: Mapping[str, bytes]
    """These are small PNGs of the method's steps."""
    preview: Pixels | None = None
    unpacked: Mask | None = None
    dropped: Sequence[Instance] = ()
    """These instances were too weak to stay in the result."""

    def above(self, least: float, best_only: bool = False) -> Marked:
        """Return it without the instances whose score is below `least`, and perhaps with only the best."""
        instances = self.result.instances
        kept = [each for each in instances[: 1 if best_only else None] if each.score >= least]
        if len(kept) == len(instances):
            return self
        return replace(self, result=self.result.keeping(kept), unpacked=None, dropped=instances[len(kept) :])

    def mask_png(self, options: Options) -> bytes:
        """Return the mask, grown and inverted as the options ask."""
        if not (options.grow or options.invert):
            return self.result.mask_png
        return to_png(adjusted(self.mask * np.uint8(255), options.grow, options.invert) >= 128)

    @cached_property
    def mask(self) -> Mask:
        return self.result.mask if self.unpacked is None else self.unpacked

    @cached_property
    def pixels(self) -> Pixels:
        self.check_photo()
        return self.result.photo.pixels()

    def check_photo(self) -> None:
        """Raise `UnreadableImageError` if the photo has gone or changed since it was marked."""
        check_unchanged(self.record)


class Rendering(NamedTuple):
    files: Mapping[str, bytes]
    """They go by their paths below the output folder."""
    fragment: Any = None
    """This is the photo's share of the format's summary, as JSON values."""
    failure: str | None = None
    """It says why some files are lacking. Their earlier versions stay, and no other format is touched."""
    reuses: str | None = None
    """If just this file is lacking, an earlier one with its extension may take its place."""


class Format:
    summary: str | None = None
    """This is the path of its one file for the whole run."""
    options: tuple[str, ...] = ()
    is_data_set = False
    """If so, it names classes, and whatever it leaves unmarked trains as background."""
    needs_splits = False
    needs_all_photos = False
    """If so, it is rendered only once every photo is marked."""

    @property
    def own_options(self) -> set[str]:
        return OWN_OPTIONS.intersection(self.options)

    @property
    def has_folder(self) -> bool:
        """Return whether each photo has a file of its own, in a folder named after the format."""
        return type(self).path is not Format.path

    def path(self, record: ImageRecord, context: Context) -> str | None:
        """Return the path of a photo's own file."""
        return None

    def depends_on(self, record: ImageRecord, context: Context) -> object:
        """Return whatever else shapes a rendering, beside the result, the path and the options."""
        return None

    def render(self, marked: Marked, context: Context) -> Rendering:
        content = self.content(marked, context)
        return Rendering({} if content is None else {self.path(marked.record, context) or "": content})

    def content(self, marked: Marked, context: Context) -> bytes | None:
        """Return a photo's own file, for a format that needs no more than that."""
        raise NotImplementedError

    def summarize(self, run: Run, fragments: Mapping[str, Any], context: Context) -> bytes:
        """Return the summary file. `fragments` goes by each photo's name."""
        raise NotImplementedError

    def warnings(self, run: Run, context: Context) -> Sequence[str]:
        """Return what would surprise a user in the tool that reads this format."""
        return ()


def as_text(text: str) -> bytes:
    """Encode text with file names in it, which may hold bytes that are not text."""
    return text.encode(errors="backslashreplace")
