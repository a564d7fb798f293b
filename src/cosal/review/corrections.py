"""A run under review: each photo's current result, its correction in `OUT/labels`, and the way back."""

import hashlib
import logging
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from cosal.core.errors import CosalError, UsageError
from cosal.core.files import remove_drafts, write_atomically
from cosal.core.maps import from_png, jaccard
from cosal.core.records import Group, ImageRecord, Label
from cosal.core.types import Mask
from cosal.core.workers import Workers
from cosal.formats.exports import Rendered
from cosal.formats.format import first_failure
from cosal.formats.labels import with_labels
from cosal.formats.layout import LABELS
from cosal.review.drafts import Draft, sketch_of
from cosal.runs.folder import RunFolder
from cosal.runs.jobs import Summary, export_from
from cosal.runs.results import labelled_result

UNDO_DEPTH = 50
NOTICEABLE = 0.95  # A photo has changed if its masks before and after agree less than this.
AT_ONCE = ("maps", "masks")  # These cost nothing to render. The other formats follow in `settle`.


class ConflictError(CosalError):
    """The page acted on a mask that has changed since it was shown."""


@dataclass(frozen=True)
class _State:
    stored: Rendered
    file: bytes | None
    """The content of the photo's file in `OUT/labels`."""


class Corrections:
    """Any thread may call it."""

    def __init__(self, folder: RunFolder) -> None:
        folder.check_complete()
        self._folder, self._lock = folder, threading.RLock()
        self.root, self.groups = folder.root, folder.plan.groups
        self.method, self.settings = folder.plan.method, folder.plan.settings
        self.records = [entry for entry in folder.plan.records.values() if folder.has_result(entry)]
        self._undo: dict[ImageRecord, deque[_State]] = defaultdict(partial(deque, maxlen=UNDO_DEPTH))
        self._applied: dict[str, deque[dict[ImageRecord, Rendered | Draft]]] = defaultdict(partial(deque, maxlen=5))
        self._drafts: dict[ImageRecord, Draft] = {}
        self._unsettled: set[ImageRecord] = set(self.records)
        self._versions: dict[ImageRecord, str] = {}
        self._latest: tuple[bytes, Mask] = b"", np.zeros((0, 0), bool)
        self._adopt_label_files()

    def card(self, entry: ImageRecord) -> dict[str, Any]:
        with self._lock:
            record, version = self._folder.record(entry), self._version(entry)
            if draft := self._drafts.get(entry):
                found, sketch = draft.prediction, sketch_of(draft)
                record = replace(record, confidence=found.confidence, present=bool(sketch.any()), note=found.note)
                version = _digest(sketch.tobytes())
            return {
                **{name: getattr(record, name) for name in ("file_name", "confidence", "present", "labelled", "note")},
                "version": version,
                "can_undo": bool(self._undo.get(entry)),
                "can_release": record.labelled,
            }

    def overview(self) -> dict[str, Any]:
        with self._lock:
            exports, skipped = self._folder.plan.exports, self._folder.run().skipped
            undoable = [name for name, steps in self._applied.items() if steps]
            return {"saved": exports.kinds, "options": exports.options, "skipped": skipped, "undoable": undoable}

    def sketch(self, entry: ImageRecord) -> Mask:
        return sketch_of(self._current(entry))

    def mask(self, entry: ImageRecord) -> Mask:
        self.finish([entry])
        with self._lock:
            png = self._folder.stored(entry).blobs["mask"]
        return self._unpacked(png)

    def correct(self, entry: ImageRecord, version: str, change: Callable[[Mask], Mask], amend: bool = False) -> None:
        """Save a changed mask as the photo's label. `amend` makes it take the place of the last change."""
        with self._lock:
            before = self._state(entry, version)
            if amend and self._undo[entry]:
                before = self._undo[entry].pop()
            mask = change(self._unpacked(before.stored.blobs["mask"]))
            stored = self._labelled(entry, mask)
            png = stored.blobs["mask"]
            self._latest = png, mask
            if amend or not (before.stored.facts["labelled"] and png == before.file):
                self._enter(entry, _State(stored, png))
                self._undo[entry].append(before)

    def release(self, entry: ImageRecord, version: str) -> None:
        """Drop a correction, so that the group may change this photo again."""
        with self._lock:
            before = self._state(entry, version)
            facts = before.stored.facts | {"labelled": False, "confidence": 0.0}
            self._enter(entry, _State(replace(before.stored, facts=facts), None))
            self._undo[entry].append(before)

    def undo(self, entry: ImageRecord, version: str) -> None:
        with self._lock:
            self._state(entry, version)
            if self._undo[entry]:
                self._enter(entry, self._undo[entry].pop())

    def with_labels(self, group: Group) -> Group:
        """The photos that have results. A labelled photo's mask is its label, wherever that came from."""

        def attach(entry: ImageRecord) -> ImageRecord:
            if not (record := self._folder.record(entry)).labelled:
                return entry
            return replace(entry, label=Label(self._folder.stored(entry).blobs["mask"], record.present))

        with self._lock:
            return Group(group.name, tuple(attach(entry) for entry in group.records if self._folder.has_result(entry)))

    def apply(self, group: Group, results: Mapping[ImageRecord, Rendered | Draft]) -> list[ImageRecord]:
        """Take new results for the photos that have no label. Returns those that changed noticeably."""
        with self._lock:
            before = self._replace_unlabelled(results)
            self._applied[group.name].append(before)

        def has_changed(entry: ImageRecord) -> bool:
            return jaccard(sketch_of(before[entry]), sketch_of(results[entry])) < NOTICEABLE

        return list(compress(before, Workers().quietly(has_changed, list(before))))

    def undo_apply(self, group: Group) -> None:
        """Photos that were labelled since stay as they are."""
        with self._lock:
            if self._applied[group.name]:
                self._replace_unlabelled(self._applied[group.name].pop())

    def drafted(self) -> list[ImageRecord]:
        with self._lock:
            return list(self._drafts)

    def finish(self, records: Sequence[ImageRecord]) -> None:
        """Store the full-size results of any drafts among these."""
        with self._lock:
            drafts = [(entry, self._drafts[entry]) for entry in records if entry in self._drafts]

        def attempt(pair: tuple[ImageRecord, Draft]) -> Rendered | None:
            try:
                return pair[1].finish()
            except Exception as error:
                logging.getLogger(__name__).warning("%s keeps its earlier mask: %s", pair[0].file_name, error)
                return None

        for (entry, draft), stored in zip(drafts, Workers().quietly(attempt, drafts) if drafts else [], strict=True):
            with self._lock:
                if self._drafts.get(entry) is draft:
                    self._put(entry, stored or self._folder.stored(entry))

    def export(self, save: Sequence[str], options: dict[str, Any]) -> Summary:
        with self._lock:
            self.finish(self.drafted())
            return export_from(self._folder, save, options)

    def settle(self) -> None:
        """Bring the rest of the folder up to date. Rendering may be slow, so edits go on meanwhile."""
        with self._lock:
            records, self._unsettled = self._unsettled, set()
            due = self._folder.due(records) if records else []
        for entry, kinds in due:
            with self._lock:
                version, marked, renderer = self._version(entry), self._folder.marked(entry), self._folder.renderer
            renderings = self._folder.render((marked, kinds))
            with self._lock:
                is_current = (version, renderer) == (self._version(entry), self._folder.renderer)
                if is_current and (reason := self._folder.write(entry, renderings) or first_failure(renderings)):
                    logging.getLogger(__name__).warning("%s: %s", entry.source, reason)
        if records:
            with self._lock:
                self._folder.publish()

    def _adopt_label_files(self) -> None:
        """They may be newer than the results: dropped there by hand, or saved just before a crash."""
        if not (self.root / LABELS).is_dir():
            return
        labelled = with_labels(self.groups, self.root / LABELS, are_corrections=True)
        for new in (entry for group in labelled for entry in group.records if entry.label):
            entry = self._folder.plan.records[new.name]
            remove_drafts(self._path(entry).parent)
            if new.label and self._folder.has_result(entry):
                old = self._folder.stored(entry)
                wanted = self._labelled(entry, new.label.mask(tuple(old.facts["shape"])))
                if not old.facts["labelled"] or old.blobs["mask"] != wanted.blobs["mask"]:
                    self._put(entry, wanted)

    def _labelled(self, entry: ImageRecord, mask: Mask) -> Rendered:
        return replace(self._folder.renderer, kinds=())(entry, *labelled_result(Label.of(mask), entry, mask.shape, {}))

    def _unpacked(self, png: bytes) -> Mask:
        """The last one is kept, since each click needs it three times and a large one is slow to unpack."""
        if (latest := self._latest)[0] != png:
            latest = self._latest = png, from_png(png) > 0
        return latest[1]

    def _replace_unlabelled(
        self, results: Mapping[ImageRecord, Rendered | Draft]
    ) -> dict[ImageRecord, Rendered | Draft]:
        """Returns what they were."""
        before = {entry: self._current(entry) for entry in results if not self._folder.record(entry).labelled}
        for entry in before:
            self._put(entry, results[entry])
        return before

    def _current(self, entry: ImageRecord) -> Rendered | Draft:
        with self._lock:
            return self._drafts.get(entry) or self._folder.stored(entry)

    def _state(self, entry: ImageRecord, version: str) -> _State:
        self.finish([entry])
        if version != self._version(entry):
            raise ConflictError(
                "This photo was changed in another tab, so your last step was not saved. Here is its latest mask."
            )
        path = self._path(entry)
        return _State(self._folder.stored(entry), path.read_bytes() if path.exists() else None)

    def _enter(self, entry: ImageRecord, state: _State) -> None:
        path = self._path(entry)
        if entry.path and path.exists() and entry.path.exists() and path.samefile(entry.path):
            raise UsageError(f"{path} is the photo itself, so no label can be saved there")
        if state.file is None:
            path.unlink(missing_ok=True)
        else:
            write_atomically(path, state.file)
        self._put(entry, state.stored)

    def _put(self, entry: ImageRecord, stored: Rendered | Draft) -> None:
        if isinstance(stored, Draft):
            self._drafts[entry] = stored
            return
        self._drafts.pop(entry, None)
        renderer = self._folder.renderer
        renderings = renderer.render(stored.marked(entry), [kind for kind in AT_ONCE if kind in renderer.kinds])
        self._versions.pop(entry, None)
        self._folder.put(entry, replace(stored, renderings=renderings), reviewed=True)
        self._unsettled.add(entry)

    def _version(self, entry: ImageRecord) -> str:
        """By content, so that it holds across restarts."""
        if entry not in self._versions:
            stored = self._folder.stored(entry)
            self._versions[entry] = _digest(stored.blobs["mask"] + bytes(stored.facts["labelled"]))
        return self._versions[entry]

    def _path(self, entry: ImageRecord) -> Path:
        return self.root / LABELS / f"{entry.name}.png"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
