"""A run: many groups, from files to files, taken up where an earlier one stopped."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from cosal.api import Detector, Guidance, Model, Proposals, class_names
from cosal.core.errors import UsageError
from cosal.core.records import Group
from cosal.core.workers import Progress, ignore_progress
from cosal.formats.exports import DEFAULT_KINDS
from cosal.formats.format import Record, Skipped
from cosal.formats.groups import find_groups
from cosal.formats.labels import Labels, with_labels
from cosal.formats.layout import FOLDERS, LABELS, holds_outputs
from cosal.runs.folder import RunFolder, open_folder
from cosal.runs.ledger import STATE
from cosal.runs.pipeline import Failure, Pipeline, Task
from cosal.runs.plan import Plan, fingerprint, with_digests

ALL_PHOTOS = "photos"
"""The stage under which a run reports its overall progress."""

Location = str | PathLike[str]


@dataclass(frozen=True)
class Summary:
    groups: int
    images: Sequence[Record]
    skipped: Sequence[Skipped]
    marked: int
    """How many photos were not finished before."""
    kept: Sequence[Path]
    """Outputs that were due to change, and were left alone because someone has changed them."""


def run(
    inputs: Location | Sequence[Location],
    output: Location,
    marker: Detector | Model | None = None,
    *,
    save: str | Collection[str] = DEFAULT_KINDS,
    labels: Labels | None = None,
    label_class: str | int | Collection[str | int] = (),
    proposals: Proposals | None = None,
    cluster: str | None = None,
    progress: Progress = ignore_progress,
    on_skip: Callable[[Skipped], None] = lambda photo: None,
    **options: Any,
) -> Summary:
    """Mark every photo below `inputs`, as `cosal run` does. `options` are those of the formats to `save`.

    Whatever is wrong with the call is raised before anything is written.
    """
    paths, root = [Path(each) for each in ([inputs] if isinstance(inputs, str | PathLike) else inputs)], Path(output)
    marker = marker or Detector()
    detector, model = (marker.detector, marker) if isinstance(marker, Model) else (marker, None)
    groups = _find(paths, root, Guidance(labels, class_names(label_class), proposals))
    detector.check(groups)
    with open_folder(root) as folder:
        exports = folder.exports_in_use().adding(save, options)
        groups, settings = with_digests(groups, folder.ledger, progress), detector.settings.model_dump()
        recipe = [version("cosal"), detector.name, settings, model and _model_digest(model)]
        fingerprints = {group.name: fingerprint(group, recipe) for group in groups}
        given = {record.name: str(record.source) for group in groups for record in group.records}
        plan = Plan(detector.name, settings, exports, paths, groups, fingerprints, given)
        folder.check(plan)
        if cluster is None:
            engine: Any = Pipeline(detector.method, progress)
        else:
            from cosal.runs.cluster import Cluster

            engine = Cluster(cluster, detector)
        folder.begin(plan)
        tasks = [
            Task(group, wanted, model.fitted if model else None)
            for group in groups
            if (wanted := folder.unfinished(group))
        ]
        named = _mark(folder, engine, tasks, progress, on_skip)
        return _finish(folder, sum(len(task.wanted) for task in tasks), progress, on_skip, named)


def export(
    output: Location,
    save: str | Collection[str],
    *,
    progress: Progress = ignore_progress,
    on_skip: Callable[[Skipped], None] = lambda photo: None,
    **options: Any,
) -> Summary:
    """Add formats to a finished run, from its stored results."""
    with open_folder(Path(output), must_hold_run=True) as folder:
        return export_from(folder, save, options, progress, on_skip)


def export_from(
    folder: RunFolder,
    save: str | Collection[str],
    options: dict[str, Any],
    progress: Progress = ignore_progress,
    on_skip: Callable[[Skipped], None] = lambda photo: None,
) -> Summary:
    folder.check_complete()
    plan = replace(folder.plan, exports=folder.exports_in_use().adding(save, options))
    folder.check(plan)
    folder.begin(plan)
    return _finish(folder, 0, progress, on_skip, set())


def _find(inputs: Sequence[Path], root: Path, guidance: Guidance) -> list[Group]:
    """The groups with their labels, among which a review's corrections come first."""
    skip, corrections, real_root = guidance.skip(), root / LABELS, root.resolve()
    groups = find_groups(inputs, lambda folder: skip(folder) or folder.resolve() == real_root / LABELS)
    for folder in {record.path.parent for group in groups for record in group.records if record.path}:
        if taken := [name for name in (*FOLDERS, STATE) if folder.resolve().is_relative_to(real_root / name)]:
            raise UsageError(f"some inputs lie in {root / taken[0]}, where outputs go: choose another output folder")
    for given in guidance.paths():
        for path in (given, *given.parents):
            if path.parent == real_root and path.name != LABELS and holds_outputs(path):
                raise UsageError(
                    f"this run would write over {given}: copy it elsewhere first, such as to {corrections}"
                )
    groups = guidance.attach(groups)
    return (
        with_labels(groups, corrections, guidance.label_class, are_corrections=True) if corrections.is_dir() else groups
    )


def _mark(
    folder: RunFolder, engine: Any, tasks: Sequence[Task], progress: Progress, on_skip: Callable[[Skipped], None]
) -> set[Skipped]:
    """Returns the photos that were named as skipped."""
    wanted, named = [record for task in tasks for record in task.wanted], set[Skipped]()
    if not wanted:
        return named
    folder.publish()  # If this run is killed, no summary still describes an earlier one.
    progress(ALL_PHOTOS, 0, len(wanted))
    try:
        with closing(engine.run(tasks, folder.renderer)) as outcomes:
            for done, (record, outcome) in enumerate(zip(wanted, outcomes, strict=True), 1):
                skipped: Skipped | None
                if isinstance(outcome, Failure):
                    # A file that could not even be hashed changes its group's fingerprint once it can.
                    may_mend = record.digest and not outcome.is_lasting
                    skipped = folder.skip(
                        record, outcome.reason, ("group" if outcome.unread else "photo") if may_mend else None
                    )
                else:
                    skipped = folder.put(record, outcome)
                if skipped:
                    named.add(skipped)
                    on_skip(skipped)
                progress(ALL_PHOTOS, done, len(wanted))
    except BaseException:
        with suppress(Exception):  # The disk may be full.
            folder.publish()
        raise
    return named


def _finish(
    folder: RunFolder, marked: int, progress: Progress, on_skip: Callable[[Skipped], None], named: set[Skipped]
) -> Summary:
    failed = folder.refresh(progress)
    done = folder.publish()
    for photo in (*done.skipped, *failed):
        if photo not in named:
            on_skip(photo)
    kept = [folder.root / path for path in folder.kept]
    return Summary(len(folder.plan.groups), done.images, [*done.skipped, *failed], marked, kept)


def _model_digest(model: Model) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for _, array in sorted(model.arrays().items()))).hexdigest()
