"""Mark a group's photos again from its labels, with encodings that are kept between one time and the next."""

import math
import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from cosal.core.errors import UsageError
from cosal.core.method import Prediction
from cosal.core.records import ImageRecord
from cosal.formats.changes import check_unchanged
from cosal.review.drafts import Draft
from cosal.review.teaching import task_for
from cosal.runs.folder import RunFolder
from cosal.runs.methods import DEFAULT_METHOD, LoadedMethod
from cosal.runs.pipeline import Failure, Pipeline, at_full_size
from cosal.runs.records import Packed, StoredRecord
from cosal.runs.sample import Encoded

FINISHED_AT_ONCE = 1_000_000  # In pixels. Larger photos are left as drafts.
ENCODINGS = 200  # So many are remembered, in about 350 MB.


class Predictor:
    def __init__(self, folder: RunFolder, device: str, weights: Path | None) -> None:
        self._folder, self._device, self._weights = folder, device, weights
        self._pipelines: dict[str, tuple[LoadedMethod, Pipeline]] = {}
        self._loading = threading.Lock()
        self.default_method = self._method(DEFAULT_METHOD)

    def load(self) -> None:
        self._pipeline(DEFAULT_METHOD)

    def encode(self, record: StoredRecord) -> Encoded:
        """Get a photo ready for the default method."""
        encoded = self._pipeline(DEFAULT_METHOD)[1].encode(self._for_method(record, DEFAULT_METHOD))
        if isinstance(encoded, Exception):
            raise encoded
        return encoded

    def predict(
        self, records: Sequence[StoredRecord], names: Sequence[str], method: str
    ) -> dict[str, Packed | Draft | Failure]:
        """Mark the photos of these names, which are among the records."""
        for record in records:
            if record.label:
                check_unchanged(record)
        plan, (loaded, pipeline) = self._folder.plan, self._pipeline(method)
        is_reclassed = any(each.label and each.label.is_reclassed for each in records)
        if (plan.has_several_classes or is_reclassed) and not loaded.settings.learns_classes:
            raise UsageError(
                f"These photos have several classes, and {method} learns only one. Use the default method."
            )
        task = task_for(plan, [self._for_method(each, method) for each in records], names)
        loaded.check([task.group])

        def take(record: ImageRecord, prediction: Prediction, encoded: Encoded) -> Packed | Draft:
            encoded = replace(encoded, encoding=None, preview=None)

            def finish() -> Packed:
                packed = at_full_size(lambda record, result, *rest: Packed.of(result), record, prediction, encoded)
                return replace(packed, result=replace(packed.result, method=method * (method != plan.method)))

            is_quick = math.prod(encoded.shape) <= FINISHED_AT_ONCE
            is_one_of_many = len(names) > ENCODINGS  # Drafts take memory.
            return finish() if is_quick or is_one_of_many else Draft(prediction, method, finish)

        with closing(pipeline.predict([task], take)) as outcomes:
            return dict(zip(names, outcomes, strict=True))

    def predict_one(self, records: Sequence[StoredRecord], name: str) -> Packed:
        """Mark one photo by the run's own method, or by the default one where that lacks its labels or its extra."""
        try:
            found = self.predict(records, [name], self._folder.plan.method)[name]
        except UsageError:
            found = self.predict(records, [name], DEFAULT_METHOD)[name]
        if isinstance(found, Failure):
            raise found.error
        return found.finish() if isinstance(found, Draft) else found

    def _for_method(self, record: StoredRecord, method: str) -> StoredRecord:
        return record if method == self._folder.plan.method else replace(record, proposals={})

    def _method(self, name: str) -> LoadedMethod:
        settings = self._folder.plan.settings if name == self._folder.plan.method else {}
        return LoadedMethod(name, device=self._device, weights=self._weights, **settings)

    def _pipeline(self, method: str) -> tuple[LoadedMethod, Pipeline]:
        with self._loading:
            if method not in self._pipelines:
                loaded = self.default_method if method == DEFAULT_METHOD else self._method(method)
                self._pipelines[method] = loaded, loaded.pipeline(remembered=ENCODINGS)
            return self._pipelines[method]
