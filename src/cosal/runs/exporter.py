"""Keep the files of a run's folder in step with its stored results."""

import errno
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cosal.core.errors import UsageError
from cosal.core.workers import FULL_SIZE_PIXELS, Progress, Workers, ignore_progress
from cosal.formats.exports import FORMATS, Exports, recipe, render
from cosal.formats.format import Context, Marked, Rendering
from cosal.formats.layout import MANIFEST
from cosal.formats.manifest import Run, Skipped
from cosal.formats.near_duplicates import signature_of
from cosal.formats.splits import Candidate, assign_splits
from cosal.runs.folder import RunFolder
from cosal.runs.plan import Plan
from cosal.runs.records import Export, StoredRecord

WHOLE_RUN, SUMMARY = "", "summary"  # The owner and the kind of the files that are no one photo's.
BAD_NAMES = (errno.ENAMETOOLONG, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.EILSEQ, errno.EINVAL)


class Exporter:
    """One thread at a time may use it."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder, self._ledger, self._files = folder, folder.ledger, folder.ledger.files
        self.locked: list[Skipped] = []
        """These are the summaries that the last `publish` could not write."""
        if folder.holds_run:
            self.context = self._context(folder.plan, folder.records.values())

    def exports_in_use(self) -> Exports:
        """Return the formats so far, without those that the user has deleted altogether."""
        if not self._folder.holds_run:
            return Exports()
        plan, root = self._folder.plan, self._folder.root
        if not plan.complete:  # Then some files are yet to come.
            return plan.exports
        kinds = [
            kind
            for kind in plan.exports.kinds
            if any((root / path).exists() for path in (kind, FORMATS[kind].summary or kind))
        ]
        return replace(plan.exports, kinds=tuple(kinds))

    def check(self, plan: Plan, records: Sequence[StoredRecord]) -> None:
        """Refuse a plan whose files would take the place of someone else's."""
        context, kinds = self._context(plan, records), plan.exports.kinds
        paths = [FORMATS[kind].path(record, context.of(kind)) for kind in kinds for record in records]
        wanted = [path for path in (MANIFEST, *(FORMATS[kind].summary for kind in kinds), *paths) if path]
        if taken := self._files.foreign(wanted):
            path = self._folder.root / taken[0]
            raise UsageError(f"{path} is not from a cosal run: move it, or choose another output folder")

    def begin(self, plan: Plan, records: Sequence[StoredRecord]) -> None:
        """Take up a plan that has been checked, and remove the files of the photos that have left it."""
        folder = self._folder
        if folder.holds_run and _split_rule(plan, records) != _split_rule(folder.plan, folder.records.values()):
            records = [replace(record, assigned_split="") for record in records]
        folder.begin(plan, records)
        self.context = self._context(plan, records)
        self._files.remove_drafts()
        for name in self._files.owners() - folder.records.keys() - {WHOLE_RUN}:
            self.remove_files(name)

    def set_exports(self, exports: Exports) -> None:
        """Save other formats of the same results, which have been checked."""
        folder = self._folder
        plan = replace(folder.plan, exports=exports, complete=False)
        with self._ledger.transaction():
            if exports.options.split != folder.plan.exports.options.split:
                for name in plan.names:
                    folder.update(name, assigned_split="")
            self._ledger.set_plan(plan)
        self.context = self._context(plan, folder.records.values())
        self._files.remove_drafts()

    def assign_splits(self, progress: Progress = ignore_progress) -> None:
        """Give a split to each photo that a trainer gets and that has none yet."""
        folder, plan = self._folder, self._folder.plan
        is_needed = any(FORMATS[kind].needs_splits for kind in plan.exports.kinds)
        records = [
            each for each in folder.in_order() if is_needed and folder.has_result(each) and _can_train(each, plan)
        ]
        if not all(record.assigned_split for record in records):
            signatures = list(Workers(progress).map("splitting", _signature, records))
            candidates = [
                Candidate(record.main_category, record.digest or "", signature, record.split, record.assigned_split)
                for record, signature in zip(records, signatures, strict=True)
            ]
            splits = assign_splits(candidates, plan.exports.options.split)
            with self._ledger.transaction():
                for record, signature, split in zip(records, signatures, splits, strict=True):
                    if (signature, split) != (record.signature, record.assigned_split):
                        folder.update(record.name, signature=signature, assigned_split=split)
        if (context := self._context(plan, folder.records.values())) != self.context:
            self.context = context

    def due(self, records: Iterable[StoredRecord]) -> list[tuple[StoredRecord, list[str]]]:
        """Return those of these photos, and of their formats, whose files are missing or out of date."""

        def is_due(record: StoredRecord, kind: str) -> bool:
            is_current = record.exports.get(kind) == Export(recipe(record, kind, self.context))
            return not (is_current and self._files.are_there(record.name, kind))

        kinds, finished = self._folder.plan.exports.kinds, filter(self._folder.has_result, records)
        return [(record, due) for record in finished if (due := [kind for kind in kinds if is_due(record, kind)])]

    def render(self, job: tuple[Marked, Collection[str]]) -> dict[str, Rendering]:
        """Render one photo. This alone may be called from any thread."""
        marked, kinds = job
        with FULL_SIZE_PIXELS.taking(marked.result.shape[0] * marked.result.shape[1]):
            return render(marked, kinds, self.context)

    def write(self, name: str, renderings: Mapping[str, Rendering]) -> str | None:
        """Write one photo's files. A format that fails stays due. Return why, if its name is to blame."""
        record, bad_name = self._folder.records[name], None
        exports = {kind: each for kind, each in record.exports.items() if kind not in renderings}
        with self._ledger.transaction():
            if exports != record.exports:  # After a crash, files of a newer recipe must not pass for the older one's.
                self._folder.update(name, exports=dict(exports))
            for kind, rendering in renderings.items():
                files, fragment, failure, _ = self._completed(name, kind, rendering)
                try:
                    for path, content in ({} if failure else self._files.changes(name, kind, files)).items():
                        self._files.put(name, kind, path, content)
                except OSError as error:
                    failure = _why_unwritten(error)
                    bad_name = failure if error.errno in BAD_NAMES else bad_name
                if kind in self._ledger.fragments and not (failure and fragment is None):
                    self._ledger.fragments[kind].set(name, fragment)
                exports[kind] = Export(recipe(record, kind, self.context), failure)
            self._folder.update(name, exports=exports)
        return bad_name

    def remove_files(self, name: str) -> None:
        with self._ledger.transaction():
            for kind in FORMATS:
                for path in self._files.of(name, kind):
                    with suppress(PermissionError):  # It stays on the list, for the next run.
                        self._files.put(name, kind, path, None)
            for table in self._ledger.fragments.values():
                table.set(name, None)

    def refresh(self, progress: Progress = ignore_progress) -> None:
        """Write all that is due, from stored results."""
        self.assign_splits(progress)
        due = self.due(self._folder.in_order())
        jobs = ((self._folder.marked(record), kinds) for record, kinds in due)
        rendered = Workers(progress).map("writing", self.render, jobs, len(due))
        for (record, _), renderings in zip(due, rendered, strict=True):
            self.write(record.name, renderings)

    def run(self) -> Run:
        plan, records = self._folder.plan, list(filter(self._folder.is_finished, self._folder.in_order()))
        copies: dict[str | None, list[str]] = defaultdict(list)
        for record in records:
            copies[record.digest] += [record.file_name] * record.is_copy
        images = [each.row(plan.method, copies[each.digest]) for each in records if each.result and not each.is_copy]
        skipped = list(dict.fromkeys(filter(None, map(self.skipped, records))))
        return Run(plan.method, plan.settings, images, skipped, len(records) == len(plan.names))

    def skipped(self, record: StoredRecord) -> Skipped | None:
        """Return what went wrong with a photo, if anything did."""
        if record.fault:
            return Skipped(record.fault.unreachable or record.given, record.fault.reason)
        kinds = self._folder.plan.exports.kinds
        failures = {kind: each.failure for kind, each in record.exports.items() if each.failure and kind in kinds}
        if not failures:
            return None
        return Skipped(record.given, f"{next(iter(failures.values()))} (not up to date: {', '.join(failures)})")

    def publish(self) -> Run:
        """Write the files that describe the whole run. Those that other tools read exist only while it is complete."""
        run, plan = self.run(), self._folder.plan
        files = {MANIFEST: run.to_json()}
        for kind in plan.exports.kinds if run.complete else ():
            if path := FORMATS[kind].summary:
                files[path] = FORMATS[kind].summarize(run, self._ledger.fragments[kind].read(), self.context)
        self.locked = []
        with self._ledger.transaction():
            for path, content in self._files.changes(WHOLE_RUN, SUMMARY, files).items():
                try:
                    self._files.put(WHOLE_RUN, SUMMARY, path, content)
                except OSError as error:
                    self.locked.append(Skipped(str(self._folder.root / path), _why_unwritten(error)))
            self._ledger.set_plan(replace(plan, complete=run.complete))
        return run

    def warnings(self, run: Run) -> list[str]:
        plan = self._folder.plan
        warnings = [text for kind in plan.exports.kinds for text in FORMATS[kind].warnings(run, self.context.of(kind))]
        data_sets = [kind for kind in plan.exports.kinds if FORMATS[kind].is_data_set]
        if data_sets and not (plan.classes or plan.is_discovered) and len({each.category for each in run.images}) > 1:
            warnings.append(
                f"{', '.join(data_sets)}: each photo has only its own folder's class, so the other classes' objects "
                "in it are left out and would train as background: --all-classes marks them too"
            )
        return warnings

    def _completed(self, name: str, kind: str, rendering: Rendering) -> Rendering:
        """Mend a failed rendering with the earlier file that it can reuse, if there is one."""
        for path in self._files.of(name, kind) if rendering.reuses else ():
            if rendering.reuses and Path(path).suffix == Path(rendering.reuses).suffix:
                with suppress(OSError):
                    return Rendering({**rendering.files, rendering.reuses: (self._folder.root / path).read_bytes()})
        return rendering

    def _context(self, plan: Plan, records: Iterable[StoredRecord]) -> Context:
        splits = {
            record.name: record.assigned_split
            for record in records
            if record.assigned_split and _can_train(record, plan)
        }
        categories = {name: number for number, name in enumerate(plan.categories)}
        root, exports = self._folder.root.resolve(), plan.exports
        return Context(root, exports.options, categories, splits, plan.is_discovered, exports.pictures)


def _can_train(record: StoredRecord, plan: Plan) -> bool:
    """Return whether a trainer gets a photo. What the model missed or `min_score` drops would train as background."""
    found = record.result.instances if record.result else ()
    is_whole = all(each.score >= plan.exports.options.min_score for each in found)
    return bool(record.labelled or found) and is_whole and not record.is_copy


def _split_rule(plan: Plan, records: Iterable[StoredRecord]) -> object:
    """Return what the assigned splits rest on. While it stays the same, so do they."""
    return plan.exports.options.split, {record.split for record in records}


def _signature(record: StoredRecord) -> str:
    return record.signature or signature_of(record.source)


def _why_unwritten(error: OSError) -> str:
    """Explain a fault of one file. Any other, such as a full disk, is raised again and ends the run."""
    if isinstance(error, PermissionError):
        return f"cannot be written ({error.strerror}): if another program has the file open, close it and run again"
    if error.errno not in BAD_NAMES:
        raise error
    return f"its outputs cannot be written: {error.strerror}"
