"""A run's output folder: keep its files in step with its results, and touch nothing else."""

import errno
import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Literal

from cosal.core.errors import UnreadableImageError, UsageError
from cosal.core.records import Group, ImageRecord
from cosal.core.types import Box
from cosal.core.workers import FULL_SIZE_PIXELS, Progress, Workers, ignore_progress
from cosal.formats.exports import FORMATS, Exports, Rendered, Renderer
from cosal.formats.format import Context, Marked, Record, Rendering, Run, Skipped, first_failure
from cosal.formats.images import check_unchanged
from cosal.formats.layout import MANIFEST
from cosal.runs.ledger import STATE, Ledger
from cosal.runs.plan import Plan

FORMAT = 1
WHOLE_RUN = ""  # The owner of files that are no one photo's.
ONE_FILES_FAULTS = (errno.ENAMETOOLONG, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.EILSEQ, errno.EINVAL)


@contextmanager
def open_folder(root: Path, must_hold_run: bool = False) -> Iterator["RunFolder"]:
    """Hold the folder's lock. If no run begins, nothing is left behind."""
    if root.exists() and not root.is_dir():
        raise UsageError(f"{root} is a file, not a folder")
    no_run = UsageError(f"{root} holds no run: give the folder that `cosal run -o` wrote")
    if must_hold_run and not (root / STATE).is_dir():
        raise no_run
    try:
        try:
            ledger = Ledger(root)
        except (NotADirectoryError, PermissionError) as error:
            raise UsageError(f"cannot write to {root}: {error.strerror}") from error
        folder = None
        try:
            folder = RunFolder(ledger)
            if must_hold_run:
                if folder.earlier is None:
                    raise no_run
                folder.begin(folder.earlier)
            yield folder
        finally:
            ledger.close(discard=folder is None or not folder.has_begun)
    except sqlite3.OperationalError as error:
        raise OSError(f"cannot write to {root}: {error}") from error


class RunFolder:
    """One thread at a time may use it."""

    plan: Plan
    renderer: Renderer

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.root = ledger, ledger.root
        self.earlier = Plan.stored(ledger)
        self.has_begun = False
        self.kept: dict[str, None] = {}
        """The files that were left alone because someone has changed them."""
        self._outcomes: dict[str, dict[str, Any]] = ledger.notes("outcomes")

    def check(self, plan: Plan) -> None:
        """Refuse a plan under which writing would destroy something."""
        if self.earlier:
            plan.check_continues(self.earlier, self.root)
        context, formats = self._renderer(plan).context, [FORMATS[kind] for kind in plan.exports.kinds]
        paths = [each.path(entry, context) for each in formats for entry in plan.records.values()]
        wanted = [path for path in (MANIFEST, *(each.summary for each in formats), *paths) if path]
        if taken := self.ledger.foreign(wanted):
            raise UsageError(
                f"{self.root / taken[0]} is not from a cosal run: move it, or choose another output folder"
            )

    def begin(self, plan: Plan) -> None:
        """Take up a plan that has been checked, and drop the results of photos that have left it."""
        self.plan, self.renderer, self.has_begun = plan, self._renderer(plan), True
        self.ledger.remove_drafts()
        with self.ledger.together():
            if plan is not self.earlier:
                plan.store(self.ledger)
                self.ledger.set_note("run", "complete", False)
            for name in (self._outcomes.keys() | self.ledger.owners()) - plan.records.keys() - {WHOLE_RUN}:
                self._clear(name)
                self.ledger.set_note("digests", name, None)

    def unfinished(self, group: Group) -> list[ImageRecord]:
        """The photos that a run has to mark. What a review changed is marked afresh, from its labels."""
        outcomes = [self.outcome(entry) for entry in group.records]
        is_void = any(outcome and (outcome.get("reviewed") or outcome.get("retry") == "group") for outcome in outcomes)
        return [
            entry
            for entry, outcome in zip(group.records, outcomes, strict=True)
            if is_void or outcome is None or outcome.get("retry")
        ]

    def outcome(self, entry: ImageRecord) -> dict[str, Any] | None:
        outcome = self._outcomes.get(entry.name)
        return outcome if outcome and outcome["fingerprint"] == self.plan.fingerprints[entry.group] else None

    def has_result(self, entry: ImageRecord) -> bool:
        return "shape" in (self.outcome(entry) or ())

    def put(self, entry: ImageRecord, rendered: Rendered, reviewed: bool = False) -> Skipped | None:
        """The result is stored first. Whatever a crash leaves unwritten is then `due`."""
        with self.ledger.together():
            self.ledger.set_blobs(entry.name, rendered.blobs)
            stamp = {"fingerprint": self.plan.fingerprints[entry.group], "reviewed": reviewed}
            self._set_outcome(entry.name, rendered.facts | stamp)
            for kind in FORMATS:
                self.ledger.set_note(f"recipes {kind}", entry.name, None)
        reason = self.write(entry, rendered.renderings)
        return self.skip(entry, reason, "photo") if reason and not reviewed else None

    def skip(self, entry: ImageRecord, reason: str, retry: Literal["photo", "group"] | None) -> Skipped:
        """`retry` is what the next run marks again, even if nothing has changed."""
        with self.ledger.together():
            self._clear(entry.name)
            self._set_outcome(
                entry.name, {"fingerprint": self.plan.fingerprints[entry.group], "reason": reason, "retry": retry}
            )
        return Skipped(self.plan.paths[entry.name], reason)

    def stored(self, entry: ImageRecord) -> Rendered:
        """A finished photo's result, with none of its renderings."""
        return Rendered(self._outcomes[entry.name], self.ledger.blobs(entry.name), {})

    def marked(self, entry: ImageRecord) -> Marked:
        return self.stored(entry).marked(entry)

    def due(self, records: Iterable[ImageRecord]) -> list[tuple[ImageRecord, list[str]]]:
        """Those of these photos, and of their formats, whose files are missing or out of date."""

        def is_due(entry: ImageRecord, kind: str) -> bool:
            if self.ledger.note(f"recipes {kind}", entry.name) != self.renderer.recipe(entry, kind):
                return True
            return not all((self.root / path).exists() for path in self.ledger.files_of(entry.name, kind))

        kinds = self.plan.exports.kinds
        finished = filter(self.has_result, records)
        return [(entry, wanted) for entry in finished if (wanted := [kind for kind in kinds if is_due(entry, kind)])]

    def render(self, job: tuple[Marked, Collection[str]]) -> dict[str, Rendering]:
        """This alone may be called from any thread."""
        (marked, kinds), refused = job, {}
        try:
            if needy := [kind for kind in kinds if FORMATS[kind].reads_photo]:
                check_unchanged(marked.record)
        except UnreadableImageError as error:
            refused = dict.fromkeys(needy, Rendering({}, failure=error.reason))
        with FULL_SIZE_PIXELS.taking(marked.result.shape[0] * marked.result.shape[1]):
            return self.renderer.render(marked, [kind for kind in kinds if kind not in refused]) | refused

    def write(self, entry: ImageRecord, renderings: Mapping[str, Rendering]) -> str | None:
        """Returns why not, if the fault is this photo's alone, such as too long a name. A failed format stays due."""
        try:
            with self.ledger.together():
                for kind, rendering in renderings.items():
                    # The files of an earlier recipe are better than none, but not those of an earlier result.
                    if rendering.failure and self.ledger.note(f"recipes {kind}", entry.name):
                        continue
                    self.ledger.set_note(f"recipes {kind}", entry.name, None)
                    self._replace(entry.name, kind, rendering.files)
                    self.ledger.set_note(f"fragments {kind}", entry.name, rendering.fragment)
                    if not rendering.failure:
                        self.ledger.set_note(f"recipes {kind}", entry.name, self.renderer.recipe(entry, kind))
        except OSError as error:
            if error.errno not in ONE_FILES_FAULTS:
                raise
            return f"its outputs cannot be written: {error.strerror}"
        return None

    def refresh(self, progress: Progress = ignore_progress) -> list[Skipped]:
        """Write all that is due from stored results. Returns the photos for which that failed."""
        due, failed = self.due(self.plan.records.values()), []
        jobs = ((self.marked(entry), kinds) for entry, kinds in due)
        for (entry, _), renderings in zip(
            due, Workers(progress).map("writing", self.render, jobs, len(due)), strict=True
        ):
            if reason := self.write(entry, renderings) or first_failure(renderings):
                failed.append(Skipped(self.plan.paths[entry.name], reason))
        return failed

    def exports_in_use(self) -> Exports:
        """The formats so far, without those that the user has deleted altogether."""
        plan = self.plan if self.has_begun else self.earlier
        if plan is None:
            return Exports()
        if not self.ledger.note("run", "complete"):  # Then some files are yet to come.
            return plan.exports
        kinds = [
            kind
            for kind in plan.exports.kinds
            if any((self.root / path).exists() for path in (kind, FORMATS[kind].summary or kind))
        ]
        return replace(plan.exports, kinds=tuple(kinds))

    def check_complete(self) -> None:
        if not all(map(self.outcome, self.plan.records.values())):
            raise UsageError(f"the run in {self.root} is not finished: repeat its command first")

    def run(self) -> Run:
        images, skipped = [], []
        for entry in self.plan.records.values():
            if "reason" in (outcome := self.outcome(entry) or {}):
                skipped.append(Skipped(self.plan.paths[entry.name], outcome["reason"]))
            elif outcome:
                images.append(self.record(entry))
        complete = len(images) + len(skipped) == len(self.plan.records)
        return Run(self.plan.method, self.plan.settings, images, skipped, complete)

    def record(self, entry: ImageRecord) -> Record:
        facts = self._outcomes[entry.name]
        (height, width), box = facts["shape"], facts["box"] and Box(*facts["box"])
        place = self.plan.paths[entry.name], entry.group, entry.name, entry.file_name, entry.category
        remarks = facts["labelled"], facts["note"], facts["details"]
        return Record(*place, width, height, bool(box), facts["confidence"], box, *remarks)

    def publish(self) -> Run:
        """Write the files that describe the whole run. Those that other tools read exist only while it is complete."""
        run = self.run()
        manifest = {"format": FORMAT, **_as_dict(run)}
        files = {
            MANIFEST: json.dumps(manifest, indent=1 if len(run.images) <= 5000 else None, default=_as_dict).encode()
        }
        for kind in self.plan.exports.kinds:
            if (path := FORMATS[kind].summary) and run.complete:
                files[path] = FORMATS[kind].summarize(
                    run, self.ledger.notes(f"fragments {kind}"), self.renderer.context
                )
        with self.ledger.together():
            self._replace(WHOLE_RUN, "summary", files)
            self.ledger.set_note("run", "complete", run.complete)
        return run

    def _renderer(self, plan: Plan) -> Renderer:
        categories = sorted({group.records[0].category for group in plan.groups})
        context = Context(
            self.root.resolve(), plan.exports.options, {name: number for number, name in enumerate(categories)}
        )
        return Renderer(plan.exports.kinds, context)

    def _clear(self, name: str) -> None:
        self._set_outcome(name, None)
        self.ledger.set_blobs(name, {})
        for kind in FORMATS:
            self._replace(name, kind, {})
            self.ledger.set_note(f"recipes {kind}", name, None)
            self.ledger.set_note(f"fragments {kind}", name, None)

    def _replace(self, name: str, kind: str, files: Mapping[str, bytes]) -> None:
        self.kept |= dict.fromkeys(self.ledger.replace_files(name, kind, files))

    def _set_outcome(self, name: str, outcome: dict[str, Any] | None) -> None:
        self.ledger.set_note("outcomes", name, outcome)
        self._outcomes.pop(name, None)
        if outcome:
            self._outcomes[name] = outcome


def _as_dict(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}
