"""The assistant runs the networks behind the page, and gets photos ready before they are needed."""

import logging
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

from cosal.core.errors import UnreadableImageError
from cosal.core.types import Pixels
from cosal.core.workers import usable_cores
from cosal.formats.changes import check_unchanged
from cosal.formats.photos import read_photo
from cosal.review.applying import Application, apply_labels
from cosal.review.corrections import Corrections
from cosal.review.outliner import EMBEDDINGS, Outliner
from cosal.review.predictor import ENCODINGS, Predictor
from cosal.review.wording import plain_words
from cosal.runs.folder import RunFolder
from cosal.runs.records import StoredRecord

EDITING_SIDE = 2048
IDLE_SECONDS, BUSY_SECONDS = 1.0, 5.0  # The longest that a run's other files wait to follow a correction.


class Assistant:
    def __init__(self, folder: RunFolder, device: str, weights: Path | None) -> None:
        self.predictor = Predictor(folder, device, weights)
        self.corrections = Corrections(folder, self.predictor)
        self.pixels = lru_cache(6)(partial(checked_pixels, long_side=EDITING_SIDE))
        self.outliner = Outliner(self.predictor, self.pixels)
        self._chores: deque[Callable[[], object]] = deque([self.outliner.load_sam])
        self._wake, self._stopped = threading.Event(), False
        self.trouble: str | None = None
        """This is what last went wrong in the background, such as missing weights."""
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopped = True
        self._wake.set()
        self._thread.join()
        self.corrections.close()

    def prepare(self, photos: Sequence[StoredRecord]) -> None:
        """Work on the first photo, then on what applying to its group needs, and then on the next photos."""
        group = [record for record in self.corrections.records.values() if record.group == photos[0].group]
        embed = [partial(self.outliner.embed, record) for record in photos[: EMBEDDINGS // 2]]
        encode = [partial(self.predictor.encode, record) for record in [*photos[1:], *group][:ENCODINGS]]
        self.trouble = None
        self._chores = deque([*embed[:1], *encode[:40], *embed[1:], *encode[40:]])
        self._wake.set()

    def spread(self, group: str, method: str) -> Application:
        """Apply the labels to a group, and let the chores wait meanwhile."""
        chores, self._chores = self._chores, deque()
        try:
            return apply_labels(self.corrections, self.predictor, group, method)
        finally:
            self._chores = self._chores or chores

    def _work(self) -> None:
        with suppress(Exception):  # The first photo waits for this, and its page hears of any fault.
            self.predictor.load()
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
                self.trouble = plain_words(error)
                logging.getLogger(__name__).error("%s", self.trouble)
            if chore == self.corrections.follower.settle:
                settled = time.monotonic()


def checked_pixels(record: StoredRecord, long_side: int | None) -> Pixels:
    check_unchanged(record)
    return read_photo(record.source, long_side).pixels
