"""Run the consensus method from end to end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cosal.consensus.agreement import Agreement, HeadInputs, HeadOutputs
from cosal.consensus.correction import Correction, Sample, best_shift
from cosal.consensus.description import GRID, PARTS
from cosal.consensus.encoder import Encoder, Features, TwoPassEncoder
from cosal.consensus.model import Model
from cosal.consensus.references import References, choose_references
from cosal.consensus.settings import ConsensusSettings
from cosal.consensus.tile_choice import Example, choose_tiles, examples_in
from cosal.consensus.tiles import Encoding, Tile
from cosal.core.maps import log_odds, probability
from cosal.core.method import Photo, Prediction
from cosal.core.types import Array, Map, Mask
from cosal.core.workers import Workers
from cosal.networks.decoding import load_cosaliency_head
from cosal.networks.placement import Placement

# A doubtful photo is more likely a negative in a group that has plain negatives than in one that has none.
ABSENT_BELOW, ABSENT_BELOW_AMONG_NEGATIVES = 0.3, 0.48
NOTHING_SALIENT_BELOW = 0.65  # Some patch of a bare backdrop reaches about 0.5.
PLAIN_NEGATIVE, LEAST_NEGATIVES = 0.2, 0.035
SIMILARITY_WEIGHT, NEUTRAL_SIMILARITY = 6.0, 0.66
SEED_WEIGHT, NEUTRAL_SCORE = 8.0, 0.3
SURE_QUALITY = 0.95
LEAST_PEAK = 1.5
MOST_OUTLINED = 6
LOGIT_BIAS = 0.5  # In logits. The mask decoder trims a patch more readily than it adds one.
NO_EVIDENCE = "no different photo shares an object with it, so this is plain saliency"
NOTHING_SHARED = (
    "the photos of its group share no object: label the object in one of them, "
    "or use --assume-present to mark the likeliest one in each"
)
LITTLE_SHARED = "the photos of its group may share no object: check its mask, and add photos or label one"

InputMaker = Callable[[Agreement], HeadInputs]


class Consensus:
    def __init__(self, settings: ConsensusSettings, placement: Placement) -> None:
        self.settings = settings
        self._encoder = TwoPassEncoder(placement) if settings.quality == "best" else Encoder(placement)
        self._cosaliency_head = load_cosaliency_head(GRID, PARTS, placement)
        self.working_side = self._encoder.working_side

    def encode(self, photo: Photo) -> Encoding:
        return Encoding.of(photo.pixels, self._encoder)

    def fit(self, encodings: Sequence[Encoding], labels: Mapping[int, Mask], workers: Workers) -> Model | None:
        """Return the group's model, which is falsy if they share no object, or None if there is nothing to compare."""
        tiles = choose_tiles(encodings, labels)
        examples = {index: examples_in(encodings[index], label, tiles[index]) for index, label in labels.items()}
        covers = {index: first.cover for index, (first, *_) in examples.items()}
        photos = [tile.features.description for tile in tiles]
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
            chosen.gallery,
            chosen.duplicate_threshold,
            Agreement.start(chosen.gallery, chosen.seeds, chosen.gallery.whitening()),
        )
        input_makers = [
            (model.agreement.input_maker(example.features.description, own), example)
            for own in chosen.covers
            for example in examples[chosen.indices[own]]
        ]
        for _ in range(self.settings.rounds - 1):
            model = self._revised(self._corrected(model, input_makers), chosen, workers)
        model = self._corrected(model, input_makers)
        shown = [(make_inputs, example) for make_inputs, example in input_makers if example.cover.any()][:MOST_OUTLINED]
        outlines = [
            (self._encoder.draw(example.features, self._judge(model, make_inputs).logits + LOGIT_BIAS), example.label)
            for make_inputs, example in shown
        ]
        return replace(model, edge_shift=best_shift(outlines))

    def _predict(self, model: Model | None, encoding: Encoding) -> Prediction:
        judge = self._judge_for(model, encoding)
        all_outputs = {tile: judge(tile.features) for tile in (encoding.whole, *encoding.tiles)}
        thresholds = dict.fromkeys(encoding.tiles, _absent_below(model, len(encoding.tiles)))
        thresholds[encoding.whole] = _absent_below(model)
        likeliest = max(all_outputs, key=lambda tile: all_outputs[tile].presence / thresholds[tile])
        presence, threshold = all_outputs[likeliest].presence, thresholds[likeliest]
        if presence < threshold and not self.settings.assume_present:
            return _absent(presence, 1 - presence / threshold)

        def outline(tile: Tile) -> Map:
            logits = _lifted(all_outputs[tile].logits + LOGIT_BIAS)
            logits = self._encoder.outline(tile.features, logits, lambda features: judge(features).logits + LOGIT_BIAS)
            return probability(_lifted(logits + (0 if model is None else model.edge_shift)))

        found = [tile for tile, outputs in all_outputs.items() if outputs.presence >= thresholds[tile]] or [likeliest]
        quality = sum(all_outputs[tile].quality for tile in found) / len(found)
        confidence = quality * min(1, presence / ABSENT_BELOW_AMONG_NEGATIVES)
        return Prediction(
            encoding.join({tile: outline(tile) for tile in found}), confidence, details={"presence": presence}
        )

    def _revised(self, model: Model, chosen: References, workers: Workers) -> Model:
        """Run one round: each reference photo is judged by the others, unless a label says where its object is."""

        def judge(own: int) -> tuple[Array, float]:
            photo = chosen.photos[own]
            if own in chosen.covers:
                return photo.part_means(chosen.covers[own]), float(chosen.covers[own].any())
            outputs = self._judge(model, model.agreement.input_maker(photo, own))
            return outputs.weights(photo), outputs.presence

        weights, presences = zip(*workers.map("comparing", judge, range(len(chosen.photos))), strict=True)
        has_negatives = bool(np.mean(np.array(presences) < PLAIN_NEGATIVE) >= LEAST_NEGATIVES)
        return replace(model, agreement=model.agreement.revised(np.stack(weights)), has_negatives=has_negatives)

    def _corrected(self, model: Model, input_makers: Sequence[tuple[InputMaker, Example]]) -> Model:
        all_inputs = [(make_inputs(model.agreement), example.cover) for make_inputs, example in input_makers]
        samples = [(Sample.of(each, self._select(each).logits), cover) for each, cover in all_inputs]
        return replace(model, correction=Correction.fit(samples)) if samples else model

    def _judge_for(self, model: Model | None, photo: Encoding) -> Callable[[Features], HeadOutputs]:
        """Return what judges the photo, or a tile or a closer crop of it, by the rest of the group."""
        if model is None:
            return _salient
        descriptions = [tile.features.description for tile in (photo.whole, *photo.tiles)]
        own = model.gallery.place_of_any(descriptions, model.duplicate_threshold)
        input_maker = partial(model.agreement.input_maker, own=own)
        return lambda features: self._judge(model, input_maker(features.description))

    def _judge(self, model: Model, make_inputs: InputMaker) -> HeadOutputs:
        inputs = make_inputs(model.agreement)
        outputs = self._select(inputs)
        if model.correction is None:
            return outputs
        logits = outputs.logits + model.correction(Sample.of(inputs, outputs.logits)).reshape(GRID, GRID)
        # Where the labels rule out all that was found, or back what was doubted, presence follows.
        change = np.minimum(_peak(logits), LEAST_PEAK) - np.minimum(_peak(outputs.logits), LEAST_PEAK)
        return HeadOutputs(
            logits, float(probability(log_odds(np.array(outputs.presence), 1e-3) + change)), outputs.quality
        )

    def _select(self, inputs: HeadInputs) -> HeadOutputs:
        logits, verdict = self._cosaliency_head(*(array[None] for array in inputs.arrays))
        # DUTS has few near misses, so the head alone is too ready to accept a motorbike among cars, or the plate
        # under a spoon. The seeds get a extra weight, and the more so the less sure it is.
        verdict[0, 0] += SIMILARITY_WEIGHT * (min(_peak(inputs.by_seeds.similarity), 1.2) - NEUTRAL_SIMILARITY)
        presence, quality = probability(verdict[0]).tolist()
        gain = SEED_WEIGHT * max(0, SURE_QUALITY - quality) * (inputs.by_seeds.own_score - NEUTRAL_SCORE)
        return HeadOutputs(logits[0, 0] + gain.reshape(GRID, GRID).astype(np.float32), presence, quality)


def _absent_below(model: Model | None, tiles: int = 1) -> float:
    if model is None:
        return NOTHING_SALIENT_BELOW
    # Each further tile is one more chance of a false match.
    threshold = ABSENT_BELOW / (ABSENT_BELOW + (1 - ABSENT_BELOW) / max(1, tiles) ** 0.5)
    return max(threshold, ABSENT_BELOW_AMONG_NEGATIVES) if model.has_negatives else threshold


def _absent(presence: float, confidence: float) -> Prediction:
    return Prediction(np.zeros((1, 1), np.float32), confidence, details={"presence": presence})


def _salient(features: Features) -> HeadOutputs:
    return HeadOutputs(features.objectness, presence=float(features.description.objectness.max()), quality=0.5)


def _peak(values: Array) -> float:
    """Return the mean of the three highest patches."""
    return float(np.sort(values, axis=None)[-3:].mean())


def _lifted(logits: Array) -> Array:
    """A photo that has the object gets a mask, however faint the evidence for any one place."""
    return logits + max(0.0, LEAST_PEAK - float(logits.max()))
