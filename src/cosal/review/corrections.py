"""A run under review takes steps, on a photo's label or on a group's predictions. Each can be undone and redone."""

import hashlib
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cosal.core.errors import CosalError, UsageError
from cosal.core.files import remove_drafts
from cosal.core.instances import union
from cosal.core.types import Shape
from cosal.core.workers import Workers
from cosal.review.choosing import NOTICEABLE, Sketch, agreement
from cosal.review.drafts import Draft, sketch_of
from cosal.review.editing import Objects
from cosal.review.follower import Follower
from cosal.review.predictor import Predictor
from cosal.runs.folder import RunFolder
from cosal.runs.history import History, Results, Step
from cosal.runs.inputs import adopt_label_files
from cosal.runs.jobs import Request, Summary, export_from
from cosal.runs.label_writing import save_label
from cosal.runs.records import Packed, StoredRecord, StoredResult
from cosal.runs.renaming import rename_kinds
from cosal.runs.results import objects_result


class ConflictError(CosalError):
    """The page acted on something that has changed since it was shown."""


class NoChangeError(CosalError):
    """A slip of the hand must not turn a prediction into a label."""


class Corrections:
    """A photo shows its label if it has one, and otherwise its prediction. Any thread may call this.

    A photo's history changes only its label, and a group's changes only predictions, so neither can undo the other.
    """

    def __init__(self, folder: RunFolder, predictor: Predictor) -> None:
        folder.check_complete()
        self.folder, self._ledger, self._predictor = folder, folder.ledger, predictor
        self.lock = threading.RLock()
        """It guards the folder and the drafts."""
        self.drafts: dict[str, Draft] = {}
        """These belong to the last steps of their groups, and the photos show them."""
        self.records = {record.name: record for record in folder.in_order() if record.result}
        """They say where each photo is. Their results are those at the start."""
        for binding in self._ledger.bindings.rows.values():
            if binding.is_ours:
                remove_drafts((folder.root / binding.file).parent)
        self._adopt_label_files()
        self.follower = Follower(folder, self.lock)

    def photo_history(self, name: str) -> History:
        return self._ledger.photo_histories.rows.get(name, History())

    def group_history(self, group: str) -> History:
        return self._ledger.group_histories.rows.get(group, History())

    def version(self, name: str) -> str:
        """Return what changes with each step on a photo and with each new result, and holds across restarts."""
        with self.lock:
            draft, shown = self.drafts.get(name), self._shown(name)
            content = ascii(draft.instances if draft else (shown.mask, shown.instances)).encode()
            return f"{self.photo_history(name).revision}-{hashlib.sha256(content).hexdigest()[:16]}"

    def objects(self, name: str) -> Objects:
        """Return a photo's objects at its full size, each with the name of its class."""
        self.finish([name])
        with self.lock:
            return self._objects_of(self.folder.records[name], self._shown(name))

    def sketch(self, name: str, result: Draft | Packed | StoredResult | None = None) -> Sketch:
        """Return one of a photo's results at a small size. By default it is the one that the photo shows."""
        with self.lock:
            found = result or self.drafts.get(name) or self._shown(name)
            return sketch_of(self.folder.records[name], found, self._ledger.blob)

    def correct(
        self,
        name: str,
        version: str,
        change: Callable[[Objects], Objects],
        *,
        amend: bool = False,
        accepts: bool = False,
        keeps_scores: bool = False,
    ) -> str:
        """Make the changed objects the photo's label, and return its version.

        `amend` replaces the last step with this. Only a step that `accepts` makes a label of an unchanged prediction.
        """
        with self.lock:
            record, history = self._checked(name, version), self.photo_history(name)
            before = record.labelled
            if amend and history.last:
                before, history = history.last.before[name], history.moved(-1)
            shown = before or self._prediction(record)
            objects = change(old := self._objects_of(record, shown))
            if objects == old and not (before or accepts or amend):
                raise NoChangeError("That changed nothing.")
            objects = objects if keeps_scores else [replace(each, score=1.0) for each in objects]
            with self._ledger.transaction():
                # An unchanged label keeps its file.
                after = before if before and objects == old else self._stored(record, objects, shown.shape, before)
                self._set_label(name, after, history.taking(Step({name: before}, {name: after})))
            self.follower.follow([name])
            return self.version(name)

    def release(self, name: str, version: str) -> None:
        """Drop a photo's label, so that its prediction shows and the group may change it again."""
        with self.lock:
            if label := self._checked(name, version).labelled:
                self._set_label(name, None, self.photo_history(name).taking(Step({name: label}, {name: None})))
                self.follower.follow([name])

    def travel(self, name: str, version: str, offset: int) -> None:
        """Undo a step on a photo if `offset` is -1, and redo one if it is 1."""
        with self.lock:
            self._checked(name, version)
            results, history = _travelled(self.photo_history(name), offset)
            self._set_label(name, results[name], history)
            self.follower.follow([name])

    def with_labels(self, group: str) -> list[StoredRecord]:
        """Return the photos that have a say in a group's results, each with its label. In a search, all do."""
        with self.lock:
            records = (self.folder.records[name] for name in self.records)
            is_search = self.folder.plan.has_several_classes
            return [self.folder.with_label(each) for each in records if is_search or each.group == group]

    def applied(self, group: str, cause: str) -> Sequence[str] | None:
        """Return the photos that the group's last step changed, if that had this cause and is whole."""
        with self.lock:
            step = self.group_history(group).last
            is_whole = step and all(name in step.after or name in self.drafts for name in step.before)
            return step.changed if step and is_whole and step.cause == cause != "" else None

    def apply(self, group: str, cause: str, results: Mapping[str, Packed | Draft]) -> Sequence[str]:
        """Take new predictions for the photos that have no label. Return those that changed noticeably."""

        def has_changed(name: str) -> bool:
            old, new = (self.sketch(name, each) for each in (before[name], results[name]))
            return agreement(old, new) < NOTICEABLE or len(old.objects) != len(new.objects)

        with self.lock:
            if (changed := self.applied(group, cause)) is not None:
                return changed
            self.finish_group(group)
            names = [name for name in results if not self.folder.records[name].labelled]
            before = {name: self._shown(name) for name in names}
            moved = tuple(filter(has_changed, names))
            with self._ledger.transaction():
                after = {name: self._ledger.store(new) for name in names if isinstance(new := results[name], Packed)}
                if after != before:
                    self._set_predictions(
                        group, after, self.group_history(group).taking(Step(before, after, cause, moved))
                    )
            self.drafts |= {name: new for name in names if isinstance(new := results[name], Draft)}
            self.follower.follow(after)
            return moved

    def travel_group(self, group: str, version: str, offset: int) -> None:
        """Undo an application to a group if `offset` is -1, and redo one if it is 1. Labels stay as they are."""
        with self.lock:
            if version != str(self.group_history(group).revision):
                raise ConflictError("This group was changed in another tab, so nothing was done. Here it is now.")
            self.finish_group(group)
            results, history = _travelled(self.group_history(group), offset)
            self._set_predictions(group, results, history)
            self.follower.follow(results)

    def drafted(self) -> list[str]:
        with self.lock:
            return list(self.drafts)

    def finish(self, names: Sequence[str]) -> None:
        """Store the full-size results of any drafts among these photos."""
        with self.lock:
            drafts = {name: self.drafts[name] for name in names if name in self.drafts}

        def attempt(name: str) -> Packed | None:
            try:
                return drafts[name].finish()
            except Exception as error:
                logging.getLogger(__name__).warning("%s keeps its earlier mask: %s", self.records[name].given, error)
                return None

        for name, packed in zip(drafts, Workers().quietly(attempt, list(drafts)) if drafts else [], strict=True):
            with self.lock:
                if self.drafts.get(name) is drafts[name]:
                    del self.drafts[name]
                    if packed:
                        with self._ledger.transaction():
                            group, after = self.records[name].group, {name: self._ledger.store(packed)}
                            self._set_predictions(group, after, self.group_history(group).amended(after))
                        self.follower.follow(after)

    def finish_group(self, group: str) -> None:
        self.finish([name for name in self.drafted() if self.records[name].group == group])

    def rename(self, old: str, new: str) -> None:
        """Rename a discovered kind, or merge it into the one of that name."""
        with self.lock:
            self.finish(self.drafted())
            rename_kinds(self.folder, {old: new})
            self.follower.follow(self.records)

    def export(self, save: Sequence[str], options: dict[str, Any]) -> Summary:
        with self.lock:
            self.finish(self.drafted())
            self._adopt_label_files()
            return export_from(self.folder, self.follower.exporter, Request(save, options))

    def close(self) -> None:
        self.finish(self.drafted())
        self.follower.settle()
        with self.lock:
            self._ledger.drop_unused_blobs()

    def _set_label(self, name: str, label: StoredResult | None, history: History) -> None:
        """Take a step as a whole or not at all. The file comes last, since it cannot be rolled back."""
        record = self.folder.records[name]
        predicted = record.predicted if label else self._prediction(record)
        with self._ledger.transaction():
            self._ledger.photo_histories.set(name, history)
            self.folder.update(name, labelled=label, predicted=predicted, voids_group=True)
            if _names(label) != _names(record.labelled):
                self.folder.name_classes()
            save_label(self._ledger, record, label)

    def _set_predictions(self, group: str, results: Results, history: History) -> None:
        with self._ledger.transaction():
            self._ledger.group_histories.set(group, history)
            for name, result in results.items():
                self.folder.update(name, predicted=result, voids_group=True)
            if {name for each in results.values() for name, _ in _names(each)} - set(self.folder.plan.categories):
                self.folder.name_classes()

    def _objects_of(self, record: StoredRecord, result: StoredResult) -> Objects:
        objects = (each.unpacked(result.shape, self._ledger.blob) for each in result.instances)
        return [replace(each, category=record.class_of(each.category)) for each in objects]

    def _stored(
        self, record: StoredRecord, objects: Objects, shape: Shape, before: StoredResult | None
    ) -> StoredResult:
        """Store a label. In a plain run, objects of the folder's class stay nameless, and so follow its name."""
        plan, own, is_reclassed = self.folder.plan, record.class_of(""), False
        if not (plan.classes or plan.is_discovered):
            given = {each.category for each in before.instances} if before and not before.is_reclassed else set()
            is_reclassed = any(each.category not in {own, *given} for each in objects)
            if own not in given:
                objects = [replace(each, category="") if each.category == own else each for each in objects]
        packed = Packed.of(objects_result(objects, union(objects, shape), record, {}))
        file = hashlib.sha256(packed.blobs[packed.result.mask]).hexdigest()
        return replace(self._ledger.store(packed), label_digest=file, is_reclassed=is_reclassed)

    def _prediction(self, record: StoredRecord) -> StoredResult:
        """Return the model's own result. A photo whose label taught the run has none yet."""
        if record.predicted:
            return record.predicted
        records = self.with_labels(record.group)
        others = [replace(each, label=None, labelled=None) if each.name == record.name else each for each in records]
        return self._ledger.store(self._predictor.predict_one(others, record.name))

    def _adopt_label_files(self) -> None:
        """Take up the label files, and make a step of each label that has changed since its photo's last step."""
        adopt_label_files(self.folder, self._predictor.default_method, self._prediction)
        with self._ledger.transaction():
            for name, history in list(self._ledger.photo_histories.rows.items()):
                record = self.folder.records[name]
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
        return self.folder.records[name]

    def _shown(self, name: str) -> StoredResult:
        result = self.folder.records[name].result
        assert result
        return result


def _travelled(history: History, offset: int) -> tuple[Results, History]:
    step = history.last if offset < 0 else history.next
    if step is None:
        raise UsageError(f"There is nothing to {'undo' if offset < 0 else 'redo'}.")
    return step.before if offset < 0 else step.after, history.moved(offset)


def _names(label: StoredResult | None) -> set[tuple[str, bool]]:
    return {(each.category, label.is_reclassed) for each in label.instances if each.category} if label else set()


def _identity(label: StoredResult | None) -> object:
    return label and (label.mask, label.instances)
