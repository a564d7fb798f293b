"""Gather a run's photos, and their labels: those that the call gives, and those in the run's own folder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import cast

from cosal.core.errors import UsageError
from cosal.core.records import Group, ImageRecord, Label
from cosal.core.types import Shape
from cosal.core.workers import Progress
from cosal.formats.groups import find_groups
from cosal.formats.labels import label_files, with_label_categories
from cosal.formats.layout import FOLDERS, LABELS, STATE, holds_outputs
from cosal.runs.folder import RunFolder
from cosal.runs.guidance import Guidance
from cosal.runs.label_files import LabelSurvey
from cosal.runs.label_writing import is_our_companion
from cosal.runs.methods import LoadedMethod
from cosal.runs.plan import grouped
from cosal.runs.records import Packed, StoredRecord, StoredResult
from cosal.runs.results import labelled_result
from cosal.runs.survey import survey, with_unreachable


def find_inputs(inputs: Sequence[Path], root: Path, guidance: Guidance) -> list[Group]:
    """Return the groups, and refuse photos, labels or proposals that lie where outputs go."""
    skip, real_root = guidance.skip(), root.resolve()
    groups = find_groups(inputs, lambda folder: skip(folder) or folder.resolve() == real_root / LABELS)
    for folder in {record.path.parent for group in groups for record in group.records if record.path}:
        if taken := [name for name in (*FOLDERS, STATE) if folder.resolve().is_relative_to(real_root / name)]:
            raise UsageError(f"some inputs lie in {root / taken[0]}, where outputs go: choose another output folder")
    for given in guidance.paths():
        for path in (given, *given.parents):
            if path.parent == real_root and path.name != LABELS and holds_outputs(path):
                advice = f"copy it elsewhere first, such as to {root / LABELS}"
                raise UsageError(f"this run would write over {given}: {advice}")
    return groups


def with_all_labels(
    groups: Sequence[Group], inputs: Sequence[Path], folder: RunFolder, guidance: Guidance, progress: Progress
) -> tuple[list[StoredRecord], LabelSurvey]:
    """Return the records with their labels attached. Those in the run's own folder come before those of the call."""
    own = folder.root / LABELS
    are_given = isinstance(guidance.labels, str | PathLike) and Path(guidance.labels).resolve() == own.resolve()
    earlier = {record.name: record for record in folder.in_order()} if folder.holds_run else {}
    found = [record for group in guidance.with_proposals(groups) for record in group.records]
    found = with_unreachable(found, earlier, inputs)
    if are_given:
        _check_own_labels(grouped(found), folder, guidance)
    else:
        labelled = {record.name: record for group in guidance.with_labels(grouped(found)) for record in group.records}
        found = [labelled[record.name] for record in found]
    records = {record.name: record for record in survey(found, earlier, progress)}
    labels = LabelSurvey(folder.ledger, records, earlier, guidance.label_class, are_given)
    return _attached(records, labels.read(labels.labels), guidance.all_classes), labels


def adopt_label_files(
    folder: RunFolder, method: LoadedMethod, predict: Callable[[StoredRecord], StoredResult] | None = None
) -> None:
    """Bring a finished run up to date with the labels in its folder.

    `method` outlines boxes. `predict` marks a photo whose label has gone, if the run never marked it.
    """
    ledger = folder.ledger
    records = {record.name: record for record in folder.in_order()}
    labels = LabelSurvey(ledger, records, records, folder.plan.label_class)
    files = {
        name: record.labelled and record.labelled.label_digest for name, record in records.items() if record.result
    }
    new = {name: each for name, each in labels.labels.items() if files.get(name, "") not in ("", each.binding.digest)}
    gone = [name for name, file in files.items() if file and name not in labels.labels]
    for record in (records[name] for name in gone if not records[name].predicted):
        if predict is None:
            raise UsageError(f"the label of {record.given} has gone since the run: repeat the run's command first")
        folder.update(record.name, predicted=predict(record))
    read = {name: method.outlined(records[name], label) for name, label in labels.read(new).items()}
    labels.store()
    with ledger.transaction():
        for name in gone:
            folder.update(name, labelled=None, voids_group=True)
        for name, label in read.items():
            if found := records[name].result:
                stored = ledger.store(packed_label(label, records[name], found.shape))
                folder.update(name, labelled=replace(stored, label_digest=new[name].binding.digest), voids_group=True)
        folder.name_classes()


def packed_label(label: Label, record: ImageRecord, shape: Shape) -> Packed:
    packed = Packed.of(labelled_result(label, record, shape, {})[0])
    return replace(packed, result=replace(packed.result, is_reclassed=label.is_reclassed))


def _attached(
    records: Mapping[str, StoredRecord], read: Mapping[str, Label], keep_categories: bool
) -> list[StoredRecord]:
    if not read:
        return list(records.values())
    groups = grouped([replace(each, label=read[name]) if name in read else each for name, each in records.items()])
    # Where folders are classes, a correction that shows another folder's object must not rename its own.
    groups = groups if keep_categories else with_label_categories(groups)
    named = {record.name: record for group in groups for record in group.records}
    return [cast(StoredRecord, named[name]) for name in records]


def _check_own_labels(groups: Sequence[Group], folder: RunFolder, guidance: Guidance) -> None:
    """Hold the user's files among the folder's labels to all that `--labels` demands. A review's are bound already."""
    bindings = folder.ledger.bindings.rows.values()
    ours = {(folder.root / each.file).resolve() for each in bindings if each.is_ours}
    own = folder.root / LABELS
    files = label_files(own) if own.is_dir() else []
    ours |= {path.resolve() for path in files if is_our_companion(folder.ledger, path)}
    if not ours or not own.is_dir() or any(path.resolve() not in ours for path in files):
        guidance.with_labels(groups, lambda path: path.resolve() in ours)
