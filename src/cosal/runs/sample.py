"""Choose the photos that a model is fitted on, and keep their encodings until they are marked."""

import pickle
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from tempfile import TemporaryFile
from typing import Any
from weakref import finalize

from cosal.core.method import labelled_first
from cosal.core.records import Group, ImageRecord, Label
from cosal.core.types import Pixels, Shape
from cosal.core.workers import Workers
from cosal.formats.images import content_digest

OF_A_CLASS, UNSORTED = 32, 768  # A search takes so many photos of each class, and so many whose class is unknown.
IN_MEMORY = 256  # The encodings of a search's further photos wait on disk.


@dataclass(frozen=True)
class Encoded:
    shape: Shape
    has_alpha: bool
    working_shape: Shape
    preview: Pixels | None
    digest: bytes
    encoding: Any
    """It is None for a photo of one flat colour, which shows no object."""
    label: Label | None = None
    """This is the photo's label, with any bare boxes outlined."""


def sample_of(group: Group, size: int | None) -> Sequence[ImageRecord]:
    """Return the photos to fit on: labelled ones first, and then by content, so that names and order have no say."""
    if size is None or (len(group.records) <= size and not group.is_search):
        return group.records
    records = [each for each in group.records if not each.is_copy]
    distinct = {(not each.label, digest): each for digest, each in zip(digests_of(records), records, strict=True)}
    ranked = [distinct[key] for key in sorted(distinct)]
    if group.is_search:
        return _of_each_class(ranked)
    shows_object = [each.label.shows_object if each.label else None for each in ranked]
    return [ranked[index] for index in labelled_first(shows_object, size)[:size]]


def digests_of(records: Sequence[ImageRecord]) -> list[str]:
    unknown = [record for record in records if record.digest is None]
    found = dict(zip(unknown, Workers().quietly(lambda each: content_digest(each.source), unknown), strict=True))
    return [record.digest or found.get(record, "") for record in records]


def _of_each_class(ranked: Sequence[ImageRecord]) -> list[ImageRecord]:
    chosen, counts = [], Counter[str | None]()
    for record in ranked:
        classes: set[str | None] = {*record.filed_under, *((record.label.categories or [""]) if record.label else [])}
        # A name may cover several kinds, so its photos still count as unsorted.
        classes |= {None} if not classes or (record.is_mixed and not record.label) else set()
        if any(counts[each] < (UNSORTED if each is None else OF_A_CLASS) for each in classes):
            chosen.append(record)
            counts.update(classes)
    return chosen


class Sample:
    """It gives each photo's encoding once more for marking, so that no photo is encoded twice."""

    def __init__(self, is_search: bool) -> None:
        self.photos: dict[ImageRecord, Encoded | Exception] = {}
        self._is_search, self._originals = is_search, dict[str | None, ImageRecord]()
        self._file: Any = None
        self._reading = threading.Lock()

    def add(self, record: ImageRecord, encoded: Encoded | Exception) -> None:
        if self._is_search and isinstance(encoded, Encoded):
            self._originals[record.digest] = record
            if len(self.photos) >= IN_MEMORY and encoded.encoding is not None:
                encoded = self._spooled(encoded)
        self.photos[record] = encoded

    def take(self, record: ImageRecord) -> Encoded | Exception | None:
        """Return a photo's encoding, or its original's, if it is in the sample."""
        if not self._is_search:
            return self.photos.pop(record, None)
        found = self.photos.get(self._originals.get(record.digest, record) if record.is_copy else record)
        return self._whole(found) if isinstance(found, Encoded) else found

    def encodings(self, photos: Sequence[Encoded]) -> Sequence[Any]:
        """Return their encodings. One that lies on disk is read at each use."""
        whole = self._whole

        class Encodings(Sequence[Any]):
            def __len__(self) -> int:
                return len(photos)

            def __getitem__(self, index: Any) -> Any:
                return whole(photos[index]).encoding

        return Encodings() if self._file else [each.encoding for each in photos]

    def _spooled(self, encoded: Encoded) -> Encoded:
        if self._file is None:
            self._file = TemporaryFile()  # noqa: SIM115 (it lasts as long as the sample)
            finalize(self, self._file.close)
        start = _Offset(self._file.tell())
        pickle.dump(encoded, self._file, pickle.HIGHEST_PROTOCOL)
        return replace(encoded, preview=None, encoding=start)

    def _whole(self, encoded: Encoded) -> Encoded:
        if not isinstance(encoded.encoding, _Offset):
            return encoded
        with self._reading:
            self._file.seek(encoded.encoding)
            return pickle.load(self._file)


class _Offset(int):
    """It stands for an encoding that lies at this place in the file."""
