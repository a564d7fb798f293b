"""Take groups through a method's three steps, with every core busy and only a sample of each group in memory."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice
from typing import Any

import numpy as np

from cosal.core.errors import CosalError, UnreadableImageError
from cosal.core.maps import reduced, resize
from cosal.core.method import Hints, Method, Photo, Prediction
from cosal.core.pictures import PREVIEW_SIDE, PREVIEW_SOURCE_SIDE
from cosal.core.records import Group, ImageRecord, Label
from cosal.core.result import Result
from cosal.core.types import Map, Mask, Pixels, Shape, Source
from cosal.core.workers import FULL_SIZE_PIXELS, Progress, Workers, ahead, ignore_progress
from cosal.formats.changes import check_unchanged
from cosal.formats.masks import read_map
from cosal.formats.photos import is_flat, read_photo
from cosal.runs.results import full_size_result, labelled_result
from cosal.runs.sample import Encoded, Sample, sample_of

SMALL_GROUP = 8  # Such groups are fitted side by side, on one core each.

type Deliver[Delivered] = Callable[[ImageRecord, Result, Mask, Pixels | None], Delivered]
"""It also gets the unpacked mask and maybe a preview. It runs on the workers, so that rendering overlaps the rest."""


@dataclass(frozen=True)
class Failure:
    record: ImageRecord
    error: Exception
    unread: bool = False
    """It is true if the photo failed before it could have a say in its group's model."""

    @property
    def reason(self) -> str:
        if isinstance(self.error, UnreadableImageError):
            return self.error.reason
        return str(self.error) if isinstance(self.error, CosalError) else f"{type(self.error).__name__}: {self.error}"

    @property
    def is_lasting(self) -> bool:
        """Return whether the same file would only fail again."""
        return isinstance(self.error, UnreadableImageError) and self.error.lasting


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Any
    digest: str | None = None
    """A run tells one given model from another by it."""


@dataclass(frozen=True)
class Task:
    group: Group
    wanted: Sequence[ImageRecord]
    """These are the photos to mark."""
    fitted: Fitted | None = None
    """If given, this model serves in place of one fitted on the group."""
    known: Fitted | None = None
    """This model's classes join those that are learned."""
    discover: bool = False


Fit = tuple[Task, Sample, Fitted | Exception]
type Take[Delivered] = Callable[[ImageRecord, Prediction, Encoded], Delivered]


class Pipeline:
    def __init__(
        self,
        method: Method[Any, Any],
        outline: Callable[[ImageRecord, Label], Label],
        progress: Progress = ignore_progress,
        workers: Workers | None = None,
        remembered: int = 0,
    ) -> None:
        """Prepare a pipeline that keeps the encodings of `remembered` files for later calls.

        `outline` turns a label's bare boxes into masks.
        """
        self._outline = outline
        self.method, self.progress, self.workers = method, progress, workers or Workers()
        self._encode: Any = lru_cache(remembered)(self._read_and_encode)

    def fit(self, task: Task) -> tuple[Fitted, list[Failure]]:
        """Return a task's model, and the photos of its sample that could not be read."""
        with self._fitting([task]) as (_, models):
            _, sample, fitted = next(models)
        if isinstance(fitted, Exception):
            raise fitted
        return fitted, [Failure(record, each) for record, each in sample.photos.items() if isinstance(each, Exception)]

    def run[Delivered](self, tasks: Sequence[Task], deliver: Deliver[Delivered]) -> Generator[Delivered | Failure]:
        """Yield one outcome for each wanted photo, in order. A group that fails does not stop the others."""
        return self.predict(tasks, partial(at_full_size, deliver))

    def predict[Delivered](self, tasks: Sequence[Task], take: Take[Delivered]) -> Generator[Delivered | Failure]:
        """Do as `run` does, but stop at the method's working size."""

        def finish(item: tuple[ImageRecord, Encoded | Exception | None, Fitted | Exception]) -> Delivered | Failure:
            record, encoded, fitted = item
            try:
                return self._finish(record, encoded or self.encode(record), fitted, take)
            except Exception as error:
                return Failure(record, error)

        with self._fitting(tasks) as (pool, models):
            items = ((each, sample.take(each), fitted) for task, sample, fitted in models for each in task.wanted)
            yield from ahead(pool, finish, items, 3 * self.workers.count)

    def encode(self, record: ImageRecord) -> Encoded | Exception:
        encoded: Any
        try:
            encoded = self._encode(record.source, *record.proposals.items())
            encoded = replace(encoded, label=record.label and self._outline(record, record.label))
        except Exception as error:
            encoded = error
        try:
            check_unchanged(record)
        except UnreadableImageError as error:
            self._encode.cache_clear()  # It may now hold the changed photo.
            return error
        return encoded

    @contextmanager
    def _fitting(self, tasks: Sequence[Task]) -> Iterator[tuple[Executor, Iterator[Fit]]]:
        """Give a pool of threads, and each task's model as it is fitted there."""
        cores, stopped = self.workers.count, threading.Event()
        size = self.method.settings.sample_size
        samples = [[] if task.fitted else sample_of(task.group, size) for task in tasks]

        def report(stage: str, done: int, total: int) -> None:
            if stopped.is_set():  # After Ctrl-C, nobody should wait for a long fit.
                raise CancelledError
            self.progress(stage, done, total)

        def is_small(sample: Sample) -> bool:
            return len(sample.photos) <= SMALL_GROUP and size is not None

        def gather(encodings: Iterator[Encoded | Exception]) -> Iterator[tuple[Task, Sample]]:
            for task, records in zip(tasks, samples, strict=True):
                sample = Sample(task.group.is_search)
                for record, encoded in zip(records, islice(encodings, len(records)), strict=True):
                    sample.add(record, encoded)
                    self.progress("reading", len(sample.photos), len(records))
                yield task, sample

        def fit(gathered: tuple[Task, Sample]) -> Fit:
            task, sample = gathered
            workers = Workers(report, 1 if is_small(sample) else cores)
            try:
                return task, sample, task.fitted or self._fit(task, sample, workers)
            except Exception as error:
                return task, sample, error

        # The three steps share one pool, so that one group's encoding fills the cores during another's fit.
        with self.workers.pool() as pool:
            try:
                encodings = ahead(pool, self.encode, (record for records in samples for record in records), 3 * cores)
                fits = ahead(pool, fit, gather(encodings), cores, lambda pair: 1 if is_small(pair[1]) else math.inf)
                yield pool, fits
            finally:
                stopped.set()

    def _read_and_encode(self, source: Source, *proposals: tuple[str, Source]) -> Encoded:
        side = self.method.working_side
        pixels, shape, has_alpha = read_photo(source, side, self.method.settings.least_short_side)
        working_shape = pixels.shape[0], pixels.shape[1]
        photo = Photo(pixels, {name: _read_proposal(each, working_shape) for name, each in proposals})
        encoding = None if is_flat(pixels) else self.method.encode(photo)
        preview = reduced(pixels, PREVIEW_SIDE) if max(working_shape) <= side == PREVIEW_SOURCE_SIDE else None
        return Encoded(shape, has_alpha, working_shape, preview, photo.digest, encoding)

    def _fit(self, task: Task, sample: Sample, workers: Workers) -> Fitted:
        # Going by content makes the result independent of order and names, and counts a duplicate once.
        photos = sample.photos.items()
        usable = {record: each for record, each in photos if isinstance(each, Encoded) and each.encoding is not None}
        distinct = dict(sorted({each.digest: each for each in usable.values()}.items()))
        places = {digest: place for place, digest in enumerate(distinct)}
        labels, filed_under, by_class = {}, defaultdict[int, set[str]](set), task.group.is_search
        for record, each in sorted(usable.items(), key=lambda pair: pair[1].label.png if pair[1].label else b""):
            if each.label:
                is_plain = by_class and not record.is_mixed
                labels[places[each.digest]] = each.label.named(record.category) if is_plain else each.label
            filed_under[places[each.digest]].update(record.filed_under)
        filed = {place: names for place, names in sorted(filed_under.items()) if names}
        hints = Hints(dict(sorted(labels.items())), by_class, filed, task.discover)
        model = self.method.fit(sample.encodings(list(distinct.values())), hints, workers) if distinct else None
        return Fitted(task.known.model.joined(*filter(None, [model])) if task.known else model)

    def _finish[Delivered](
        self, record: ImageRecord, encoded: Encoded | Exception, fitted: Fitted | Exception, take: Take[Delivered]
    ) -> Delivered | Failure:
        if isinstance(encoded, Exception):
            return Failure(record, encoded, unread=True)
        if isinstance(fitted, Exception):
            return Failure(record, fitted)
        shared = getattr(fitted.model, "details", {})
        is_blank = record.label or encoded.encoding is None
        model = fitted.model.expecting(record.filed_under) if record.filed_under and fitted.model else fitted.model
        prediction = _NOTHING if is_blank else self.method.predict(model, encoded.encoding)
        return take(record, replace(prediction, details={**shared, **prediction.details}), encoded)


def at_full_size[Delivered](
    deliver: Deliver[Delivered], record: ImageRecord, prediction: Prediction, encoded: Encoded
) -> Delivered:
    with FULL_SIZE_PIXELS.taking(math.prod(encoded.shape)):
        if record.label:
            result, mask = labelled_result(encoded.label or record.label, record, encoded.shape, prediction.details)
        else:
            result, mask = full_size_result(prediction, record, encoded.shape, encoded.has_alpha)
        check_unchanged(record)
        return deliver(record, result, mask, encoded.preview)


_NOTHING = Prediction(np.zeros((1, 1), np.float32), confidence=0.0)


def _read_proposal(source: Source, shape: Shape) -> Map:
    try:
        return resize(read_map(source) / np.float32(255), shape)
    except UnreadableImageError as error:
        raise UnreadableImageError(source, f"its proposal cannot be read ({error})", error.lasting) from error
