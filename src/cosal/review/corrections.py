"""A run under review takes steps, on a photo's label or on a group's predictions. Each can be undone and redone."""

import hashlib
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from cosal.core.errors import CosalError, UsageError
from cosal.core.files import remove_drafts
from cosal.core.maps import from_png, jaccard
from cosal.core.records import Group, Label
from cosal.core.types import Mask
from cosal.core.workers import Workers
from cosal.review.drafts import Draft, sketch_of
from cosal.review.editing import with_classes_of
from cosal.review.follower import Follower
from cosal.runs.folder import RunFolder
from cosal.runs.history import History, Results, Step
from cosal.runs.inputs import adopt_label_files, packed_label
from cosal.runs.jobs import Request, Summary, export_from
from cosal.runs.label_writing import save_label
from cosal.runs.plan import grouped
from cosal.runs.records import Packed, StoredRecord, StoredResult, unpacked

NOTICEABLE = 0.95  # A photo has changed if its masks before and after agree less than this.
NO_CLASS = (
    "This run has several classes, and nothing in this photo says which one you mean. "
    "Put a LabelMe, COCO or YOLO label for it in the run's labels folder."
)

Predict = Callable[[Group, str], Packed]
"""It marks the photo of that name, given its group with the other photos' labels."""


class ConflictError(CosalError):
    """The page acted on something that has changed since it was shown."""


class Corrections:
    """A photo shows its label if it has one, and otherwise its prediction. Any thread may call this.

    A photo's history changes only its label, and a group's changes only predictions, so neither can undo the other.
    """

    def __init__(self, folder: RunFolder, predict: Predict) -> None:
        folder.check_complete()
        self._folder, self._ledger, self._predict = folder, folder.ledger, predict
        self._lock = threading.RLock()
        self._drafts: dict[str, Draft] = {}
        """These belong to the last steps of their groups, and the photos show them."""
        # Each click needs the mask three times, and a large one is slow to unpack.
        self._unpacked = lru_cache(1)(lambda png: from_png(png) > 0)
        for binding in self._ledger.bindings.rows.values():
            if binding.is_ours:
                remove_drafts((folder.root / binding.file).parent)
        adopt_label_files(folder)
        self._note_outside_changes()
        self.follower = Follower(folder, self._lock)
        self.root, self.plan = folder.root, folder.plan
        self.records = {record.name: record for record in folder.in_order() if record.result}
        """They say where each photo is. Their results are those at the start."""
        self.groups = grouped(folder.in_order())

    def card(self, name: str) -> dict[str, Any]:
        with self._lock:
            row, history = self._folder.records[name].row(), self._photo_history(name)
            if draft := self._drafts.get(name):
                found = draft.prediction
                row = replace(row, confidence=found.confidence, present=bool(draft.sketch.any()), note=found.note)
            return {
                **{field: getattr(row, field) for field in ("file_name", "confidence", "present", "labelled", "note")},
                "version": self.version(name),
                "can_undo": bool(history.last),
                "can_redo": bool(history.next),
                "can_release": row.labelled,
            }

    def group_card(self, group: str) -> dict[str, Any]:
        with self._lock:
            history = self._group_history(group)
            return {"version": str(history.revision), "can_undo": bool(history.last), "can_redo": bool(history.next)}

    def overview(self) -> dict[str, Any]:
        with self._lock:
            exports, skipped = self._folder.plan.exports, self.follower.exporter.run().skipped
            return {"saved": exports.kinds, "options": exports.options, "skipped": skipped}

    def version(self, name: str) -> str:
        """Return what changes with each step on a photo and with each new mask, and holds across restarts."""
        with self._lock:
            draft, revision = self._drafts.get(name), self._photo_history(name).revision
            mask = hashlib.sha256(draft.sketch.tobytes()).hexdigest() if draft else self._shown(name).mask
            return f"{revision}-{mask[:16]}"

    def sketch(self, name: str) -> Mask:
        with self._lock:
            draft, png = self._drafts.get(name), self._ledger.blob(self._shown(name).mask)
        return draft.sketch if draft else sketch_of(png)

    def mask(self, name: str) -> Mask:
        self.finish([name])
        with self._lock:
            png = self._ledger.blob(self._shown(name).mask)
        return self._unpacked(png)

    def correct(self, name: str, version: str, change: Callable[[Mask], Mask], amend: bool = False) -> str:
        """Make a changed mask the photo's label, and return its version. `amend` replaces the last step with this."""
        with self._lock:
            record, history = self._checked(name, version), self._photo_history(name)
            before = record.labelled
            if amend and history.last:
                before, history = history.last.before[name], history.moved(-1)
            shown = before or self._prediction(record)
            old = self._unpacked(self._ledger.blob(shown.mask))
            mask = change(old)
            with self._ledger.transaction():
                after = before
                if before is None or (mask != old).any():  # An unchanged label keeps its file and its instances.
                    label: Label | Mask = mask
                    if record.is_mixed and mask.any() and not shown.has_names:
                        raise UsageError(NO_CLASS)
                    if shown.has_names:
                        label = with_classes_of(mask, unpacked(record, shown, True, self._ledger.blob).result.instances)
                    packed = packed_label(label, record, shown.shape)
                    file = hashlib.sha256(packed.blobs[packed.result.mask]).hexdigest()
                    after = replace(self._ledger.store(packed), label_digest=file)
                self._set_label(name, after, history.taking(Step({name: before}, {name: after})))
            self.follower.follow([name])
            return self.version(name)

    def release(self, name: str, version: str) -> None:
        """Drop a photo's label, so that its prediction shows and the group may change it again."""
        with self._lock:
            if label := self._checked(name, version).labelled:
                self._set_label(name, None, self._photo_history(name).taking(Step({name: label}, {name: None})))
                self.follower.follow([name])

    def travel(self, name: str, version: str, offset: int) -> None:
        """Undo a step on a photo if `offset` is -1, and redo one if it is 1."""
        with self._lock:
            self._checked(name, version)
            results, history = _travelled(self._photo_history(name), offset)
            self._set_label(name, results[name], history)
            self.follower.follow([name])

    def with_labels(self, group: str) -> Group:
        """Return the photos that have results. A labelled photo's mask is its label, wherever that came from."""

        def attach(record: StoredRecord) -> StoredRecord:
            if not (found := record.labelled):
                return record
            instances = self._folder.marked(record).result.instances if found.has_names else ()
            return replace(record, label=Label(self._ledger.blob(found.mask), bool(found.box), tuple(instances)))

        with self._lock:
            members = (self._folder.records[name] for name, record in self.records.items() if record.group == group)
            return Group(group, tuple(map(attach, members)))

    def applied(self, group: str, cause: str) -> Sequence[str] | None:
        """Return the photos that the group's last step changed, if that had this cause and is whole."""
        with self._lock:
            step = self._group_history(group).last
            is_whole = step and all(name in step.after or name in self._drafts for name in step.before)
            return step.changed if step and is_whole and step.cause == cause != "" else None

    def apply(self, group: str, cause: str, results: Mapping[str, Packed | Draft]) -> Sequence[str]:
        """Take new predictions for the photos that have no label. Return those that changed noticeably."""

        def has_changed(name: str) -> bool:
            new = results[name]
            sketch = new.sketch if isinstance(new, Draft) else sketch_of(new.blobs[new.result.mask])
            return jaccard(sketch_of(masks[name]), sketch) < NOTICEABLE

        with self._lock:
            if (changed := self.applied(group, cause)) is not None:
                return changed
            self._finish_group(group)
            names = [name for name in results if not self._folder.records[name].labelled]
            before = {name: self._shown(name) for name in names}
            masks = {name: self._ledger.blob(before[name].mask) for name in names}
            moved = tuple(name for name, each in zip(names, Workers().quietly(has_changed, names), strict=True) if each)
            with self._ledger.transaction():
                after = {name: self._ledger.store(new) for name in names if isinstance(new := results[name], Packed)}
                if after != before:
                    self._set_predictions(
                        group, after, self._group_history(group).taking(Step(before, after, cause, moved))
                    )
            self._drafts |= {name: new for name in names if isinstance(new := results[name], Draft)}
            self.follower.follow(after)
            return moved

    def travel_group(self, group: str, version: str, offset: int) -> None:
        """Undo an application to a group if `offset` is -1, and redo one if it is 1. Labels stay as they are."""
        with self._lock:
            if version != self.group_card(group)["version"]:
                raise ConflictError("This group was changed in another tab, so nothing was done. Here it is now.")
            self._finish_group(group)
            results, history = _travelled(self._group_history(group), offset)
            self._set_predictions(group, results, history)
            self.follower.follow(results)

    def drafted(self) -> list[str]:
        with self._lock:
            return list(self._drafts)

    def finish(self, names: Sequence[str]) -> None:
        """Store the full-size results of any drafts among these photos."""
        with self._lock:
            drafts = {name: self._drafts[name] for name in names if name in self._drafts}

        def attempt(name: str) -> Packed | None:
            try:
                return drafts[name].finish()
            except Exception as error:
                logging.getLogger(__name__).warning("%s keeps its earlier mask: %s", self.records[name].given, error)
                return None

        for name, packed in zip(drafts, Workers().quietly(attempt, list(drafts)) if drafts else [], strict=True):
            with self._lock:
                if self._drafts.get(name) is drafts[name]:
                    del self._drafts[name]
                    if packed:
                        with self._ledger.transaction():
                            group, after = self.records[name].group, {name: self._ledger.store(packed)}
                            self._set_predictions(group, after, self._group_history(group).amended(after))
                        self.follower.follow(after)

    def export(self, save: Sequence[str], options: dict[str, Any]) -> Summary:
        with self._lock:
            self.finish(self.drafted())
            try:
                return export_from(self._folder, self.follower.exporter, Request(save, options))
            finally:
                self._note_outside_changes()

    def close(self) -> None:
        self.finish(self.drafted())
        self.follower.settle()
        with self._lock:
            self._ledger.drop_unused_blobs()

    def _set_label(self, name: str, label: StoredResult | None, history: History) -> None:
        """Take a step as a whole or not at all. The file comes last, since it cannot be rolled back."""
        record = self._folder.records[name]
        predicted = record.predicted if label else self._prediction(record)
        with self._ledger.transaction():
            self._ledger.photo_histories.set(name, history)
            self._folder.update(name, labelled=label, predicted=predicted, voids_group=True)
            if label and label.has_names:
                self._folder.name_classes()
            save_label(self._ledger, record, label)

    def _set_predictions(self, group: str, results: Results, history: History) -> None:
        with self._ledger.transaction():
            self._ledger.group_histories.set(group, history)
            for name, result in results.items():
                self._folder.update(name, predicted=result, voids_group=True)

    def _prediction(self, record: StoredRecord) -> StoredResult:
        """Return the model's own result. A photo whose label taught the run has none yet."""
        if record.predicted:
            return record.predicted
        members = self.with_labels(record.group).records
        others = tuple(replace(each, label=None) if each.name == record.name else each for each in members)
        return self._ledger.store(self._predict(Group(record.group, others), record.name))

    def _note_outside_changes(self) -> None:
        """Make a step of each label that a run or a file has changed since its photo's last step."""
        with self._ledger.transaction():
            for name, history in list(self._ledger.photo_histories.rows.items()):
                record = self._folder.records[name]
                expected = history.last.after[name] if history.last else history.steps[0].before[name]
                if record.result and _identity(expected) != _identity(record.labelled):
                    self._ledger.photo_histories.set(
                        name, history.taking(Step({name: expected}, {name: record.labelled}))
                    )

    def _checked(self, name: str, version: str) -> StoredRecord:
        self.finish([name])
        if version != self.version(name):
            raise ConflictError(
                "This photo was changed in another tab, so your last step was not saved. Here is its latest mask."
            )
        return self._folder.records[name]

    def _finish_group(self, group: str) -> None:
        self.finish([name for name in self._drafts if self.records[name].group == group])

    def _shown(self, name: str) -> StoredResult:
        result = self._folder.records[name].result
        assert result
        return result

    def _photo_history(self, name: str) -> History:
        return self._ledger.photo_histories.rows.get(name, History())

    def _group_history(self, group: str) -> History:
        return self._ledger.group_histories.rows.get(group, History())


def _travelled(history: History, offset: int) -> tuple[Results, History]:
    step = history.last if offset < 0 else history.next
    if step is None:
        raise UsageError(f"There is nothing to {'undo' if offset < 0 else 'redo'}.")
    return step.before if offset < 0 else step.after, history.moved(offset)


def _identity(label: StoredResult | None) -> object:
    return label and (label.mask, label.instances)
