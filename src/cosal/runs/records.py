"""The ledger keeps one typed record an image, with all that a run knows about it."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cosal.core.instances import Instance, main_category
from cosal.core.maps import reduced, to_8_bit, to_png
from cosal.core.records import ImageRecord
from cosal.core.result import Result
from cosal.core.types import Box, Shape
from cosal.formats.format import Marked
from cosal.formats.manifest import ImageRow, InstanceRow
from cosal.runs.results import MarkedPhoto, with_categories

STAGE_SIDE = 200
DECIMALS = 4


def blob_key(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@dataclass(frozen=True)
class StoredInstance:
    category: str
    score: float
    box: Box
    area: int
    mask: str

    def unpacked(self, shape: Shape, blob: Callable[[str], bytes]) -> Instance:
        return Instance(self.category, self.score, self.box, self.area, shape, blob(self.mask))


@dataclass(frozen=True)
class StoredResult:
    """A stored result names its pictures by their `blob_key`, so it is small and can stand in many places."""

    shape: Shape
    box: Box | None
    confidence: float
    note: str | None
    details: dict[str, Any]
    instances: tuple[StoredInstance, ...]
    map: str
    mask: str
    stages: dict[str, str]
    label_digest: str | None = None
    """For a label from the run's own folder, this is its binding's digest."""
    is_reclassed: bool = False
    """See `Label`."""
    method: str = ""
    """It is empty unless a review has marked the photo with another method than the run's."""
    near_misses: tuple[StoredInstance, ...] = ()
    near_miss_shape: Shape = (0, 0)

    @property
    def has_names(self) -> bool:
        return any(instance.category for instance in self.instances)

    @property
    def blob_keys(self) -> list[str]:
        return [self.map, self.mask, *self.stages.values(), *(each.mask for each in self.instances + self.near_misses)]


@dataclass(frozen=True)
class Packed:
    """A packed result carries its pictures, until the ledger has them."""

    result: StoredResult
    blobs: Mapping[str, bytes]

    @classmethod
    def of(cls, result: Result, stages: Mapping[str, bytes] | None = None) -> Packed:
        blobs = {}

        def key(content: bytes) -> str:
            blobs[name := blob_key(content)] = content
            return name

        def kept(instances: Sequence[Instance]) -> tuple[StoredInstance, ...]:
            return tuple(
                StoredInstance(each.category, round(float(each.score), DECIMALS), each.box, each.area, key(each.packed))
                for each in instances
            )

        details = {name: value for name, value in result.details.items() if name != "stages"}
        missed = details.pop("near_misses", ())
        if stages is None:
            maps = result.details.get("stages", {})
            stages = {title: to_png(to_8_bit(reduced(each, STAGE_SIDE))) for title, each in maps.items()}
        stored = StoredResult(
            result.shape,
            result.box,
            round(float(result.confidence), DECIMALS),
            result.note,
            json.loads(json.dumps(details), parse_float=lambda text: round(float(text), DECIMALS)),
            kept(result.instances),
            key(result.map_png),
            key(result.mask_png),
            {title: key(png) for title, png in stages.items()},
            near_misses=kept(missed),
            near_miss_shape=missed[0].shape if missed else (0, 0),
        )
        return cls(stored, blobs)


@dataclass(frozen=True)
class Fault:
    """A fault says why a photo was not marked."""

    reason: str
    is_lasting: bool = True
    """It is false if the same file may do well another time."""
    unreachable: str | None = None
    """This is the folder or file that is out of reach for now, if the photo was not even looked at."""


@dataclass(frozen=True)
class Export:
    """An export says how one photo's files of one format were last made."""

    recipe: str
    failure: str | None = None


@dataclass(frozen=True, eq=False)
class StoredRecord(ImageRecord):
    """A run adds to an image record how far it has got with that photo. Its paths are absolute."""

    source: Path
    proposals: Mapping[str, Path] = field(default_factory=dict)
    given: str = ""
    """This is its path as the user gave it."""
    device: int | None = None
    fingerprint: str = ""
    """It is finished while this is its group's fingerprint."""
    predicted: StoredResult | None = None
    labelled: StoredResult | None = None
    """A label hides the prediction, and never replaces it."""
    fault: Fault | None = None
    voids_group: bool = False
    """If so, the next run marks its whole group again, even if no input has changed."""
    exports: Mapping[str, Export] = field(default_factory=dict)
    signature: str = ""
    """Near duplicates are known by it."""
    assigned_split: str = ""
    kind: str = ""
    """A user gave this name to the kind that it was discovered to show."""

    @property
    def result(self) -> StoredResult | None:
        return self.labelled or self.predicted

    @property
    def is_present(self) -> bool:
        return bool(self.result and self.result.box)

    @property
    def is_unreachable(self) -> bool:
        return bool(self.fault and self.fault.unreachable)

    @property
    def main_category(self) -> str:
        """Return its class, or among mixed photos the one that it is mostly about."""
        return main_category(self.result.instances if self.result else ()) if self.is_mixed else self.category

    def row(self, method: str, copies: Sequence[str] = ()) -> ImageRow:
        """Return it as `results.json` lists it, in a run of that method."""
        found = self.result
        assert found
        place = self.given, self.group, self.name, self.file_name, self.main_category
        instances = [InstanceRow(i.category or self.category, i.score, i.box, i.area) for i in found.instances]
        (height, width), remarks = found.shape, (bool(self.labelled), found.note, found.details)
        verdict = bool(found.box), found.confidence, found.box, instances
        made_by = None if self.labelled else found.method or method
        return ImageRow(*place, width, height, *verdict, *remarks, copies, made_by)


def unpacked(record: ImageRecord, stored: StoredResult, is_label: bool, blob: Callable[[str], bytes]) -> Marked:
    """Return a stored result as the formats take it."""
    shape = stored.shape
    instances = [each.unpacked(shape, blob) for each in stored.instances]
    verdict = stored.box, stored.confidence, is_label, stored.note, instances, stored.details
    result = Result(
        MarkedPhoto(record.source, shape), record.group, shape, *verdict, *map(blob, (stored.map, stored.mask))
    )
    return Marked(record, with_categories(result, record), {title: blob(key) for title, key in stored.stages.items()})
