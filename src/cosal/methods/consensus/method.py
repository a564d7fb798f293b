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

ABSENT_BELOW = 0.6
LEAST_PEAK = 1.5
GENEROSITY = 0.5  # In logits. People draw a little more around an object than DUTS's masks do.
ALONE = "its group has no different photo to compare it with, so this is plain saliency"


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
        """None if all the photos are one shot."""
        limit = self.settings.references
        shots = sort_into_shots([view.description for view in encodings[: 2 * limit]])
        if len(shots) < 2:
            return None
        # Each shot counts once: its copies would make its background and distractors common.
        agreement, found = self._agree([shot[0] for shot in shots[:limit]], SAME_SHOT, workers)
        burst = max(shots, key=len)
        if not found and len(burst) > 1:
            # The shots share nothing, so the group is one subject that barely moves, and some strays.
            agreement, _ = self._agree(burst[:limit], SAME_PHOTO, workers)
        return agreement

    def predict(self, model: Agreement | None, encoding: View) -> Prediction:
        answer = self._judge(model, encoding.description) if model else Answer(encoding.objectness, 1.0, 0.5)
        details = {"presence": answer.presence}
        if answer.presence < ABSENT_BELOW and not self.settings.assume_present:
            return Prediction(np.zeros((1, 1), np.float32), 1 - answer.presence, details=details)
        logits = _lifted(self._viewer.outline(encoding, _lifted(answer.logits)))
        confidence = answer.quality * min(1, answer.presence / ABSENT_BELOW)
        return Prediction(probability(logits), confidence, details=details, note=None if model else ALONE)

    def _agree(self, photos: list[Description], same_shot: float, workers: Workers) -> tuple[Agreement, bool]:
        """The agreement, and whether any photo seems to have its object."""
        agreement, found = Agreement.start(photos, same_shot), True
        for _ in range(self.settings.rounds - 1):
            answers = list(workers.map("comparing", partial(self._judge, agreement), photos))
            agreement = agreement.revised(photos, answers)
            found = any(answer.presence >= ABSENT_BELOW for answer in answers)
        return agreement, found

    def _judge(self, agreement: Agreement, photo: Description) -> Answer:
        question = agreement.questioner(photo)(agreement)
        logits, verdict = self._selector(*(array[None] for array in question))
        return Answer(logits[0, 0], *probability(verdict[0]).tolist())


def _lifted(logits: Array) -> Array:
    """A photo that has the object gets a mask, however faint the evidence for any one place."""
    return logits + max(GENEROSITY, LEAST_PEAK - float(logits.max()))
