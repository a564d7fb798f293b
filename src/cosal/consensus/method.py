"""Run the consensus method from end to end."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cosal.consensus.encoder import Encoder
from cosal.consensus.finder import Finder, absent
from cosal.consensus.group import Group
from cosal.consensus.judge import Judge
from cosal.consensus.model import LITTLE_SHARED_BELOW, NOTHING_SHARED_BELOW, Model
from cosal.consensus.projection import packaged_projection
from cosal.consensus.references import References, reference_options
from cosal.consensus.settings import ConsensusSettings
from cosal.consensus.tile_choice import choose_tiles, cover_in, label_in
from cosal.consensus.tiles import Encoding, Tile
from cosal.core.maps import jaccard, resize_mask
from cosal.core.method import Photo, Prediction
from cosal.core.types import Mask
from cosal.core.workers import Workers
from cosal.networks.placement import Placement
from cosal.networks.sizes import MERGED, SIDE

MOST_OUTLINED = 6  # So many labels say how wide the edges lie.
EDGE_SHIFTS = np.linspace(-3, 3, 13).tolist()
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

    def fit(self, encodings: Sequence[Encoding], labels: Mapping[int, Mask], workers: Workers) -> Model | None:
        """Return the group's model, which is falsy if they share no object, or None if there is nothing to compare."""
        tiles = choose_tiles(encodings, labels)
        covers = {index: cover_in(tiles[index], encodings[index], label) for index, label in labels.items()}
        shows_object = {index: bool(cover.any()) for index, cover in covers.items()}

        def fitted(references: References) -> Model | None:
            known = {place: covers[index] for place, index in enumerate(references.indices) if index in covers}
            group = Group.of([tiles[index].features for index in references.indices], known, packaged_projection())
            if (choice := self._judge.choose(group)) is None:
                return None
            evidence = self._judge.settle(group, choice[0], self.settings.rounds, workers)
            return Model(evidence, references.duplicate_threshold, choice[1])

        model, photos = None, [tile.features.candidates for tile in tiles]
        for references in reference_options(photos, shows_object, self.settings.references):
            if model is None or model.shared < LITTLE_SHARED_BELOW:
                model = fitted(references)
        shown = [index for index in labels if shows_object[index]][:MOST_OUTLINED]
        examples = [(tiles[index], label_in(tiles[index], encodings[index], labels[index])) for index in shown]
        return replace(model, edge_shift=self._edge_shift(model, examples)) if model and examples else model

    def predict(self, model: Model | None, encoding: Encoding) -> Prediction:
        assume_present = self.settings.assume_present
        if model is not None and not model and not assume_present:
            return replace(absent(0.0, 1 - model.shared / NOTHING_SHARED_BELOW), note=NOTHING_SHARED)
        finder = Finder(self._encoder, self._judge, model, [encoding.whole, *encoding.tiles])
        found = finder.find(encoding, assume_present, look_closer=self._is_best)
        if model is None:
            return replace(found, note=NO_EVIDENCE)
        if model.shared < LITTLE_SHARED_BELOW:
            return replace(found, confidence=found.confidence * model.shared, note=LITTLE_SHARED)
        return found

    def _edge_shift(self, model: Model, examples: Sequence[tuple[Tile, Mask]]) -> float:
        """Return what to add to the pixels' logits, so that edges lie as wide or as tight as in the labels."""
        gains = -0.005 * np.square(EDGE_SHIFTS)
        for tile, label in examples:
            finder, label = Finder(self._encoder, self._judge, model, [tile]), resize_mask(label, (SIDE, SIDE))
            logits = finder.look(tile, finder.verdict(tile)).logits
            gains += [jaccard(logits > -shift, label) for shift in EDGE_SHIFTS]
        return float(EDGE_SHIFTS[gains.argmax()])
