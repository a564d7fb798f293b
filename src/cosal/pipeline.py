"""Take groups through a method's three steps, with every core busy and only a sample of each group in memory."""

import math
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from cosal.errors import CosalError, UnreadableImageError
from cosal.maps import reduced, resize
from cosal.methods.protocol import Method, labelled_first
from cosal.pictures import PREVIEW_SIDE, PREVIEW_SOURCE_SIDE
from cosal.reading.images import content_digest
from cosal.reading.labels import label_mask
from cosal.reading.masks import read_map
from cosal.reading.photos import read_photo
from cosal.result import Result, full_size_result, labelled_result
from cosal.values import Entry, Group, Map, Mask, Photo, Pixels, Prediction, Shape, Source
from cosal.workers import FULL_SIZE_PIXELS, Progress, Workers, ahead, ignore_progress, threads_a_task

SMALL_GROUP = 8  # Such groups are fitted side by side, on one core each.

Delivered = TypeVar("Delivered")
Deliver = Callable[[Entry, Result, Mask, Pixels | None], Delivered]
"""It also gets the unpacked mask and maybe a preview. It runs on the workers, so that rendering overlaps the rest."""


@dataclass(frozen=True)
class Failure:
    entry: Entry
    error: Exception
    unread: bool = False
    """Whether it failed before it could have a say in its group's model."""

    @property
    def reason(self) -> str:
        if isinstance(self.error, UnreadableImageError):
            return self.error.reason
        return str(self.error) if isinstance(self.error, CosalError) else f"{type(self.error).__name__}: {self.error}"

    @property
    def is_lasting(self) -> bool:
        """Whether the same file would only fail again."""
        return isinstance(self.error, UnreadableImageError) and self.error.lasting


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Any


@dataclass(frozen=True)
class Task:
    group: Group
    wanted: Sequence[Entry]
    """The photos to mark."""
    fitted: Fitted | None = None
    """A model to use in place of one fitted on the group."""


@dataclass(frozen=True)
class Encoded:
    shape: Shape
    has_alpha: bool
    working_shape: Shape
    preview: Pixels | None
    digest: bytes
    encoding: Any
    """None for a photo of one flat colour, which shows no object."""


Sample = dict[Entry, Encoded | Exception]
Take = Callable[[Entry, Prediction, Encoded], Delivered]


class Pipeline:
    def __init__(
        self,
        method: Method[Any, Any],
        progress: Progress = ignore_progress,
        workers: Workers | None = None,
        remembered: int = 0,
    ) -> None:
        """`remembered` is the number of files whose encodings are kept for later calls."""
        self.method, self.progress, self.workers = method, progress, workers or Workers()
        self._encode: Callable[..., Encoded] = lru_cache(remembered)(self._read_and_encode)

    def fit(self, group: Group) -> tuple[Fitted, list[Failure]]:
        entries = sample_of(group, self.method.settings.sample_size)
        workers = replace(self.workers, progress=self.progress)
        sample = dict(zip(entries, workers.map("reading", self.encode, entries), strict=True))
        with threads_a_task(1):  # As in `run`, so that the sums come out the same.
            fitted = self._fit(sample, workers)
        return fitted, [Failure(entry, each) for entry, each in sample.items() if isinstance(each, Exception)]

    def run(self, tasks: Sequence[Task], deliver: Deliver[Delivered]) -> Generator[Delivered | Failure, None, None]:
        """Yield one outcome for each wanted photo, in order. A group that fails does not stop the others."""
        return self.predict(tasks, partial(at_full_size, deliver))

    def predict(self, tasks: Sequence[Task], take: Take[Delivered]) -> Generator[Delivered | Failure, None, None]:
        """As `run`, but it stops at the method's working size."""
        cores, stopped = self.workers.count, threading.Event()
        size = self.method.settings.sample_size
        samples = [[] if task.fitted else sample_of(task.group, size) for task in tasks]

        def report(stage: str, done: int, total: int) -> None:
            if stopped.is_set():  # After Ctrl-C, nobody should wait for a long fit.
                raise CancelledError
            self.progress(stage, done, total)

        def is_small(sample: Sample) -> bool:
            return len(sample) <= SMALL_GROUP and size is not None

        def gather(encodings: Iterator[Encoded | Exception]) -> Iterator[tuple[Task, Sample]]:
            for task, entries in zip(tasks, samples, strict=True):
                sample: Sample = {}
                for entry, encoded in zip(entries, islice(encodings, len(entries)), strict=True):
                    sample[entry] = encoded
                    self.progress("reading", len(sample), len(entries))
                yield task, sample

        def fit(gathered: tuple[Task, Sample]) -> tuple[Task, Sample, Fitted | Exception]:
            task, sample = gathered
            try:
                return task, sample, task.fitted or self._fit(sample, Workers(report, 1 if is_small(sample) else cores))
            except Exception as error:
                return task, sample, error

        def finish(item: tuple[Entry, Encoded | Exception | None, Fitted | Exception]) -> Delivered | Failure:
            entry, encoded, fitted = item
            try:
                return self._finish(entry, encoded or self.encode(entry), fitted, take)
            except Exception as error:
                return Failure(entry, error)

        # The three steps share one pool, so that one group's encoding fills the cores during another's fit.
        with self.workers.pool() as pool:
            try:
                encodings = ahead(pool, self.encode, (entry for entries in samples for entry in entries), 3 * cores)
                models = ahead(pool, fit, gather(encodings), cores, lambda pair: 1 if is_small(pair[1]) else math.inf)
                items = (
                    (entry, sample.pop(entry, None), fitted) for task, sample, fitted in models for entry in task.wanted
                )
                yield from ahead(pool, finish, items, 3 * cores)
            finally:
                stopped.set()

    def encode(self, entry: Entry) -> Encoded | Exception:
        try:
            return self._encode(entry.source, *entry.proposals.items())
        except Exception as error:
            return error

    def _read_and_encode(self, source: Source, *proposals: tuple[str, Source]) -> Encoded:
        side = self.method.working_side
        pixels, shape, has_alpha = read_photo(source, side)
        working_shape = pixels.shape[0], pixels.shape[1]
        photo = Photo(pixels, {name: _read_proposal(each, working_shape) for name, each in proposals})
        encoding = None if _is_flat(pixels) else self.method.encode(photo)
        preview = reduced(pixels, PREVIEW_SIDE) if side == PREVIEW_SOURCE_SIDE else None
        return Encoded(shape, has_alpha, working_shape, preview, photo.digest, encoding)

    def _fit(self, sample: Sample, workers: Workers) -> Fitted:
        # Going by content makes the result independent of order and names, and counts a duplicate once.
        usable = {
            entry: each for entry, each in sample.items() if isinstance(each, Encoded) and each.encoding is not None
        }
        distinct = {each.digest: each.encoding for each in usable.values()}
        places = {digest: place for place, digest in enumerate(sorted(distinct))}
        drawn = sorted(
            (entry.label, places[each.digest], each.working_shape) for entry, each in usable.items() if entry.label
        )
        labels: dict[int, Mask] = {place: label_mask(label, shape) for label, place, shape in drawn}
        encodings = [distinct[digest] for digest in places]
        return Fitted(self.method.fit(encodings, dict(sorted(labels.items())), workers) if encodings else None)

    def _finish(
        self, entry: Entry, encoded: Encoded | Exception, fitted: Fitted | Exception, take: Take[Delivered]
    ) -> Delivered | Failure:
        if isinstance(encoded, Exception):
            return Failure(entry, encoded, unread=True)
        if isinstance(fitted, Exception):
            return Failure(entry, fitted)
        shared = getattr(fitted.model, "details", {})
        is_blank = entry.label or encoded.encoding is None
        prediction = _NOTHING if is_blank else self.method.predict(fitted.model, encoded.encoding)
        return take(entry, replace(prediction, details={**shared, **prediction.details}), encoded)


def at_full_size(deliver: Deliver[Delivered], entry: Entry, prediction: Prediction, encoded: Encoded) -> Delivered:
    with FULL_SIZE_PIXELS.taking(math.prod(encoded.shape)):
        if entry.label:
            mask = label_mask(entry.label, encoded.shape)
            result = labelled_result(entry, mask, prediction.details)
        else:
            result, mask = full_size_result(prediction, entry, encoded.shape, encoded.has_alpha)
        return deliver(entry, result, mask, encoded.preview)


def sample_of(group: Group, size: int | None) -> Sequence[Entry]:
    """The photos to fit on: labelled ones first, and then by content, so that names and order have no say."""
    entries = group.entries
    if size is None or len(entries) <= size:
        return entries
    unknown = [entry for entry in entries if entry.digest is None]
    digests = dict(zip(unknown, Workers().quietly(lambda entry: content_digest(entry.source), unknown), strict=True))
    distinct = {(not entry.label, entry.digest or digests.get(entry, "")): entry for entry in entries}
    ranked = [distinct[key] for key in sorted(distinct)]
    return [
        ranked[i]
        for i in labelled_first([each.label.shows_object if each.label else None for each in ranked], size)[:size]
    ]


_NOTHING = Prediction(np.zeros((1, 1), np.float32), confidence=0.0)


def _is_flat(pixels: Pixels) -> bool:
    return bool((pixels[0] == pixels[0, 0]).all() and (pixels == pixels[0]).all())


def _read_proposal(source: Source, shape: Shape) -> Map:
    try:
        return resize(read_map(source) / np.float32(255), shape)
    except UnreadableImageError as error:
        raise UnreadableImageError(source, f"its proposal cannot be read ({error})", error.lasting) from error
