"""Mark a group's photos again from its labels, with encodings that are kept between one time and the next."""

import math
import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from cosal.core.errors import UsageError
from cosal.core.method import Prediction
from cosal.core.records import Group, ImageRecord
from cosal.formats.changes import check_unchanged
from cosal.formats.photos import read_shape
from cosal.review.drafts import Draft
from cosal.runs.methods import DEFAULT_METHOD, LoadedMethod
from cosal.runs.pipeline import Failure, Pipeline, Task, at_full_size
from cosal.runs.plan import Plan
from cosal.runs.records import Packed
from cosal.runs.results import full_size_result
from cosal.runs.sample import Encoded

FINISHED_AT_ONCE = 1_000_000  # In pixels. Larger photos are left as drafts.
ENCODINGS = 200  # So many are remembered, in about 350 MB.


class Predictor:
    def __init__(self, plan: Plan, device: str, weights: Path | None) -> None:
        self._plan, self._device, self._weights = plan, device, weights
        self.placement = LoadedMethod(device=device, weights=weights).placement
        self._pipelines: dict[str, tuple[LoadedMethod, Pipeline]] = {}
        self._loading = threading.Lock()

    def encode(self, record: ImageRecord) -> None:
        """Get a photo ready for the default method."""
        self._pipeline(DEFAULT_METHOD)[1].encode(self._for_method(record, DEFAULT_METHOD))

    def predict(self, group: Group, names: Sequence[str], method: str) -> dict[str, Packed | Draft | Failure]:
        """Mark the photos of these names."""
        for record in group.records:
            if record.label:
                check_unchanged(record)
        loaded, pipeline = self._pipeline(method)
        records = {record.name: self._for_method(record, method) for record in group.records}
        is_search = len(self._plan.classes) > 1
        if self._lacks_classes(group) or (is_search and not loaded.settings.learns_classes):
            raise UsageError(
                "This run has classes that cannot be learned from this group's labels alone. Your corrections are "
                "saved: repeat the run's command, and it learns from them."
            )
        task = Task(Group(group.name, tuple(records.values()), is_search), [records[name] for name in names])
        loaded.check([task.group])

        def take(record: ImageRecord, prediction: Prediction, encoded: Encoded) -> Packed | Draft:
            encoded = replace(encoded, encoding=None, preview=None)

            def finish() -> Packed:
                return at_full_size(lambda record, result, *rest: Packed.of(result), record, prediction, encoded)

            is_quick = math.prod(encoded.shape) <= FINISHED_AT_ONCE
            return finish() if is_quick or len(names) > ENCODINGS else Draft(prediction, finish)  # Drafts take memory.

        with closing(pipeline.predict([task], take)) as outcomes:
            return dict(zip(names, outcomes, strict=True))

    def predict_one(self, group: Group, name: str) -> Packed:
        """Mark one photo by the run's own method, or by the default one where that lacks its labels or its extra."""
        if self._lacks_classes(group):
            [record] = (each for each in group.records if each.name == name)
            blank = Prediction(np.zeros((1, 1), np.float32), 0.0, note="repeat the run's command to mark it")
            return Packed.of(full_size_result(blank, record, read_shape(record.source), has_alpha=False)[0])
        try:
            found = self.predict(group, [name], self._plan.method)[name]
        except UsageError:
            found = self.predict(group, [name], DEFAULT_METHOD)[name]
        if isinstance(found, Failure):
            raise found.error
        return found.finish() if isinstance(found, Draft) else found

    def _lacks_classes(self, group: Group) -> bool:
        """Return whether the run has several classes, of which the group's labels would bring only some back."""
        labelled = {name for each in group.records if each.label for name in each.label.categories}
        return self._plan.is_discovered or (len(self._plan.classes) > 1 and not labelled >= set(self._plan.classes))

    def _for_method(self, record: ImageRecord, method: str) -> ImageRecord:
        return record if method == self._plan.method else replace(record, proposals={})

    def _pipeline(self, method: str) -> tuple[LoadedMethod, Pipeline]:
        with self._loading:
            if method not in self._pipelines:
                settings = self._plan.settings if method == self._plan.method else {}
                loaded = LoadedMethod(method, device=self._device, weights=self._weights, **settings)
                self._pipelines[method] = loaded, loaded.pipeline(remembered=ENCODINGS)
            return self._pipelines[method]
