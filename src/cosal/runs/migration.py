"""Bring a ledger of format 1 up to date."""

import hashlib
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from cosal.core.errors import UnreadableImageError, UsageError
from cosal.core.instances import connected_instances
from cosal.core.maps import from_png
from cosal.core.result import Result
from cosal.core.types import Box
from cosal.formats.exports import Exports
from cosal.formats.format import Options
from cosal.formats.images import content_digest
from cosal.formats.layout import LABELS
from cosal.formats.masks import read_map
from cosal.formats.split_folders import with_splits
from cosal.runs.database import from_key, to_key
from cosal.runs.label_files import LabelSurvey
from cosal.runs.ledger import Binding, Ledger
from cosal.runs.plan import Plan, categories_of, grouped
from cosal.runs.records import Export, Fault, Packed, StoredRecord, StoredResult
from cosal.runs.results import MarkedPhoto

# The other formats list instances, and are written anew.
UNCHANGED_KINDS = ("maps", "masks", "report", "cutouts", "overlays", "colmap")
STAGE = "stage "


def migrate_format_1(ledger: Ledger) -> None:
    """Turn its notes and blobs into typed records, within a transaction."""
    notes: dict[str, dict[str, Any]] = {}
    try:
        for shelf, name, value in ledger.execute("SELECT shelf, name, value FROM notes"):
            notes.setdefault(shelf, {})[from_key(name)] = json.loads(value)
        if "plan" in notes.get("run", {}):
            _migrate_run(ledger, notes)
    except (ValueError, KeyError, TypeError, AttributeError, SyntaxError) as error:
        raise ledger.damaged() from error
    for table in ("notes", "blobs"):
        ledger.execute(f"DROP TABLE {table}")


def _migrate_run(ledger: Ledger, notes: dict[str, dict[str, Any]]) -> None:
    about, records = notes["run"]["plan"], []
    for group in about["groups"]:
        for name, file_name, category, digest, given, source, maps in notes["groups"][group]["photos"]:
            proposals = {title: Path(path) for title, path in maps.items()}
            record = StoredRecord(Path(source), name, file_name, group, category, proposals=proposals, digest=digest)
            records.append(_with_outcome(ledger, replace(record, given=given), notes))
    inputs = tuple(map(Path, about["inputs"]))
    sources = {record.source for record in records}
    groups = with_splits(grouped(records), [path.parent if path in sources else path for path in inputs])
    records = [cast(StoredRecord, record) for group in groups for record in group.records]
    for record in records:
        ledger.images.set(record.name, record)
    for name, fragment in notes.get("fragments report", {}).items():
        ledger.fragments["report"].set(name, fragment)
    plan = Plan(
        about["method"],
        about["settings"],
        Exports(tuple(about["kinds"]), Options(**about["options"])),
        inputs,
        Path(about["root"]),
        tuple(record.name for record in records),
        {group: notes["groups"][group]["fingerprint"] for group in about["groups"]},
        categories_of(records),
        complete=bool(notes["run"].get("complete")),
    )
    ledger.set_plan(plan)
    with suppress(UsageError):  # Whatever reads the labels next names the fault.
        _bind_labels_with_classes(ledger)


def _bind_labels_with_classes(ledger: Ledger) -> None:
    """Take the user's labels as the stored results have them, since format 1 does not say which classes were chosen."""
    records = ledger.images.rows
    for name, label in LabelSurvey(ledger, records, records, ()).labels.items():
        if (stored := records[name].labelled) and not _is_black_and_white(ledger.root / label.binding.file):
            ledger.images.set(name, replace(records[name], labelled=replace(stored, label_digest=label.binding.digest)))


def _is_black_and_white(file: Path) -> bool:
    with suppress(UnreadableImageError):
        return not (read_map(file) % 255).any()
    return False


def _with_outcome(ledger: Ledger, record: StoredRecord, notes: dict[str, dict[str, Any]]) -> StoredRecord:
    outcome = notes.get("outcomes", {}).get(record.name)
    if outcome is None or outcome["fingerprint"] != notes["groups"][record.group]["fingerprint"]:
        return record
    voids_group = bool(outcome.get("reviewed")) or outcome.get("retry") == "group"
    record = replace(record, fingerprint=outcome["fingerprint"], voids_group=voids_group)
    if "reason" in outcome:
        return replace(record, fault=Fault(outcome["reason"], is_lasting=not outcome["retry"]))
    blobs = dict(ledger.execute("SELECT title, content FROM blobs WHERE name = ? ORDER BY rowid", to_key(record.name)))
    recipes = {kind: notes.get(f"recipes {kind}", {}).get(record.name) for kind in UNCHANGED_KINDS}
    record = replace(record, exports={kind: Export(recipe) for kind, recipe in recipes.items() if recipe})
    stored = _stored(ledger, record, outcome, blobs)
    if not outcome["labelled"]:
        return replace(record, predicted=stored)
    path = f"{LABELS}/{record.name}.png"
    digest = content_digest(ledger.root / path)
    if digest != hashlib.sha256(blobs["mask"]).hexdigest():  # Any file there is the user's, and is read afresh.
        return replace(record, labelled=stored)
    is_ours = bool(outcome.get("reviewed"))
    ledger.bindings.set(path, Binding(path, digest, record.name, record.group, record.digest or "", is_ours=is_ours))
    return replace(record, labelled=replace(stored, label_digest=digest))


def _stored(ledger: Ledger, record: StoredRecord, outcome: dict[str, Any], blobs: dict[str, bytes]) -> StoredResult:
    try:
        mask = from_png(blobs["mask"]) > 0
    except OSError as error:
        raise ledger.damaged() from error
    shape, box = (mask.shape[0], mask.shape[1]), outcome["box"] and Box(*outcome["box"])
    instances, _ = connected_instances(mask, outcome["confidence"])
    verdict = outcome["confidence"], outcome["labelled"], outcome["note"], instances, outcome["details"]
    result = Result(MarkedPhoto(record.source, shape), record.group, shape, box, *verdict, blobs["map"], blobs["mask"])
    stages = {title.removeprefix(STAGE): png for title, png in blobs.items() if title.startswith(STAGE)}
    return ledger.store(Packed.of(result, stages))
