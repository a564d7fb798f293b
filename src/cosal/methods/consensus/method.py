"""The consensus method from end to end."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from cosal.methods.consensus.agreement import Agreement, Answer, probability
from cosal.methods.consensus.description import GRID, PARTS, Description
from cosal.methods.consensus.evidence import SAME_PHOTO, SAME_SHOT, sort_into_shots
from cosal.methods.consensus.settings import ConsensusSettings
from cosal.methods.consensus.viewer import CloseViewer, View, Viewer
from cosal.networks.decoding import load_selector
from cosal.networks.placement import Placement
from cosal.values import Array, Photo, Prediction
from cosal.workers import Workers

# A doubtful photo is more likely a stray in a group that has plain strays than in one that has none.
ABSENT_BELOW, ABSENT_BELOW_AMONG_STRAYS = 0.3, 0.5
LIKENESS_WEIGHT, NEUTRAL_LIKENESS = 6.0, 0.66
LEAST_PEAK = 1.5
GENEROSITY = 0.5  # In logits. The outliner trims a patch more readily than it adds one.
NO_EVIDENCE = "no different photo shares an object with it, so this is plain saliency"


class Consensus:
    largest_group = None

    def __init__(self, settings: ConsensusSettings, placement: Placement) -> None:
        self.settings = settings
        self._viewer = CloseViewer(placement) if settings.quality == "best" else Viewer(placement)
        self._selector = load_selector(GRID, PARTS, placement)
        self.working_side = self._viewer.working_side

    def encode(self, photo: Photo) -> View:
        return self._viewer.view(photo.pixels)

    def fit(self, encodings: Sequence[View], workers: Workers) -> Agreement | None:
        """None if the photos are all one shot, or share only a backdrop."""
        limit = self.settings.references
        shots = sort_into_shots([view.description for view in encodings[: 2 * limit]])
        if len(shots) < 2:
            return None
        # Each shot counts once: its copies would make its background and distractors common.
        photos, burst = [shot[0] for shot in shots[:limit]], max(shots, key=len)[:limit]
        agreement = Agreement.start(photos, SAME_SHOT)
        if len(burst) > 1 and not agreement.is_on_shared_object:
            # The group is one subject that barely moves, and some strays.
            photos, agreement = burst, Agreement.start(burst, SAME_PHOTO)
        if agreement.is_on_backdrop:
            return None
        for _ in range(self.settings.rounds - 1):
            answers = list(workers.map("comparing", partial(self._judge, agreement), photos))
            agreement = agreement.revised(photos, answers)
        return agreement

    def predict(self, model: Agreement | None, encoding: View) -> Prediction:
        answer = self._judge(model, encoding.description) if model else _salient(encoding)
        details, note = {"presence": answer.presence}, None if model else NO_EVIDENCE
        threshold = ABSENT_BELOW if model and not model.has_strays else ABSENT_BELOW_AMONG_STRAYS
        if answer.presence < threshold and not self.settings.assume_present:
            return Prediction(np.zeros((1, 1), np.float32), 1 - answer.presence / threshold, details=details, note=note)
        logits = _lifted(self._viewer.outline(encoding, _lifted(answer.logits + GENEROSITY)))
        confidence = answer.quality * min(1, answer.presence / ABSENT_BELOW_AMONG_STRAYS)
        return Prediction(probability(logits), confidence, details=details, note=note)

    def _judge(self, agreement: Agreement, photo: Description) -> Answer:
        question = agreement.questioner(photo)(agreement)
        logits, verdict = self._selector(*(array[None] for array in question))
        # DUTS has few near misses, so the selector alone accepts a motorbike among cars too readily.
        verdict[0, 0] += LIKENESS_WEIGHT * (min(question.seed_likeness, 1.2) - NEUTRAL_LIKENESS)
        return Answer(logits[0, 0], *probability(verdict[0]).tolist())


def _salient(view: View) -> Answer:
    return Answer(view.objectness, presence=float(view.description.objectness.max()), quality=0.5)


def _lifted(logits: Array) -> Array:
    """A photo that has the object gets a mask, however faint the evidence for any one place."""
    return logits + max(0.0, LEAST_PEAK - float(logits.max()))
