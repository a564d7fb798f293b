"""A run's folder holds a plan and one record an image, and knows how far each photo has got."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from cosal.core.errors import UsageError
from cosal.core.records import Label
from cosal.formats.classes import with_label_categories
from cosal.formats.format import Marked
from cosal.formats.layout import MANIFEST, STATE
from cosal.formats.names import absolute
from cosal.runs.ledger import Ledger
from cosal.runs.migration import migrate_format_1
from cosal.runs.plan import Plan, categories_of, grouped
from cosal.runs.records import StoredRecord, unpacked


@contextmanager
def open_folder(root: Path, must_hold_run: bool = False) -> Iterator[RunFolder]:
    """Hold the folder's lock. If no run begins, nothing is left behind."""
    if root.exists() and not root.is_dir():
        raise UsageError(f"{root} is a file, not a folder")
    no_run = UsageError(f"{root} holds no run: give the folder that `cosal run -o` wrote")
    had_state = (root / STATE).is_dir()
    if must_hold_run and not had_state:
        raise no_run
    try:
        ledger = Ledger(root)
    except (NotADirectoryError, PermissionError) as error:
        raise UsageError(f"cannot write to {root}: {error.strerror}") from error
    folder = None
    try:
        with ledger.transaction():
            if ledger.create_tables() == 1:
                migrate_format_1(ledger)
            folder = RunFolder(ledger)
        if had_state and not folder.holds_run and (root / MANIFEST).exists():
            raise ledger.damaged()
        if must_hold_run and not folder.holds_run:
            raise no_run
        yield folder
    finally:
        ledger.close(discard=folder is None or not folder.holds_run)


def due_groups(plan: Plan, records: Sequence[StoredRecord]) -> set[str]:
    """Return the groups in which a run has some photo to mark."""
    present = (record for record in records if not record.is_unreachable)
    return {record.group for record in present if record.voids_group or not _is_done(record, plan)}


def _is_done(record: StoredRecord, plan: Plan) -> bool:
    return record.fingerprint == plan.fingerprints[record.group] and (not record.fault or record.fault.is_lasting)


class RunFolder:
    """One thread at a time may use it."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.root = ledger, ledger.root
        self.holds_run = ledger.plan is not None
        if set(self.plan.names if self.holds_run else ()) != self.records.keys():
            raise ledger.damaged()
        if self.holds_run:
            self._follow_move()

    @property
    def plan(self) -> Plan:
        assert self.ledger.plan
        return self.ledger.plan

    @property
    def records(self) -> Mapping[str, StoredRecord]:
        return self.ledger.images.rows

    def in_order(self) -> list[StoredRecord]:
        return [self.records[name] for name in self.plan.names]

    def begin(self, plan: Plan, records: Sequence[StoredRecord]) -> None:
        """Take up a plan that has been checked, and forget the photos that have left it or changed."""
        ledger, earlier = self.ledger, dict(self.records)
        void = {record.group for record in records if record.voids_group and not record.is_unreachable}
        due = due_groups(plan, records)
        # Kinds may have been renamed since they were numbered, so a finished discovery is redone whole or not at all.
        if due and plan.is_discovered and self.holds_run and self.plan.complete:
            void = due = set(plan.fingerprints)
        with ledger.transaction():
            for record in records:
                record = replace(record, label=None) if record.label else record
                if record.is_unreachable and record.group in due:  # Once it is back, it has a say in its group again.
                    record = replace(record, voids_group=True)
                elif record.group in void:
                    record = replace(record, fingerprint="", voids_group=False)
                old = earlier.pop(record.name, None)
                if old is None or vars(old) != vars(record):
                    ledger.images.set(record.name, record)
                if old and old.digest != record.digest:
                    ledger.photo_histories.set(record.name, None)
            for name in earlier:
                ledger.images.set(name, None)
                ledger.photo_histories.set(name, None)
            for group in list(ledger.group_histories.rows):
                if group in due or group not in plan.fingerprints:
                    ledger.group_histories.set(group, None)
            ledger.set_plan(plan)
        self.holds_run = True

    def is_due(self, record: StoredRecord) -> bool:
        """Return whether a run has to mark a photo."""
        return not record.is_unreachable and not _is_done(record, self.plan)

    def is_finished(self, record: StoredRecord) -> bool:
        return record.is_unreachable or record.fingerprint == self.plan.fingerprints[record.group]

    def has_result(self, record: StoredRecord) -> bool:
        return record.result is not None and self.is_finished(record)

    def check_complete(self) -> None:
        if not all(map(self.is_finished, self.records.values())):
            raise UsageError(f"the run in {self.root} is not finished: repeat its command first")

    def update(self, name: str, **changes: Any) -> None:
        """Change a record. If its result changes, all of its files are due again."""
        old = self.records[name]
        record = replace(old, **changes)
        if (record.result, bool(record.labelled)) != (old.result, bool(old.labelled)):
            record = replace(record, exports={})
        with self.ledger.transaction():
            self.ledger.images.set(name, record)

    def name_classes(self) -> None:
        """Bring each group's class and the plan's list of classes in line with the labels, which may have changed."""

        def with_names(record: StoredRecord) -> StoredRecord:
            return self.with_label(record) if record.labelled and record.labelled.has_names else record

        # Where classes are sought by name, labels do not rename them.
        groups = with_label_categories(grouped([] if self.plan.classes else list(map(with_names, self.in_order()))))
        with self.ledger.transaction():
            for record in (record for group in groups for record in group.records):
                if record.category != self.records[record.name].category:
                    self.update(record.name, category=record.category)
            self.ledger.set_plan(replace(self.plan, categories=categories_of(self.records.values(), self.plan.classes)))

    def with_label(self, record: StoredRecord) -> StoredRecord:
        """Attach a photo's stored label, wherever that came from."""
        if not (found := record.labelled):
            return record
        instances = tuple(each.unpacked(found.shape, self.ledger.blob) for each in found.instances)
        return replace(
            record, label=Label(self.ledger.blob(found.mask), bool(found.box), instances, found.is_reclassed)
        )

    def marked(self, record: StoredRecord) -> Marked:
        assert record.result
        return unpacked(record, record.result, bool(record.labelled), self.ledger.blob)

    def _follow_move(self) -> None:
        """Find the photos that have moved along with the folder."""
        old_root, root = self.plan.root, self.root.resolve()

        def located(path: Path) -> Path:
            if path.drive != old_root.drive:
                return path
            moved = absolute(root / os.path.relpath(path, old_root))
            return moved if os.path.lexists(moved) else path

        if old_root == root or all(located(path) == path for path in self.plan.inputs):
            return
        for record in self.in_order():
            proposals = {title: located(path) for title, path in record.proposals.items()}
            self.update(record.name, source=located(record.source), proposals=proposals)
        self.ledger.set_plan(replace(self.plan, root=root, inputs=tuple(map(located, self.plan.inputs))))
