"""The labels in a run's own folder belong to their photos' content."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from cosal.core.errors import UsageError
from cosal.core.maps import from_png
from cosal.core.records import ImageRecord, Label
from cosal.formats.drawings import Drawing
from cosal.formats.images import content_digest
from cosal.formats.labels import LabelReader, label_files
from cosal.formats.layout import CORRECTIONS, LABELS
from cosal.formats.matching import LabelMatch
from cosal.runs.label_writing import follow_renames, is_our_companion, pixels_digest
from cosal.runs.ledger import Binding, Ledger
from cosal.runs.plan import grouped
from cosal.runs.records import StoredRecord

Records = Mapping[str, StoredRecord]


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
        self._earlier_names = lru_cache(1)(self._match_earlier)
        rivals: dict[str, dict[str, BoundLabel]] = defaultdict(dict)
        for folder in (ledger.root / LABELS, ledger.root / CORRECTIONS):
            for file in label_files(folder) if folder.is_dir() else ():
                for key, label in self._labels_in(file, folder):
                    rivals[label.binding.name][key] = label
        self.labels: dict[str, BoundLabel] = {name: self._winner(each) for name, each in rivals.items()}
        """They go by each photo's name."""

    def read(self, names: Collection[str]) -> dict[str, Label]:
        """Return the labels of these photos. A review's have their objects in their bindings."""
        theirs: dict[ImageRecord, LabelMatch] = {
            self._records[name]: self.labels[name].match for name in names if not self.labels[name].binding.is_ours
        }
        read = {record.name: label for record, label in self._reader.read(theirs).items()} if theirs else {}
        return read | {name: self._read_own(self.labels[name].binding) for name in names if name not in read}

    def _read_own(self, binding: Binding) -> Label:
        png = (self._ledger.root / binding.file).read_bytes()
        mask = from_png(png)
        instances = (each.unpacked(mask.shape, self._ledger.blob) for each in binding.instances)
        return Label(png, bool(mask.any()), tuple(instances), binding.is_reclassed)

    def store(self) -> None:
        """Keep the bindings. Those of missing files stay too, since a file may come back."""
        table = self._ledger.bindings
        with self._ledger.transaction():
            for key, binding in self._bindings.items():
                if table.rows.get(key) != binding:
                    table.set(key, binding)
        follow_renames(self._ledger)

    def _labels_in(self, file: Path, folder: Path) -> Iterator[tuple[str, BoundLabel]]:
        if is_our_companion(self._ledger, file):
            return
        path, file_digest = file.relative_to(self._ledger.root).as_posix(), content_digest(file)
        known = self._ledger.bindings.rows.get(path)
        is_ours = known and known.is_ours and known.digest == file_digest
        for match in [LabelMatch(None, str(file), "", file)] if is_ours else self._reader.match(file, folder):
            key = f"{path}\0{match.key}" if match.key else path
            digest = (isinstance(match.content, Drawing) and match.content.digest) or file_digest
            known, is_new = self._binding_of(match, key, Binding(path, digest, "", "", ""), folder)
            if known is None:
                _warn(match, "matches no photo, and is not used")
            elif (record := self._photo_of(known)) is None:
                self._bindings[key] = known
                cause = "changed" if known.name in self._records else "gone"
                _warn(match, f"is set aside: its photo has {cause}. If it still fits, give a copy of it with --labels")
            else:
                binding = replace(known, name=record.name, group=record.group, photo_digest=record.digest or "")
                binding = replace(binding, pixels_digest=known.pixels_digest or pixels_digest(record))
                self._bindings[key] = binding
                if binding.is_off:
                    _warn(match, "is not used, since you unlocked or replaced it")
                else:
                    yield key, BoundLabel(binding, match, is_new)

    def _binding_of(self, match: LabelMatch, key: str, unbound: Binding, folder: Path) -> tuple[Binding | None, bool]:
        """Return what a label was bound to, or else a new binding, and whether it is new."""
        known, digest = self._ledger.bindings.rows.get(key), unbound.digest
        if not (known and known.digest == digest) and match.record:
            # Its file may have been renamed, perhaps along with its photo.
            twin = self._by_content.get((digest, match.record.digest))
            known = replace(twin, file=unbound.file, name=match.record.name) if twin else known
        is_new = not (known and known.digest == digest)
        if known and not is_new and not (self._are_given and match.record and not known.is_off and not known.is_ours):
            return known, False
        owner = self._owner_of_new(match, self._ledger.root / unbound.file, folder, known)
        if owner is None:
            return None, is_new
        return replace(unbound, name=owner.name, group=owner.group, photo_digest=owner.digest or ""), is_new

    def _owner_of_new(self, match: LabelMatch, file: Path, folder: Path, known: Binding | None) -> StoredRecord | None:
        """Return the photo that a new or retouched label was made for, as that photo was then."""
        if match.record is None:
            return self._earlier.get(known.name if known else self._earlier_names(file, folder).get(match.key, ""))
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
                _warn(label.match, f"is no longer used, since {first.match.origin} is newer")
        return first

    def _match_earlier(self, file: Path, folder: Path) -> dict[str, str]:
        return {each.key: each.record.name for each in self._earlier_reader.match(file, folder) if each.record}

    @cached_property
    def _by_content(self) -> dict[tuple[str, str | None], Binding]:
        """Return the bindings of the labels that may have been renamed, by their own content and their photos'."""
        return {
            (each.digest, each.photo_digest): each
            for key, each in self._ledger.bindings.rows.items()
            if key != each.file or content_digest(self._ledger.root / each.file) != each.digest
        }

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


def _is_png(label: BoundLabel) -> bool:
    return label.binding.file.lower().endswith(".png")


def _warn(match: LabelMatch, text: str) -> None:
    logging.getLogger(__name__).warning("label %s %s", match.origin, text)
