"""The assistant runs the networks behind the page, and gets photos ready before they are needed."""

import hashlib
import logging
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from cosal.core.errors import UnreadableImageError, UsageError
from cosal.core.types import Pixels
from cosal.core.workers import usable_cores
from cosal.formats.changes import check_unchanged
from cosal.formats.photos import read_photo
from cosal.review.choosing import improved
from cosal.review.corrections import Corrections
from cosal.review.drafts import Draft
from cosal.review.outliner import EMBEDDINGS, Outliner
from cosal.review.predictor import ENCODINGS, Predictor
from cosal.review.wording import plain_words
from cosal.runs.folder import RunFolder
from cosal.runs.methods import DEFAULT_METHOD
from cosal.runs.pipeline import Failure
from cosal.runs.records import Packed, StoredRecord

EDITING_SIDE = 2048
IDLE_SECONDS, BUSY_SECONDS = 1.0, 5.0  # The longest that a run's other files wait to follow a correction.


class Application(NamedTuple):
    changed: Sequence[str]
    failures: Sequence[Failure]
    is_repeat: bool = False
    kept: int = 0
    """So many photos keep their earlier result, because it is the better bet."""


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
        """Mark a group's unlabelled photos again from the labels, unless its last step did just that."""
        records, cause = self.corrections.with_labels(group), hashlib.sha256(method.encode())
        if not any(record.label for record in records):
            raise UsageError("Correct or accept at least one photo of this group first.")
        for record in records:
            cause.update(ascii(record.labelled and (record.labelled.mask, record.labelled.instances)).encode())
        if (changed := self.corrections.applied(group, cause.hexdigest())) is not None:
            return Application(changed, [], is_repeat=True)
        if drafted := [name for name in self.corrections.drafted() if self.corrections.records[name].group == group]:
            self.corrections.finish(drafted)
            records = self.corrections.with_labels(group)
        if method != DEFAULT_METHOD:  # The others take the object to be in every photo.
            records = [each for each in records if each.label or each.is_present]
        chores, self._chores = self._chores, deque()
        names = [each.name for each in records if each.group == group and not each.label]
        outcomes = self.predictor.predict(records, names, method)
        self._chores = self._chores or chores
        results = {name: each for name, each in outcomes.items() if not isinstance(each, Failure)}
        failures = [each for each in outcomes.values() if isinstance(each, Failure)]
        taken = {name: results[name] for name in self._worth_taking(group, records, results, method)}
        # After a failure, another press should try again.
        changed = self.corrections.apply(group, "" if failures else cause.hexdigest(), taken)
        return Application(changed, failures, kept=len(results) - len(taken))

    def _worth_taking(
        self, group: str, records: Sequence[StoredRecord], results: Mapping[str, Packed | Draft], method: str
    ) -> list[str]:
        """Only the default method's scores compare with each other. Any other change of method was asked for."""
        sketch, usual = self.corrections.sketch, self.corrections.folder.plan.method
        rivals = [
            each.name
            for each in records
            if each.name in results and each.predicted and method == (each.predicted.method or usual) == DEFAULT_METHOD
        ]
        checked = [each for each in records if each.labelled and each.predicted]
        checked = [each for each in checked if each.group == group] or checked
        checks = [(sketch(each.name, each.labelled), sketch(each.name, each.predicted)) for each in checked]
        old, new = ({name: sketch(name, found.get(name)) for name in rivals} for found in ({}, results))
        better = set(improved(old, new, checks))
        return [name for name in results if name in better or name not in old]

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
