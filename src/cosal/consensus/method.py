"""Run the consensus method from end to end."""

from collections.abc import Sequence
from dataclasses import replace

from cosal.consensus.boxes import outline_boxes
from cosal.consensus.class_model import LITTLE_SHARED_BELOW, NOTHING_SHARED_BELOW
from cosal.consensus.clicks import guesses_at
from cosal.consensus.encoder import Encoder
from cosal.consensus.finder import Finder, absent
from cosal.consensus.fitting import fit_model
from cosal.consensus.judge import Judge
from cosal.consensus.learner import Learner
from cosal.consensus.model import Model
from cosal.consensus.settings import ConsensusSettings
from cosal.consensus.tiles import Encoding
from cosal.core.method import Hints, Photo, Prediction
from cosal.core.records import Label
from cosal.core.types import Array, Pixels
from cosal.core.workers import Workers
from cosal.networks.placement import Placement
from cosal.networks.sizes import MERGED

NO_EVIDENCE = "no different photo shares an object with it, so this is plain saliency"
NOTHING_SHARED = (
    "the photos of its group share no object: label the object in one of them, "
    "or use --assume-present to mark the likeliest one in each"
)
LITTLE_SHARED = "the photos of its group may share no object: check its mask, and add photos or label one"


class Consensus:
    def __init__(self, settings: ConsensusSettings, placement: Placement) -> None:
        self.settings, self._is_best = settings, settings.quality == "best"
        self.working_side = 1024 if self._is_best else 640
        self._encoder, self._judge = Encoder(placement, 0 if self._is_best else MERGED), Judge(placement)

    def encode(self, photo: Photo) -> Encoding:
        return Encoding.of(photo.pixels, self._encoder, keep_size=self._is_best)

    def fit(self, encodings: Sequence[Encoding], hints: Hints, workers: Workers) -> Model | None:
        learner = Learner(self._encoder, self._judge, encodings, self.settings.rounds, workers)
        return fit_model(learner, hints, self.settings.references)

    def outline(self, pixels: Pixels, label: Label) -> Label:
        return outline_boxes(self._encoder, pixels, label)

    def guesses_at(self, encoding: Encoding, points: Array) -> tuple[Array, Array]:
        return guesses_at(self._encoder, encoding.whole, points)

    def predict(self, model: Model | None, encoding: Encoding) -> Prediction:
        assume_present, shared = self.settings.assume_present, 1.0 if model is None else model.shared
        if shared < NOTHING_SHARED_BELOW and not (model or assume_present):
            return replace(absent(0.0, 1 - shared / NOTHING_SHARED_BELOW), note=NOTHING_SHARED)
        found = Finder(self._encoder, self._judge, model, encoding).find(assume_present, look_closer=self._is_best)
        if shared < LITTLE_SHARED_BELOW:
            return replace(found, confidence=found.confidence * shared, note=LITTLE_SHARED)
        return replace(found, note=NO_EVIDENCE if model is None else model.note)
