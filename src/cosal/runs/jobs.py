"""A run takes many groups from files to files, and goes on where an earlier one stopped."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

from cosal.core.errors import UnreadableImageError
from cosal.core.extras import require
from cosal.core.records import Group
from cosal.core.workers import Progress, Workers, ignore_progress
from cosal.formats.changes import check_unchanged, has_its_stamp
from cosal.formats.manifest import ImageRow, Skipped
from cosal.formats.names import absolute
from cosal.networks.weights import weights_digest
from cosal.runs.exporter import Exporter
from cosal.runs.folder import RunFolder, due_groups, open_folder
from cosal.runs.guidance import Guidance
from cosal.runs.inputs import adopt_label_files, find_inputs, with_all_labels
from cosal.runs.label_writing import write_companions
from cosal.runs.marking import Marking, OnSkip
from cosal.runs.methods import LoadedMethod
from cosal.runs.pipeline import Fitted
from cosal.runs.plan import Plan, categories_of, check_continues, fingerprint, grouped
from cosal.runs.records import StoredRecord
from cosal.runs.renaming import rename_kinds


@dataclass(frozen=True)
class Summary:
    groups: int
    images: Sequence[ImageRow]
    skipped: Sequence[Skipped]
    marked: int
    """It counts the photos that were not finished before."""
    finished_before: int
    kept: Sequence[Path]
    """These outputs were due to change, and were left alone because someone has changed them."""
    warnings: Sequence[str]
    classes: Sequence[str] = ()
    """These were looked for in every photo, or discovered."""


@dataclass(frozen=True)
class Request:
    """A request says which formats to save, and whom to tell how it goes."""

    save: str | Collection[str]
    options: Mapping[str, Any]
    progress: Progress = ignore_progress
    on_skip: OnSkip = lambda photo: None


def run(
    inputs: Sequence[Path],
    root: Path,
    method: LoadedMethod,
    fitted: Fitted | None,
    guidance: Guidance,
    cluster: str | None,
    request: Request,
) -> Summary:
    """Mark every photo below `inputs`. Whatever is wrong with the call is raised before anything is written."""
    if cluster is not None:
        require("cluster", "--cluster")
    search, found = guidance.search(fitted), find_inputs(inputs, root, guidance)
    with open_folder(root) as folder:
        exporter = Exporter(folder)
        exports = exporter.exports_in_use().adding(request.save, request.options)
        records, labels = with_all_labels(found, inputs, folder, guidance, request.progress)
        groups = grouped(records)
        search = search.for_labels(groups, are_joined=bool(guidance.label_class))
        search = replace(search, follows_reclassing=method.settings.learns_classes)
        classes, groups = search.classes(groups), search.attach(groups)
        attached = {record.name: cast(StoredRecord, record) for group in groups for record in group.records}
        records, settings = [attached[record.name] for record in records], method.settings.model_dump(mode="json")
        method.check(grouped([record for record in records if not record.is_unreachable]) or groups, search)
        recipe = [version("cosal"), weights_digest(), method.name, settings, *search.recipe()]
        if search.learns:  # Then every photo has a say in every result.
            recipe += [classes, fingerprint(Group("", tuple(records)), None)]
        plan = Plan(
            method.name,
            settings,
            exports,
            tuple(map(absolute, inputs)),
            root.resolve(),
            tuple(record.name for record in records),
            {group.name: fingerprint(group, recipe) for group in groups},
            categories_of(records, classes),
            tuple(guidance.label_class),
            classes=classes,
            is_discovered=search.discover,
        )
        if folder.holds_run:
            check_continues(plan, records, folder.plan, folder.records.values(), root)
        exporter.check(plan, records)
        engine: Any = None
        if cluster is None:
            engine = method.pipeline(request.progress) if due_groups(plan, records) else None
        else:
            from cosal.runs.cluster import Cluster

            engine = Cluster(cluster, method)
        labels.store()
        exporter.begin(plan, records)
        on_skip = cache(request.on_skip)  # A photo is named as soon as it fails, and not again at the end.
        marking = Marking(
            folder, exporter, records, {name: each.binding.digest for name, each in labels.labels.items()}
        )
        labels_teach = method.learns_from_labels and (search.learns or not fitted)
        marked = marking.run(engine, search, labels_teach, request.progress, on_skip)
        if marked:
            folder.ledger.drop_unused_blobs()
        folder.name_classes()
        summary = _finish(folder, exporter, replace(request, on_skip=on_skip))
        reached = sum(not record.is_unreachable for record in records)
        return replace(summary, marked=marked, finished_before=reached - marked)


def export(root: Path, request: Request) -> Summary:
    """Add formats to a finished run, from its stored results and the labels in its folder."""
    with open_folder(root, must_hold_run=True) as folder:
        folder.check_complete()
        return export_from(folder, Exporter(folder), request)


def rename(root: Path, names: Mapping[str, str], request: Request) -> Summary:
    """Rename or merge a finished run's kinds, and bring its formats up to date."""
    with open_folder(root, must_hold_run=True) as folder:
        folder.check_complete()
        rename_kinds(folder, names)
        return export_from(folder, Exporter(folder), request)


def export_from(folder: RunFolder, exporter: Exporter, request: Request) -> Summary:
    exports = exporter.exports_in_use().adding(request.save, request.options)
    exporter.check(replace(folder.plan, exports=exports), folder.in_order())
    adopt_label_files(folder, LoadedMethod())  # It loads nothing unless a label has boxes.
    exporter.set_exports(exports)
    return _finish(folder, exporter, request, _changed_photos(folder, request.progress))


def _changed_photos(folder: RunFolder, progress: Progress) -> list[Skipped]:
    """Return the photos that their results no longer fit. A missing one may only have moved."""

    def check(record: StoredRecord) -> Skipped | None:
        try:
            check_unchanged(record)
        except UnreadableImageError as error:
            return Skipped(record.given, error.reason)
        return None

    touched = (record for record in folder.in_order() if record.result and not has_its_stamp(record))
    present = [record for record in touched if os.access(record.source, os.R_OK)]
    return list(filter(None, Workers(progress).map("checking", check, present)))


def _finish(folder: RunFolder, exporter: Exporter, request: Request, changed: Sequence[Skipped] = ()) -> Summary:
    write_companions(folder.ledger, folder.records)
    exporter.refresh(request.progress)
    done = exporter.publish()
    named = {photo.path for photo in done.skipped}
    skipped = [*done.skipped, *(photo for photo in changed if photo.path not in named), *exporter.locked]
    for photo in skipped:
        request.on_skip(photo)
    kept = [folder.root / path for path in folder.ledger.files.kept]
    plan = folder.plan
    classes = plan.categories if plan.is_discovered else plan.classes
    return Summary(len(plan.fingerprints), done.images, skipped, 0, 0, kept, exporter.warnings(done), classes)
