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
from cosal.consensus.tile_choice import Example, choose_tiles, examples_in
from cosal.consensus.tiles import Encoding, Tile
from cosal.consensus.viewer import CloseViewer, View, Viewer
from cosal.core.maps import log_odds, probability
from cosal.core.method import Photo, Prediction
from cosal.core.types import Array, Map, Mask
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
NOTHING_SHARED = (
    "the photos of its group share no object: label the object in one of them, "
    "or use --assume-present to mark the likeliest one in each"
)
LITTLE_SHARED = "the photos of its group may share no object: check its mask, and add photos or label one"

Asker = Callable[[Agreement], Question]


class Consensus:
    def __init__(self, settings: ConsensusSettings, placement: Placement) -> None:
        self.settings = settings
        self._viewer = CloseViewer(placement) if settings.quality == "best" else Viewer(placement)
        self._selector = load_selector(GRID, PARTS, placement)
        self.working_side = self._viewer.working_side

    def encode(self, photo: Photo) -> Encoding:
        return Encoding.of(photo.pixels, self._viewer)

    def fit(self, encodings: Sequence[Encoding], labels: Mapping[int, Mask], workers: Workers) -> Model | None:
        """Return the group's model, which is falsy if they share no object, or None if there is nothing to compare."""
        tiles = choose_tiles(encodings, labels)
        examples = {index: examples_in(encodings[index], label, tiles[index]) for index, label in labels.items()}
        covers = {index: first.cover for index, (first, *_) in examples.items()}
        photos = [tile.view.description for tile in tiles]
        chosen = choose_references(photos, covers, self.settings.references)
        if chosen is None:
            return None
        model = self._fit(chosen, examples, workers)
        if not model and (burst := choose_references(photos, covers, self.settings.references, unrelated=True)):
            return self._fit(burst, examples, workers)
        return model

    def predict(self, model: Model | None, encoding: Encoding) -> Prediction:
        if model is None:
            return replace(self._predict(None, encoding), note=NO_EVIDENCE)
        if not model and not self.settings.assume_present:
            return replace(_absent(0.0, model.cohesion.shortfall), note=NOTHING_SHARED)
        found = self._predict(model, encoding)
        if model.cohesion.is_weak:
            return replace(found, confidence=found.confidence * max(0, model.cohesion.similarity), note=LITTLE_SHARED)
        return found

    def _fit(self, chosen: References, examples: Mapping[int, Sequence[Example]], workers: Workers) -> Model:
        model = Model(
            chosen.gallery, chosen.same_shot, Agreement.start(chosen.gallery, chosen.seeds, chosen.gallery.lens())
        )
        askers = [
            (model.agreement.questioner(example.view.description, own), example)
            for own in chosen.covers
            for example in examples[chosen.indices[own]]
        ]
        for _ in range(self.settings.rounds - 1):
            model = self._revised(self._corrected(model, askers), chosen, workers)
        model = self._corrected(model, askers)
        shown = [(ask, example) for ask, example in askers if example.cover.any()][:MOST_OUTLINED]
        outlines = [
            (self._viewer.draw(example.view, self._judge(model, ask).logits + GENEROSITY), example.label)
            for ask, example in shown
        ]
        return replace(model, edge_shift=best_shift(outlines))

    def _predict(self, model: Model | None, encoding: Encoding) -> Prediction:
        judge = self._judge_for(model, encoding)
        answers = {tile: judge(tile.view) for tile in (encoding.whole, *encoding.tiles)}
        thresholds = dict.fromkeys(encoding.tiles, _absent_below(model, len(encoding.tiles)))
        thresholds[encoding.whole] = _absent_below(model)
        likeliest = max(answers, key=lambda tile: answers[tile].presence / thresholds[tile])
        presence, threshold = answers[likeliest].presence, thresholds[likeliest]
        if presence < threshold and not self.settings.assume_present:
            return _absent(presence, 1 - presence / threshold)

        def outline(tile: Tile) -> Map:
            logits = _lifted(answers[tile].logits + GENEROSITY)
            logits = self._viewer.outline(tile.view, logits, lambda view: judge(view).logits + GENEROSITY)
            return probability(_lifted(logits + (0 if model is None else model.edge_shift)))

        found = [tile for tile, answer in answers.items() if answer.presence >= thresholds[tile]] or [likeliest]
        quality = sum(answers[tile].quality for tile in found) / len(found)
        confidence = quality * min(1, presence / ABSENT_BELOW_AMONG_STRAYS)
        return Prediction(
            encoding.join({tile: outline(tile) for tile in found}), confidence, details={"presence": presence}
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

    def _corrected(self, model: Model, askers: Sequence[tuple[Asker, Example]]) -> Model:
        questions = [(ask(model.agreement), example.cover) for ask, example in askers]
        lessons = [(Lesson.of(each, self._select(each).logits), cover) for each, cover in questions]
        return replace(model, correction=Correction.fit(lessons)) if lessons else model

    def _judge_for(self, model: Model | None, photo: Encoding) -> Callable[[View], Answer]:
        """Return what judges the photo, or a tile or a closer view of it, by the rest of the group."""
        if model is None:
            return _salient
        views = [tile.view.description for tile in (photo.whole, *photo.tiles)]
        own = model.gallery.place_of_any(views, model.same_shot)
        questioner = partial(model.agreement.questioner, own=own)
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


def _absent_below(model: Model | None, tiles: int = 1) -> float:
    if model is None:
        return NOTHING_SALIENT_BELOW
    # Each further tile is one more chance of a false match.
    threshold = ABSENT_BELOW / (ABSENT_BELOW + (1 - ABSENT_BELOW) / max(1, tiles) ** 0.5)
    return max(threshold, ABSENT_BELOW_AMONG_STRAYS) if model.has_strays else threshold


def _absent(presence: float, confidence: float) -> Prediction:
    return Prediction(np.zeros((1, 1), np.float32), confidence, details={"presence": presence})


def _salient(view: View) -> Answer:
    return Answer(view.objectness, presence=float(view.description.objectness.max()), quality=0.5)


def _peak(values: Array) -> float:
    """The mean of the three highest patches."""
    return float(np.sort(values, axis=None)[-3:].mean())


def _lifted(logits: Array) -> Array:
    """A photo that has the object gets a mask, however faint the evidence for any one place."""
    return logits + max(0.0, LEAST_PEAK - float(logits.max()))
