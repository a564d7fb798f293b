"""The consensus method from end to end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cosal.consensus.agreement import Agreement, Answer, Question
from cosal.consensus.correction import Correction, Lesson, best_shift
from cosal.consensus.description import GRID, PARTS
from cosal.consensus.model import Model
from cosal.consensus.references import References, choose_references
from cosal.consensus.settings import ConsensusSettings
from cosal.consensus.viewer import CloseViewer, View, Viewer
from cosal.core.maps import log_odds, probability, resize
from cosal.core.method import Photo, Prediction
from cosal.core.types import Array, Mask
from cosal.core.workers import Workers
from cosal.networks.decoding import load_selector
from cosal.networks.placement import Placement

# A doubtful photo is more likely a stray in a group that has plain strays than in one that has none.
ABSENT_BELOW, ABSENT_BELOW_AMONG_STRAYS = 0.3, 0.48
NOTHING_SALIENT_BELOW = 0.65  # Some patch of a bare backdrop reaches about 0.5.
PLAIN_STRAY, LEAST_STRAYS = 0.2, 0.035
LIKENESS_WEIGHT, NEUTRAL_LIKENESS = 6.0, 0.66
SEED_WEIGHT, NEUTRAL_SCORE = 8.0, 0.3
SURE_QUALITY = 0.95
LEAST_PEAK = 1.5
MOST_OUTLINED = 6
GENEROSITY = 0.5  # In logits. The outliner trims a patch more readily than it adds one.
NO_EVIDENCE = "no different photo shares an object with it, so this is plain saliency"

Asker = Callable[[Agreement], Question]


class Consensus:
    def __init__(self, settings: ConsensusSettings, placement: Placement) -> None:
        self.settings = settings
        self._viewer = CloseViewer(placement) if settings.quality == "best" else Viewer(placement)
        self._selector = load_selector(GRID, PARTS, placement)
        self.working_side = self._viewer.working_side

    def encode(self, photo: Photo) -> View:
        return self._viewer.view(photo.pixels)

    def fit(self, encodings: Sequence[View], labels: Mapping[int, Mask], workers: Workers) -> Model | None:
        """None if there is nothing to compare."""
        covers = {index: resize(label.astype(np.float32), (GRID, GRID)).ravel() for index, label in labels.items()}
        chosen = choose_references([view.description for view in encodings], covers, self.settings.references)
        if chosen is None:
            return None
        model = Model(
            chosen.gallery, chosen.same_shot, Agreement.start(chosen.gallery, chosen.seeds, chosen.gallery.lens())
        )
        askers = {own: model.agreement.questioner(chosen.photos[own], own) for own in chosen.covers}
        for _ in range(self.settings.rounds - 1):
            model = self._revised(self._corrected(model, chosen, askers), chosen, workers)
        model = self._corrected(model, chosen, askers)

        def outline(own: int) -> tuple[Array, Mask]:
            index, logits = chosen.indices[own], self._judge(model, askers[own]).logits + GENEROSITY
            return self._viewer.draw(encodings[index], logits), labels[index]

        shown = [own for own, cover in chosen.covers.items() if cover.any()][:MOST_OUTLINED]
        return replace(model, edge_shift=best_shift(list(map(outline, shown))))

    def predict(self, model: Model | None, encoding: View) -> Prediction:
        judge = self._judge_for(model, encoding)
        answer = judge(encoding)
        details, note = {"presence": answer.presence}, None if model else NO_EVIDENCE
        threshold = _absent_below(model)
        if answer.presence < threshold and not self.settings.assume_present:
            return Prediction(np.zeros((1, 1), np.float32), 1 - answer.presence / threshold, details=details, note=note)
        logits = self._viewer.outline(
            encoding, _lifted(answer.logits + GENEROSITY), lambda view: judge(view).logits + GENEROSITY
        )
        confidence = answer.quality * min(1, answer.presence / ABSENT_BELOW_AMONG_STRAYS)
        return Prediction(
            probability(_lifted(logits + (model.edge_shift if model else 0))), confidence, details=details, note=note
        )

    def _revised(self, model: Model, chosen: References, workers: Workers) -> Model:
        """One round: each reference photo is judged by the others, unless a label says where its object is."""

        def judge(own: int) -> tuple[Array, float]:
            photo = chosen.photos[own]
            if own in chosen.covers:
                return photo.part_means(chosen.covers[own]), float(chosen.covers[own].any())
            answer = self._judge(model, model.agreement.questioner(photo, own))
            return answer.weights(photo), answer.presence

        weights, presences = zip(*workers.map("comparing", judge, range(len(chosen.photos))), strict=True)
        has_strays = bool(np.mean(np.array(presences) < PLAIN_STRAY) >= LEAST_STRAYS)
        return replace(model, agreement=model.agreement.revised(np.stack(weights)), has_strays=has_strays)

    def _corrected(self, model: Model, chosen: References, askers: Mapping[int, Asker]) -> Model:
        questions = {own: ask(model.agreement) for own, ask in askers.items()}
        lessons = [(Lesson.of(each, self._select(each).logits), chosen.covers[own]) for own, each in questions.items()]
        return replace(model, correction=Correction.fit(lessons)) if lessons else model

    def _judge_for(self, model: Model | None, photo: View) -> Callable[[View], Answer]:
        """What judges the photo, or a closer view of it, by the rest of the group."""
        if model is None:
            return _salient
        questioner = partial(model.agreement.questioner, own=model.gallery.place_of(photo.description, model.same_shot))
        return lambda view: self._judge(model, questioner(view.description))

    def _judge(self, model: Model, ask: Asker) -> Answer:
        question = ask(model.agreement)
        answer = self._select(question)
        if model.correction is None:
            return answer
        logits = answer.logits + model.correction(Lesson.of(question, answer.logits)).reshape(GRID, GRID)
        # Where the labels rule out all that was found, or back what was doubted, presence follows.
        change = np.minimum(_peak(logits), LEAST_PEAK) - np.minimum(_peak(answer.logits), LEAST_PEAK)
        return Answer(logits, float(probability(log_odds(np.array(answer.presence), 1e-3) + change)), answer.quality)

    def _select(self, question: Question) -> Answer:
        logits, verdict = self._selector(*(array[None] for array in question.inputs))
        # DUTS has few near misses, so the selector alone is too ready to accept a motorbike among cars, or the plate
        # under a spoon. The seeds get a further say, and the more so the less sure it is.
        verdict[0, 0] += LIKENESS_WEIGHT * (min(_peak(question.by_seeds.likeness), 1.2) - NEUTRAL_LIKENESS)
        presence, quality = probability(verdict[0]).tolist()
        pull = SEED_WEIGHT * max(0, SURE_QUALITY - quality) * (question.by_seeds.own_score - NEUTRAL_SCORE)
        return Answer(logits[0, 0] + pull.reshape(GRID, GRID).astype(np.float32), presence, quality)


def _absent_below(model: Model | None) -> float:
    if model is None:
        return NOTHING_SALIENT_BELOW
    return ABSENT_BELOW_AMONG_STRAYS if model.has_strays else ABSENT_BELOW


def _salient(view: View) -> Answer:
    return Answer(view.objectness, presence=float(view.description.objectness.max()), quality=0.5)


def _peak(values: Array) -> float:
    """The mean of the three highest patches."""
    return float(np.sort(values, axis=None)[-3:].mean())


def _lifted(logits: Array) -> Array:
    """A photo that has the object gets a mask, however faint the evidence for any one place."""
    return logits + max(0.0, LEAST_PEAK - float(logits.max()))
