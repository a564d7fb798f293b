"""Compare the photos that a run finds with those that its folder held: the same, changed, new or out of reach."""

import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from cosal.core.errors import UsageError
from cosal.core.records import ImageRecord
from cosal.core.types import Source, path_of
from cosal.core.workers import Progress, Workers
from cosal.formats.changes import stamp_of
from cosal.formats.images import DANGLING, content_digest, is_dangling
from cosal.formats.names import absolute
from cosal.runs.records import Fault, StoredRecord


def with_unreachable(
    found: Sequence[ImageRecord], earlier: Mapping[str, StoredRecord], inputs: Sequence[Path]
) -> list[ImageRecord]:
    """Add the earlier photos that cannot be reached now, and may not have gone for good."""
    records, obstacle, held = {record.name: record for record in found}, cache(_obstacle), {}
    for name, old in earlier.items():
        if old.result and not (name in records and os.access(records[name].path or "", os.R_OK)):
            # A lone input may have been renamed meanwhile.
            places = [old.source, *([absolute(inputs[0]) / old.file_name] if len(inputs) == 1 else [])]
            if cause := next(filter(None, (obstacle(_nearest(place), old.device) for place in places)), None):
                held[name] = _held(old, *cause)
    if not held:
        return list(found)
    # A folder that cannot be listed is among the photos that were found, to stand in for its own.
    blocked = {record.fault.unreachable for record in held.values() if record.fault}
    records = {name: record for name, record in records.items() if str(_file(record.source)) not in blocked} | held
    return [records[name] for name in dict.fromkeys([*earlier, *records]) if name in records]


def survey(found: Sequence[ImageRecord], earlier: Mapping[str, StoredRecord], progress: Progress) -> list[StoredRecord]:
    """Return the records to plan with. Each keeps what is known about it, if its photo is unchanged."""
    splits = {record.digest: record.assigned_split for record in earlier.values() if record.assigned_split}
    kinds = {record.digest: record.kind for record in earlier.values() if record.kind}

    def stamped(record: ImageRecord) -> StoredRecord:
        """Return it without a digest, unless its file is untouched since it was hashed."""
        if isinstance(record, StoredRecord):  # It is out of reach.
            return record
        source, old = _file(record.source), earlier.get(record.name)
        proposals = {title: _file(each) for title, each in record.proposals.items()}
        facts: dict[str, Any] = vars(record) | {"source": source, "proposals": proposals, "given": str(record.source)}
        with suppress(OSError):
            status = source.stat()
            facts |= {"stamp": stamp_of(status), "device": status.st_dev}
        if old is None:
            return StoredRecord(**facts)
        facts["digest"] = old.digest if old.digest and old.stamp and old.stamp == facts["stamp"] else None
        return replace(old, **facts, fault=None if old.is_unreachable else old.fault)

    def hashed(record: StoredRecord) -> StoredRecord:
        old, digest = earlier.get(record.name), content_digest(record.source)
        if old and old.digest == digest:
            return replace(record, digest=digest)
        if old and old.result and not digest:
            return replace(_held(old, str(record.source), "it cannot be read"), label=record.label)
        facts: dict[str, Any] = {field.name: getattr(record, field.name) for field in fields(ImageRecord)}
        facts |= {"digest": digest, "assigned_split": splits.get(digest, ""), "kind": kinds.get(digest, "")}
        return StoredRecord(**facts, given=record.given, device=record.device)

    records = {record.name: stamped(record) for record in found}
    unknown = [record for record in records.values() if record.digest is None]
    records |= {record.name: record for record in Workers(progress).map("checking", hashed, unknown)}
    return list(records.values())


def _held(record: StoredRecord, place: str, cause: str) -> StoredRecord:
    return replace(record, fault=Fault(f"{cause}; its earlier outputs are kept", False, place))


def _nearest(path: Path) -> Path:
    return next((each for each in (path, *path.parents) if os.path.lexists(each)), Path(path.anchor))


def _obstacle(path: Path, device: int | None) -> tuple[str, str] | None:
    """Say what keeps a photo out of reach. `path` is the photo, or the nearest folder above it that is there."""
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            path.open("rb").close()
        elif stat.S_ISDIR(status.st_mode) and not any(path.iterdir()):
            is_elsewhere = path.is_symlink() or device not in (None, status.st_dev)
            return (str(path), "it is empty, as the folder of an unplugged drive is") if is_elsewhere else None
    except OSError as error:
        return str(path), DANGLING if is_dangling(path) else error.strerror or str(error)
    return None


def _file(source: Source) -> Path:
    if (path := path_of(source)) is None:
        raise UsageError("a run takes its photos and proposals as files")
    return absolute(path)
