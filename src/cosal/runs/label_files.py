"""The labels in a run's own folder belong to their photos' content. A review writes some, and never touches another."""

import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path

from cosal.core.errors import UnreadableImageError, UsageError
from cosal.core.files import write_atomically
from cosal.core.maps import from_png
from cosal.core.method import Photo
from cosal.core.records import ImageRecord, Label
from cosal.core.workers import Workers
from cosal.formats.changes import check_unchanged
from cosal.formats.images import content_digest
from cosal.formats.labels import LabelMatch, LabelReader, label_files
from cosal.formats.layout import CORRECTIONS, LABELS
from cosal.formats.photos import read_photo
from cosal.runs.ledger import Binding, Ledger
from cosal.runs.plan import grouped
from cosal.runs.records import StoredRecord, StoredResult

Records = Mapping[str, StoredRecord]

DIGEST_SIDE = 640


@dataclass(frozen=True)
class BoundLabel:
    binding: Binding
    match: LabelMatch
    is_new: bool
    """It is true if its file has appeared or changed since the folder was last used."""


class LabelSurvey:
    """It finds the photo that each label in the folder belongs to now, and changes nothing until `store`."""

    def __init__(
        self, ledger: Ledger, records: Records, earlier: Records, chosen: Collection[str], are_given: bool = False
    ) -> None:
        """Compare the photos now with the `earlier` ones. If the labels `are_given` too, the user's own go by name."""
        self._ledger, self._records, self._earlier = ledger, records, earlier
        self._chosen, self._are_given = chosen, are_given
        self._bindings: dict[str, Binding] = {}
        rivals: dict[str, dict[str, BoundLabel]] = defaultdict(dict)
        for folder in (ledger.root / LABELS, ledger.root / CORRECTIONS):
            for file in label_files(folder) if folder.is_dir() else ():
                for key, label in self._labels_in(file, folder):
                    rivals[label.binding.name][key] = label
        self.labels: dict[str, BoundLabel] = {name: self._winner(each) for name, each in rivals.items()}
        """They go by each photo's name."""

    def read(self, names: Collection[str]) -> dict[str, Label]:
        """Return the labels of these photos. A review's are known to be plain masks."""
        theirs: dict[ImageRecord, LabelMatch] = {
            self._records[name]: self.labels[name].match for name in names if not self.labels[name].binding.is_ours
        }
        read = {record.name: label for record, label in self._reader.read(theirs).items()} if theirs else {}
        ours = [name for name in names if name not in read]
        files = [self._ledger.root / self.labels[name].binding.file for name in ours]
        return read | dict(zip(ours, Workers().quietly(_read_own, files), strict=True))

    def store(self) -> None:
        table = self._ledger.bindings
        with self._ledger.transaction():
            for key, old in list(table.rows.items()):
                # A correction that was moved away and comes back is still bound to its photo.
                if key not in self._bindings and not old.is_ours:
                    table.set(key, None)
            for key, binding in self._bindings.items():
                if table.rows.get(key) != binding:
                    table.set(key, binding)

    def _labels_in(self, file: Path, folder: Path) -> Iterator[tuple[str, BoundLabel]]:
        path, digest = file.relative_to(self._ledger.root).as_posix(), content_digest(file)
        known = self._ledger.bindings.rows.get(path)
        is_ours = known and known.is_ours and known.file_digest == digest
        for match in [LabelMatch(None, str(file), "", file)] if is_ours else self._reader.match(file, folder):
            key = f"{path}\0{match.key}" if match.key else path
            known = self._ledger.bindings.rows.get(key)
            is_new = not (known and known.file_digest == digest)
            if is_new or (self._are_given and match.record and known and not known.is_off):
                owner = self._owner_of_new(match, file, folder, known)
                known = Binding(path, digest, owner.name, owner.group, owner.digest or "") if owner else None
            if known is None:
                _warn(match, "matches no photo, and is not used")
                continue
            record = self._photo_of(known)
            if record is None:
                self._bindings[key] = known
                _warn(match, f"is set aside: its photo has {'changed' if known.name in self._records else 'gone'}")
                continue
            binding = replace(known, name=record.name, group=record.group, photo_digest=record.digest or "")
            self._bindings[key] = binding = replace(binding, pixels_digest=known.pixels_digest or pixels_digest(record))
            if binding.is_off:
                _warn(match, "is not used, since you unlocked or replaced it")
            else:
                yield key, BoundLabel(binding, match, is_new)

    def _owner_of_new(self, match: LabelMatch, file: Path, folder: Path, known: Binding | None) -> StoredRecord | None:
        """Return the photo that a new or retouched label was made for, as that photo was then."""
        if match.record is None:
            former = [each.record for each in self._earlier_reader.match(file, folder) if each.key == match.key]
            name = known.name if known else next((record.name for record in former if record), "")
            return self._earlier.get(name)
        record, old = self._records[match.record.name], self._earlier.get(match.record.name)
        has_changed_since = old and old.digest and record.stamp and file.stat().st_mtime_ns <= max(record.stamp[2:])
        return old if has_changed_since and not self._are_given else record

    def _photo_of(self, binding: Binding) -> StoredRecord | None:
        """Return the photo that has a label's content: under its name, or under a new one."""
        namesake, old = self._records.get(binding.name), self._earlier.get(binding.name)
        if namesake and (
            namesake.digest == binding.photo_digest
            or (binding.pixels_digest and pixels_digest(namesake) == binding.pixels_digest)
        ):
            return namesake

        def kinship(record: StoredRecord) -> tuple[bool, ...]:
            return (
                bool(old and old.source == record.source),
                record.group == binding.group,
                Path(record.group).name == Path(binding.group).name,
                # In a group that was there before, a mask of one class would teach the wrong object to another.
                record.group not in self._earlier_groups,
            )

        ranked = sorted(self._newcomers[binding.photo_digest], key=kinship, reverse=True)
        return ranked[0] if ranked and any(kinship(ranked[0])) else None

    def _winner(self, rivals: Mapping[str, BoundLabel]) -> BoundLabel:
        """Choose among one photo's labels: a file that the user has just added, then a correction, then a PNG."""

        def rank(label: BoundLabel) -> tuple[bool, ...]:
            outdates = label.is_new and any(each.binding.is_ours for each in rivals.values())
            return outdates, label.binding.is_ours, label.binding.file.startswith(CORRECTIONS), _is_png(label)

        first, *others = sorted(rivals.values(), key=rank, reverse=True)
        if others and rank(first) == rank(others[0]) and not first.binding.is_ours:
            files = " and ".join(str(self._ledger.root / each.binding.file) for each in (first, others[0]))
            raise UsageError(f"{self._records[first.binding.name].given} has two labels, {files}: remove one")
        for key, label in rivals.items():
            if label is not first and label.binding.is_ours:
                self._bindings[key] = replace(label.binding, is_off=True)
        return first

    @cached_property
    def _reader(self) -> LabelReader:
        return LabelReader(grouped(list(self._records.values())), self._chosen, self._are_given)

    @cached_property
    def _earlier_reader(self) -> LabelReader:
        return LabelReader(grouped(list(self._earlier.values())), self._chosen)

    @cached_property
    def _earlier_groups(self) -> set[str]:
        return {record.group for record in self._earlier.values()}

    @cached_property
    def _newcomers(self) -> dict[str, list[StoredRecord]]:
        """Return by content the photos whose names are new to it. A copy that was always there is another photo."""
        found = defaultdict(list)
        for name, record in self._records.items():
            if record.digest and (name not in self._earlier or self._earlier[name].digest != record.digest):
                found[record.digest].append(record)
        return found


def save_label(ledger: Ledger, record: StoredRecord, label: StoredResult | None) -> None:
    """Make a photo's label files say `label`, within a transaction. The user's own are only overruled."""
    root, table = ledger.root, ledger.bindings

    def bind(path: str, is_ours: bool) -> None:
        place = record.name, record.group, record.digest or "", pixels
        table.set(path, Binding(path, content_digest(root / path), *place, is_ours))

    def current() -> dict[str, Binding]:
        rows = table.rows.items()
        return {key: each for key, each in rows if (each.name, each.photo_digest) == (record.name, record.digest)}

    usual = f"{LABELS}/{record.name}.png"
    pixels = next((each.pixels_digest for each in current().values()), "") or pixels_digest(record)
    # While the review was open, the user may have added, retouched or deleted a file.
    for path in {usual, *(each.file for each in current().values() if each.is_ours)}:
        if not os.path.lexists(root / path):
            table.set(path, None)
        elif path not in table.rows or table.rows[path].file_digest != content_digest(root / path):
            bind(path, is_ours=False)
    ours = [key for key, each in current().items() if each.is_ours and not each.is_off]
    theirs = {key: each for key, each in current().items() if not each.is_ours}
    file = label and label.label_file
    needs_file = file and all(each.file_digest != file for each in theirs.values())
    for key, each in theirs.items():
        table.set(key, replace(each, is_off=each.is_off if needs_file else each.file_digest != file))
    if label and needs_file:
        spare = (f"{CORRECTIONS}/{record.name}{f'.{number}' * (number > 1)}.png" for number in count(1))
        free = (path for path in chain([usual] * (not theirs), spare) if not os.path.lexists(root / path))
        path = ours.pop() if ours else next(free)
        write_atomically(root / path, ledger.blob(label.mask))
        bind(path, is_ours=True)
    for path in ours:
        (root / path).unlink()
        table.set(path, None)


def pixels_digest(record: StoredRecord) -> str:
    """Hash what a photo shows, whatever its tags. The hash is empty if the photo is not as its record says."""
    try:
        pixels = read_photo(record.source, DIGEST_SIDE).pixels
        check_unchanged(record)
    except UnreadableImageError:
        return ""
    return Photo(pixels).digest.hex()


def _read_own(file: Path) -> Label:
    png = file.read_bytes()
    return Label(png, bool(from_png(png).any()))


def _is_png(label: BoundLabel) -> bool:
    return label.binding.file.lower().endswith(".png")


def _warn(match: LabelMatch, text: str) -> None:
    logging.getLogger(__name__).warning("label %s %s", match.origin, text)
