"""The catalogue says what a run under review holds now: its photos, their objects, and their classes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from cosal.core.instances import Instance, union
from cosal.core.types import Shape
from cosal.review.corrections import Corrections
from cosal.review.editing import MOSTLY, Objects
from cosal.runs.plan import grouped
from cosal.runs.records import StoredInstance, StoredRecord, blob_key


def key_of(instance: Instance | StoredInstance) -> str:
    """Return a name for an object within its photo, which lasts while its pixels do."""
    content = instance.mask if isinstance(instance, StoredInstance) else blob_key(instance.packed)
    return "-".join([content[:10], *map(str, instance.box)])


class Catalogue:
    """Photos and groups go by number, so that no request names a file. Any thread may call this."""

    def __init__(self, corrections: Corrections) -> None:
        self._corrections, self._folder, self._lock = corrections, corrections.folder, corrections.lock
        self.photos = list(corrections.records.values())
        self.groups = grouped(self._folder.in_order())
        self.numbers = {record.name: number for number, record in enumerate(self.photos)}
        self._group_numbers = {group.name: number for number, group in enumerate(self.groups)}

    def card(self, name: str) -> dict[str, Any]:
        with self._lock:
            record, history = self._folder.records[name], self._corrections.photo_history(name)
            row = record.row(self._folder.plan.method)
            if draft := self._corrections.drafts.get(name):
                found = draft.prediction
                row = replace(row, confidence=found.confidence, present=bool(draft.instances), note=found.note)
            fields = "file_name", "confidence", "present", "labelled", "note", "width", "height"
            return {
                "id": self.numbers[name],
                "group": self._group_numbers[record.group],
                **{field: getattr(row, field) for field in fields},
                "method": draft.method if draft else row.method,
                "count": len(draft.instances if draft else row.instances),
                "version": self._corrections.version(name),
                "can_undo": bool(history.last),
                "can_redo": bool(history.next),
            }

    def group_cards(self) -> Iterator[dict[str, Any]]:
        for group in self.groups:
            with self._lock:
                history, records = self._corrections.group_history(group.name), self._folder.records
                lost = (records[each.name] for each in group.records if each.name not in self.numbers)
                skipped = list(filter(None, map(self._corrections.follower.exporter.skipped, lost)))
            yield {
                "title": group.name or group.records[0].category,
                "version": str(history.revision),
                "can_undo": bool(history.last),
                "can_redo": bool(history.next),
                "changed": [self.numbers[name] for name in history.last.changed] if history.last else [],
                "skipped": skipped,
            }

    def class_counts(self) -> dict[str, int]:
        with self._lock:
            counts = Counter(dict.fromkeys(self._folder.plan.categories, 0))
            for record in self._listed():
                draft = self._corrections.drafts.get(record.name)
                counts.update(
                    record.class_of(each.category) for each in (draft.instances if draft else _stored(record))
                )
            return counts

    def objects_of(self, category: str) -> list[dict[str, Any]]:
        """Return a class's objects in all photos, the least sure first."""
        self._corrections.finish(self._corrections.drafted())
        with self._lock:
            found: list[dict[str, Any]] = [
                {"photo": self.numbers[record.name], "key": key_of(each), "score": each.score}
                for record in self._listed()
                for each in _stored(record)
                if record.class_of(each.category) == category
            ]
        return sorted(found, key=lambda each: each["score"])

    def near_misses(self, name: str) -> Objects:
        """Return what the model nearly marked in a photo and no object covers, at a small size."""
        objects = self._corrections.objects(name)
        with self._lock:
            record = self._folder.records[name]
            if not (found := record.predicted):
                return []
            missed = [each.unpacked(found.near_miss_shape, self._folder.ledger.blob) for each in found.near_misses]
        shape = found.near_miss_shape
        taken = union(filter(None, (each.resized(shape) for each in objects if missed)), shape)
        free = (each for each in missed if (taken[each.box.window] & each.crop).sum() < MOSTLY * each.area)
        return [replace(each, category=record.class_of(each.category)) for each in free]

    def usual_class(self, name: str) -> str:
        """Return the class that a new object in a photo most likely has, or an empty string if nothing says."""
        with self._lock:
            record = self._folder.records[name]
            if not record.is_mixed:
                return record.class_of("")
            guesses = replace(record, labelled=None).main_category, *(each.category for each in self.near_misses(name))
            return next(filter(None, (record.main_category, *guesses)), "")

    def shape(self, name: str) -> Shape:
        result = self._corrections.records[name].result
        assert result
        return result.shape

    def _listed(self) -> Iterator[StoredRecord]:
        return (self._folder.records[each.name] for each in self.photos if not each.is_copy)


def _stored(record: StoredRecord) -> tuple[StoredInstance, ...]:
    return record.result.instances if record.result else ()
