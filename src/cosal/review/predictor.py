"""Mark a group's photos again from its labels, with encodings that are kept between one time and the next."""

import math
import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from cosal.core.errors import UsageError
from cosal.core.method import Prediction
from cosal.core.records import Group, ImageRecord
from cosal.formats.changes import check_unchanged
from cosal.review.drafts import Draft
from cosal.runs.methods import DEFAULT_METHOD, LoadedMethod
from cosal.runs.pipeline import Failure, Pipeline, Task, at_full_size
from cosal.runs.plan import Plan
from cosal.runs.records import Packed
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
        is_search = self._is_search(group, loaded)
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
        try:
            found = self.predict(group, [name], self._plan.method)[name]
        except UsageError:
            found = self.predict(group, [name], DEFAULT_METHOD)[name]
        if isinstance(found, Failure):
            raise found.error
        return found.finish() if isinstance(found, Draft) else found

    def _is_search(self, group: Group, method: LoadedMethod) -> bool:
        """Return whether the run has several classes, and refuse if the group's labels would bring only some back."""
        plan = self._plan
        if len(plan.classes) < 2 and not plan.is_discovered:
            return False
        labelled = {name for each in group.records if each.label for name in each.label.categories}
        if not (method.settings.learns_classes and plan.classes and labelled >= set(plan.classes)):
            raise UsageError(
                "This run has classes that the group's labels do not show. Your corrections are saved: "
                "repeat the run's command, and it learns from them."
            )
        return True

    def _for_method(self, record: ImageRecord, method: str) -> ImageRecord:
        return record if method == self._plan.method else replace(record, proposals={})

    def _pipeline(self, method: str) -> tuple[LoadedMethod, Pipeline]:
        with self._loading:
            if method not in self._pipelines:
                settings = self._plan.settings if method == self._plan.method else {}
                loaded = LoadedMethod(method, device=self._device, weights=self._weights, **settings)
                self._pipelines[method] = loaded, loaded.pipeline(remembered=ENCODINGS)
            return self._pipelines[method]
