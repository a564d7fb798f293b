"""The assistant runs the networks behind the page, and gets photos ready before they are needed."""

import hashlib
import logging
import os
import sys
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from cosal.core.errors import UnreadableImageError, UsageError
from cosal.core.records import Group, ImageRecord
from cosal.core.types import Array, Pixels
from cosal.core.workers import usable_cores
from cosal.formats.changes import check_unchanged
from cosal.formats.photos import read_photo
from cosal.networks.sam import Sam
from cosal.review.corrections import Corrections
from cosal.review.predictor import ENCODINGS, Predictor
from cosal.runs.folder import RunFolder
from cosal.runs.pipeline import Failure

EDITING_SIDE = 2048
EMBEDDINGS = 8  # So many are remembered, in about 130 MB.
IDLE_SECONDS, BUSY_SECONDS = 1.0, 5.0  # The longest that a run's other files wait to follow a correction.


class Application(NamedTuple):
    changed: Sequence[str]
    failures: Sequence[Failure]
    is_repeat: bool = False


class Assistant:
    def __init__(self, folder: RunFolder, device: str, weights: Path | None) -> None:
        self._predictor = Predictor(folder.plan, device, weights)
        self._placement = self._predictor.placement
        self.corrections = Corrections(folder, self._predictor.predict_one)
        self._sam: Sam | None = None
        self._embeddings: OrderedDict[ImageRecord, Any] = OrderedDict()
        self._embedding_lock = threading.Lock()
        self._chores: deque[Callable[[], object]] = deque([self._load_sam])
        self._wake, self._stopped = threading.Event(), False
        self.pixels = lru_cache(6)(partial(_checked_pixels, long_side=EDITING_SIDE))
        self.trouble: str | None = None
        """This is what last went wrong in the background, such as missing weights."""
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopped = True
        self._wake.set()
        self._thread.join()
        self.corrections.close()

    def prepare(self, group: Group, photos: Sequence[ImageRecord]) -> None:
        """Work on the first photo, then on what applying to the group needs, and then on the next photos."""
        embed = [partial(self._embedding, record) for record in photos[: EMBEDDINGS // 2]]
        encode = [partial(self._predictor.encode, record) for record in group.records[:ENCODINGS]]
        self.trouble = None
        self._chores = deque([*embed[:1], *encode[:40], *embed[1:], *encode[40:]])
        self._wake.set()

    def is_ready(self, record: ImageRecord) -> bool:
        return record in self._embeddings

    def outline(self, record: ImageRecord, points: Array) -> tuple[Array, Array]:
        """Return SAM's guesses and their scores, after waiting for the photo to be ready."""
        return self._load_sam().outline(self._embedding(record), points)

    def spread(self, group: str, method: str) -> Application:
        """Mark a group's unlabelled photos again from its labels, unless its last step did just that."""
        labelled, cause = self.corrections.with_labels(group), hashlib.sha256(method.encode())
        if not any(record.label for record in labelled.records):
            raise UsageError("Correct or accept at least one photo of this group first.")
        for record in labelled.records:
            cause.update(record.label.png if record.label else b"-")
        if (changed := self.corrections.applied(group, cause.hexdigest())) is not None:
            return Application(changed, [], is_repeat=True)
        chores, self._chores = self._chores, deque()
        outcomes = self._predictor.predict(labelled, [each.name for each in labelled.records if not each.label], method)
        self._chores = self._chores or chores
        results = {name: each for name, each in outcomes.items() if not isinstance(each, Failure)}
        failures = [each for each in outcomes.values() if isinstance(each, Failure)]
        # After a failure, another press should try again.
        return Application(self.corrections.apply(group, "" if failures else cause.hexdigest(), results), failures)

    def _work(self) -> None:
        if sys.platform == "linux":  # Only there has a thread a priority of its own. Clicks come first.
            os.nice(10)
        settled = time.monotonic()
        while not self._stopped:
            if not self._chores and (drafted := self.corrections.drafted()):
                self._chores.append(partial(self.corrections.finish, drafted[: usable_cores()]))
            if not self._chores:
                self._wake.wait(IDLE_SECONDS)
                self._wake.clear()
            chore: Callable[[], object] = self.corrections.follower.settle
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
            if chore == self.corrections.follower.settle:
                settled = time.monotonic()

    def _load_sam(self) -> Sam:
        if self._sam is None:
            with self._embedding_lock:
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
