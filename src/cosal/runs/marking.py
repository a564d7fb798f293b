"""Mark the photos of a run that are due."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cosal.core.records import ImageRecord
from cosal.core.result import Result
from cosal.core.types import Mask, Pixels
from cosal.core.workers import Progress
from cosal.formats.exports import FORMATS, render
from cosal.formats.format import Context, Rendering
from cosal.formats.manifest import Skipped
from cosal.runs.exporter import Exporter
from cosal.runs.folder import RunFolder
from cosal.runs.inputs import packed_label
from cosal.runs.pipeline import Failure
from cosal.runs.plan import grouped
from cosal.runs.records import Fault, Packed, StoredRecord, unpacked
from cosal.runs.search import Search

ALL_PHOTOS = "photos"
"""A run reports its overall progress under this stage."""

OnSkip = Callable[[Skipped], None]


class Rendered(NamedTuple):
    packed: Packed
    renderings: dict[str, Rendering]


@dataclass(frozen=True)
class Renderer:
    """It makes all that the folder needs of a result and writes nothing, so it can run on any thread or machine."""

    kinds: tuple[str, ...]
    context: Context

    def __call__(self, record: ImageRecord, result: Result, mask: Mask, preview: Pixels | None) -> Rendered:
        packed = Packed.of(result)
        # It is rendered as it is stored, so that a later export gives the same files.
        marked = unpacked(record, packed.result, result.labelled, packed.blobs.__getitem__)
        return Rendered(packed, render(replace(marked, preview=preview, unpacked=mask), self.kinds, self.context))


class Marking:
    """It takes the photos that are due through an engine, and stores each outcome as it comes."""

    def __init__(
        self, folder: RunFolder, exporter: Exporter, records: Sequence[StoredRecord], label_digests: Mapping[str, str]
    ) -> None:
        """Take the records with their labels attached, and by name the digests of the folder's own labels."""
        self._folder, self._exporter, self._label_digests = folder, exporter, label_digests
        self._records = {record.name: record for record in records if not record.is_unreachable}

    def run(self, engine: Any, search: Search, labels_teach: bool, progress: Progress, on_skip: OnSkip) -> int:
        """Return the number of photos that it took on."""
        folder, exporter = self._folder, self._exporter
        # Where a label has no say in the prediction, its photo gets one too, for a review to return to.
        records = [
            each if labels_teach or not each.label or each.label.has_boxes else replace(each, label=None)
            for each in self._records.values()
        ]
        tasks = search.tasks(grouped(records), lambda record: folder.is_due(folder.records[record.name]))
        for name in self._records:  # The same label may now come from another file.
            label, digest = folder.records[name].labelled, self._label_digests.get(name)
            if label and label.label_digest != digest:
                folder.update(name, labelled=replace(label, label_digest=digest))
        wanted = [record for task in tasks for record in task.wanted]
        if not wanted:
            return 0
        kinds = tuple(kind for kind in folder.plan.exports.kinds if not FORMATS[kind].needs_all_photos)
        exporter.publish()  # If this run is killed, no summary still describes an earlier one.
        progress(ALL_PHOTOS, 0, len(wanted))
        try:
            with closing(engine.run(tasks, Renderer(kinds, exporter.context))) as outcomes:
                for done, (record, outcome) in enumerate(zip(wanted, outcomes, strict=True), 1):
                    if isinstance(outcome, Failure):
                        self._fail(record.name, outcome)
                    else:
                        self._put(record.name, outcome.packed, outcome.renderings, is_label=record.label is not None)
                    if skipped := exporter.skipped(folder.records[record.name]):
                        on_skip(skipped)
                    progress(ALL_PHOTOS, done, len(wanted))
        except BaseException:
            with suppress(Exception):  # The disk may be full.
                exporter.publish()
            raise
        return len(wanted)

    def _put(self, name: str, packed: Packed, renderings: Mapping[str, Rendering], is_label: bool) -> None:
        """Store a result before its files are written, so that whatever a crash leaves unwritten is due."""
        ledger, record, labelled = self._folder.ledger, self._records[name], None
        with ledger.transaction():
            if record.label:
                label = packed if is_label else packed_label(record.label, record, packed.result.shape)
                digest, is_reclassed = self._label_digests.get(name), record.label.is_reclassed
                labelled = replace(ledger.store(label), label_digest=digest, is_reclassed=is_reclassed)
            self._finish(name, fault=None, predicted=None if is_label else ledger.store(packed), labelled=labelled)
        if reason := self._exporter.write(name, renderings if is_label or not labelled else {}):
            self._drop(name, Fault(reason, is_lasting=False))

    def _fail(self, name: str, failure: Failure) -> None:
        record = self._folder.records[name]
        # A file that could not even be hashed changes its group's fingerprint once it can.
        fault = Fault(failure.reason, is_lasting=failure.is_lasting or not record.digest)
        voids_group = failure.unread and not fault.is_lasting
        if record.result and not fault.is_lasting:
            fault = replace(fault, reason=f"{fault.reason}; its earlier outputs are kept")
            self._finish(name, fault=fault, voids_group=voids_group)
        else:
            self._drop(name, fault, voids_group)

    def _drop(self, name: str, fault: Fault, voids_group: bool = False) -> None:
        with self._folder.ledger.transaction():
            self._exporter.remove_files(name)
            self._finish(name, fault=fault, voids_group=voids_group, predicted=None, labelled=None)

    def _finish(self, name: str, **changes: Any) -> None:
        self._folder.update(name, fingerprint=self._folder.plan.fingerprints[self._records[name].group], **changes)
