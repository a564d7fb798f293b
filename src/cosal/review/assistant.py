"""The networks behind the page, and the thread that gets photos ready before they are needed."""

import logging
import math
import os
import sys
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cosal.api import DEFAULT_METHOD, Detector
from cosal.core.errors import UnreadableImageError, UsageError
from cosal.core.method import Prediction
from cosal.core.records import Group, ImageRecord
from cosal.core.types import Array, Pixels
from cosal.core.workers import usable_cores
from cosal.formats.exports import Rendered, Renderer
from cosal.formats.format import Context, Options
from cosal.formats.images import check_unchanged
from cosal.formats.photos import read_photo
from cosal.review.corrections import Corrections
from cosal.review.drafts import Draft
from cosal.runs.pipeline import Encoded, Failure, Pipeline, Task, at_full_size

if TYPE_CHECKING:
    from cosal.networks.sam import Sam

EDITING_SIDE = 2048
FINISHED_AT_ONCE = 1_000_000  # In pixels. Applying leaves larger photos as drafts.
EMBEDDINGS, ENCODINGS = 8, 200  # How many of each are remembered: about 130 and 350 MB.
IDLE_SECONDS, BUSY_SECONDS = 1.0, 5.0  # The longest that a run's other files wait to follow a correction.


class Assistant:
    def __init__(self, corrections: Corrections, device: str, weights: Path | None) -> None:
        self._corrections = corrections
        self._detector = partial(Detector, device=device, weights=weights)
        self._placement = self._detector().placement
        self._pipelines: dict[str, tuple[Detector, Pipeline]] = {}
        self._sam: Sam | None = None
        self._embeddings: OrderedDict[ImageRecord, Any] = OrderedDict()
        self._embedding_lock, self._loading_lock = threading.Lock(), threading.Lock()
        self._chores: deque[Callable[[], object]] = deque([self._load_sam])
        self._wake, self._stopped = threading.Event(), False
        self.pixels = lru_cache(6)(partial(_checked_pixels, long_side=EDITING_SIDE))
        self.trouble: str | None = None
        """What last went wrong in the background, such as missing weights."""
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopped = True
        self._wake.set()
        self._thread.join()
        self._corrections.finish(self._corrections.drafted())
        self._corrections.settle()

    def prepare(self, group: Group, photos: Sequence[ImageRecord]) -> None:
        """Work on the first photo, then on what applying to the group needs, and then on the next photos."""
        embed = [partial(self._embedding, record) for record in photos[: EMBEDDINGS // 2]]
        encode = [partial(self._encode, record) for record in group.records[:ENCODINGS]]
        self.trouble = None
        self._chores = deque([*embed[:1], *encode[:40], *embed[1:], *encode[40:]])
        self._wake.set()

    def is_ready(self, record: ImageRecord) -> bool:
        return record in self._embeddings

    def outline(self, record: ImageRecord, points: Array) -> tuple[Array, Array]:
        """It waits if the photo is not ready."""
        return self._load_sam().outline(self._embedding(record), points)

    def spread(self, group: Group, method: str) -> tuple[list[ImageRecord], list[Failure]]:
        """Mark a group again from its labels. Returns the photos that changed, and those that failed."""
        labelled = self._corrections.with_labels(group)
        if not any(record.label for record in labelled.records):
            raise UsageError("Correct or accept at least one photo of this group first.")
        for record in (record for record in labelled.records if record.label):
            check_unchanged(record)
        detector, pipeline = self._pipeline(method)
        if method != self._corrections.method:
            labelled = Group(group.name, tuple(replace(record, proposals={}) for record in labelled.records))
        detector.check([labelled])
        wanted = [record for record in labelled.records if not record.label]
        originals = {record.name: record for record in group.records}
        pack = Renderer((), Context(self._corrections.root, Options(), {}))

        def take(record: ImageRecord, prediction: Prediction, encoded: Encoded) -> Rendered | Draft:
            encoded = replace(encoded, encoding=None, preview=None)

            def finish() -> Rendered:
                check_unchanged(record)
                return at_full_size(pack, record, prediction, encoded)

            if math.prod(encoded.shape) <= FINISHED_AT_ONCE or len(wanted) > ENCODINGS:  # Drafts take memory.
                return finish()
            check_unchanged(record)
            return Draft(prediction, finish)

        chores, self._chores = self._chores, deque()
        with closing(pipeline.predict([Task(labelled, wanted)], take)) as stream:
            outcomes = dict(zip((originals[record.name] for record in wanted), stream, strict=True))
        self._chores = self._chores or chores
        results = {record: each for record, each in outcomes.items() if not isinstance(each, Failure)}
        failures = [each for each in outcomes.values() if isinstance(each, Failure)]
        return self._corrections.apply(group, results), failures

    def _work(self) -> None:
        if sys.platform == "linux":  # Only there has a thread a priority of its own. Clicks come first.
            os.nice(10)
        settled = time.monotonic()
        while not self._stopped:
            if not self._chores and (drafted := self._corrections.drafted()):
                self._chores.append(partial(self._corrections.finish, drafted[: usable_cores()]))
            if not self._chores:
                self._wake.wait(IDLE_SECONDS)
                self._wake.clear()
            chore: Callable[[], object] = self._corrections.settle
            if time.monotonic() < settled + BUSY_SECONDS:
                with suppress(IndexError):
                    chore = self._chores.popleft()
            try:
                chore()
            except UnreadableImageError:
                pass  # The page hears of it when it asks for that photo.
            except Exception as error:
                self.trouble = str(error)
                logging.getLogger(__name__).error("%s", error)
            if chore == self._corrections.settle:
                settled = time.monotonic()

    def _encode(self, record: ImageRecord) -> None:
        is_own = self._corrections.method == DEFAULT_METHOD
        self._pipeline(DEFAULT_METHOD)[1].encode(record if is_own else replace(record, proposals={}))

    def _pipeline(self, method: str) -> tuple[Detector, Pipeline]:
        with self._loading_lock:
            if method not in self._pipelines:
                detector = self._detector(
                    method, **(self._corrections.settings if method == self._corrections.method else {})
                )
                self._pipelines[method] = detector, Pipeline(detector.method, remembered=ENCODINGS)
            return self._pipelines[method]

    def _load_sam(self) -> "Sam":
        if self._sam is None:
            with self._embedding_lock:
                import torch

                from cosal.networks.sam import Sam

                # The other half stays free for clicks while the next photo is embedded.
                torch.set_num_threads(max(1, usable_cores() // 2))
                self._sam = self._sam or Sam(self._placement)
        return self._sam

    def _embedding(self, record: ImageRecord) -> Any:
        if (known := self._embeddings.get(record)) is None:
            sam = self._load_sam()
            with self._embedding_lock:
                known = self._embeddings.get(record) or sam.embed(self.pixels(record))
                self._embeddings[record] = known
                if len(self._embeddings) > EMBEDDINGS:
                    self._embeddings.popitem(last=False)
        with suppress(KeyError):
            self._embeddings.move_to_end(record)
        return known


def _checked_pixels(record: ImageRecord, long_side: int) -> Pixels:
    check_unchanged(record)
    return read_photo(record.source, long_side).pixels
