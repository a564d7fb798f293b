"""Guess what a click or a box means: by SAM once it has seen the photo, and until then by the default method."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from cosal.core.types import Array, Pixels
from cosal.networks.sam import Embedding, Sam
from cosal.review.predictor import Predictor
from cosal.runs.records import StoredRecord

EMBEDDINGS = 8  # So many are remembered, in about 130 MB.

Points = tuple[tuple[float, float], ...]
"""They are x and y from 0 to 1: one point, or a box's top left and bottom right."""


class Outliner:
    def __init__(self, predictor: Predictor, pixels: Callable[[StoredRecord], Pixels]) -> None:
        self._predictor, self._pixels = predictor, pixels
        self._sam: Sam | None = None
        self._embeddings: OrderedDict[str, Embedding] = OrderedDict()
        self._embedding = threading.Lock()
        # The page asks twice: to show the outline, and to save it.
        self.guesses = lru_cache(1)(self._guesses)

    def load_sam(self) -> Sam:
        with self._embedding:
            self._sam = self._sam or Sam(self._predictor.default_method.placement)
            return self._sam

    def embed(self, record: StoredRecord) -> None:
        """Show a photo to SAM, which takes seconds."""
        sam = self.load_sam()
        with self._embedding:
            if record.name not in self._embeddings:
                self._embeddings[record.name] = sam.embed(self._pixels(record))
            self._embeddings.move_to_end(record.name)
            if len(self._embeddings) > EMBEDDINGS:
                self._embeddings.popitem(last=False)

    def is_embedded(self, record: StoredRecord) -> bool:
        return record.name in self._embeddings

    def _guesses(self, record: StoredRecord, points: Points) -> tuple[Array, Array]:
        """Return logits over the photo squeezed to a square, and the score of each guess."""
        if self._sam and (embedding := self._embeddings.get(record.name)):
            with suppress(KeyError):
                self._embeddings.move_to_end(record.name)
            return self._sam.outline(embedding, np.array(points))
        if (encoding := self._predictor.encode(record).encoding) is None:  # The photo is of one flat colour.
            return np.full((1, 1, 1), -1, np.float32), np.zeros(1)
        method: Any = self._predictor.default_method.method
        return method.guesses_at(encoding, np.array(points))
