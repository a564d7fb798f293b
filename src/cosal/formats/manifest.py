"""Write `results.json`, which describes a whole run."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from cosal.core.types import Box

FORMAT = 1
MOST_INDENTED = 5000  # Indenting is several times slower.


@dataclass(frozen=True, slots=True)
class InstanceRow:
    category: str
    score: float
    box: Box
    area: int


@dataclass(frozen=True, slots=True)
class ImageRow:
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
    instances: Sequence[InstanceRow]
    labelled: bool
    note: str | None
    details: Mapping[str, Any]
    copies: Sequence[str] = ()
    """These are the file names of the photos with the same content, which are not listed."""
    method: str | None = None
    """This made its mask, unless that is a label. A review may have applied another than the run's."""

    def above(self, least: float) -> list[InstanceRow]:
        return [each for each in self.instances if each.score >= least]


@dataclass(frozen=True, slots=True)
class Skipped:
    path: str
    reason: str


@dataclass(frozen=True)
class Run:
    method: str
    settings: Mapping[str, Any]
    images: Sequence[ImageRow]
    skipped: Sequence[Skipped]
    """A photo whose outputs are missing or out of date is listed both here and among the images."""
    complete: bool

    @property
    def methods(self) -> str:
        """Name the methods that made its masks."""
        return ", ".join(sorted({each.method for each in self.images if each.method}) or [self.method])

    def to_json(self) -> bytes:
        indent = 1 if len(self.images) <= MOST_INDENTED else None
        return json.dumps({"format": FORMAT, **_as_dict(self)}, indent=indent, default=_as_dict).encode()


def _as_dict(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}
