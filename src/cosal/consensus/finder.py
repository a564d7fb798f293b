"""The finder marks a model's object in one photo: its map, its instances, and whether it is there at all."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cosal.consensus.closer import closer_windows
from cosal.consensus.encoder import Encoder, squeezed
from cosal.consensus.evidence import Verdict
from cosal.consensus.judge import Judge, salient
from cosal.consensus.looks import Look, Proposal, join_logits, join_proposals, without_repeats
from cosal.consensus.model import Model
from cosal.consensus.partition import partition
from cosal.consensus.tiles import Encoding, Tile
from cosal.core.maps import probability
from cosal.core.method import Prediction
from cosal.core.types import Array, Box
from cosal.networks.sizes import SIDE

ABSENT_BELOW = 0.5
NOTHING_SALIENT_BELOW = 0.65  # Some patch of a bare backdrop reaches about 0.5.
LEAST_PEAK = 1.5  # In logits.
CLOSER_WEIGHT = 2.0


class Finder:
    def __init__(self, encoder: Encoder, judge: Judge, model: Model | None, tiles: Sequence[Tile]) -> None:
        """Prepare for the photo that has these tiles. Without a model, what is salient counts as the object."""
        self._encoder, self._judge, self._model = encoder, judge, model
        if model is not None:
            crops = [tile.features.candidates for tile in tiles]
            self._own = model.evidence.gallery.place_of(crops, model.duplicate_threshold)

    def find(self, encoding: Encoding, assume_present: bool, look_closer: bool) -> Prediction:
        verdicts = {tile: self.verdict(tile) for tile in (encoding.whole, *encoding.tiles)}
        least = NOTHING_SALIENT_BELOW if self._model is None else ABSENT_BELOW
        # Each further tile is one more chance of a false match.
        thresholds = dict.fromkeys(encoding.tiles, least / (least + (1 - least) / len(verdicts) ** 0.5))
        margins = {tile: each.presence / thresholds.get(tile, least) for tile, each in verdicts.items()}
        likeliest = max(margins, key=margins.__getitem__)
        presence = verdicts[likeliest].presence
        if margins[likeliest] < 1 and not assume_present:
            return absent(presence, 1 - margins[likeliest])
        found = {tile: each for tile, each in verdicts.items() if margins[tile] >= 1 or tile is likeliest}
        return self.mark(encoding, found, presence, look_closer)

    def mark(self, encoding: Encoding, found: Mapping[Tile, Verdict], presence: float, look_closer: bool) -> Prediction:
        """Outline the object in the tiles that have it, and join what they show."""
        looks = [self.look(*each) for each in found.items()]
        # A tile may not know a slice of a long object for what it is. Otherwise tiles see more than the whole does.
        if encoding.whole in found and len(found) > 1:
            looks = looks[:1] if encoding.outgrows_tiles(looks[0].logits > 0) else looks[1:]
        if look_closer and not encoding.tiles:
            windows = closer_windows(looks[0].logits > 0, looks[0].proposals, encoding.shape)
            looks += [self._closer_look(encoding.whole, window) for window in windows]
        if len(looks) == 1 and not encoding.tiles:
            logits, proposals = (
                looks[0].logits,
                [each._replace(window=Box(0, 0, SIDE, SIDE)) for each in looks[0].proposals],
            )
        else:
            logits, proposals = join_logits(looks, encoding.shape), join_proposals(looks, encoding.shape)
        saliency = probability(_lifted(logits + (self._model.edge_shift if self._model is not None else 0)))
        quality = float(np.mean([each.quality for each in found.values()]))
        instances = partition(saliency > 0.5, proposals, quality)
        instances = [replace(each, score=each.score * presence) for each in instances]
        return Prediction(saliency, quality * presence, details={"presence": presence}, instances=instances)

    def verdict(self, tile: Tile) -> Verdict:
        if self._model is None:
            return salient(tile.features)
        return self._judge.verdict(self._model.evidence, tile.features, self._own)

    def look(self, tile: Tile, verdict: Verdict) -> Look:
        features, logits = tile.features, tile.features.saliency
        if self._model is not None:
            logits = self._judge.paint(self._model.evidence, features, verdict, self._own)
        proposals = [
            Proposal(float(verdict.instances[each]), features.masks[each].astype(np.float32), tile.box)
            for each in without_repeats(verdict.instances, features.masks)
        ]
        return Look(tile.box, self._encoder.draw(tile.pixels, features, _lifted(logits)), proposals)

    def _closer_look(self, whole: Tile, window: Box) -> Look:
        """Look at a crop mirrored, so that it differs from the first look even where the object fills the photo."""
        pixels = squeezed(whole.pixels[window.window])[:, ::-1].copy()
        tile = Tile(window, pixels, self._encoder.encode(pixels))
        verdict = self.verdict(tile)
        look = self.look(tile, verdict)
        proposals = [each._replace(logits=each.logits[:, ::-1].copy()) for each in look.proposals]
        return Look(window, look.logits[:, ::-1].copy(), proposals, CLOSER_WEIGHT * verdict.presence + 1e-3)


def absent(presence: float, confidence: float) -> Prediction:
    return Prediction(np.zeros((1, 1), np.float32), confidence, details={"presence": presence})


def _lifted(logits: Array) -> Array:
    """A photo that has the object gets a mask, however faint the evidence for any one place."""
    return logits + max(0.0, LEAST_PEAK - float(logits.max()))
