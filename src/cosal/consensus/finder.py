"""The finder marks a model's classes in one photo: its map, its instances, and whether anything is there at all."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from cosal.consensus.class_model import ClassModel
from cosal.consensus.closer import closer_windows
from cosal.consensus.encoder import Encoder, squeezed
from cosal.consensus.evidence import Verdict
from cosal.consensus.joining import join_looks
from cosal.consensus.judge import Judge
from cosal.consensus.looks import FAINTEST, Look, Proposal
from cosal.consensus.model import Model
from cosal.consensus.near_misses import near_misses
from cosal.consensus.partition import partition
from cosal.consensus.seeker import ClassSeeker, Seeker
from cosal.consensus.tiles import Encoding, Tile
from cosal.core.maps import probability
from cosal.core.method import Prediction
from cosal.core.types import Array, Box
from cosal.networks.sizes import SIDE

LEAST_PEAK = 1.5  # In logits.
CLOSER_WEIGHT = 2.0

Sightings = Mapping[Seeker, Verdict]


class Finder:
    def __init__(self, encoder: Encoder, judge: Judge, model: Model | None, encoding: Encoding) -> None:
        """Without a model, what is salient counts as the object."""
        self._encoder, self._model, self._encoding = encoder, model, encoding
        self._tiles, self._saliency = [encoding.whole, *encoding.tiles], Seeker()
        self._seeker = cache(lambda each: ClassSeeker(judge, each, self._tiles))
        self._classes: dict[Seeker, ClassModel] = {}

    def find(self, assume_present: bool, look_closer: bool) -> Prediction:
        # Each further tile is one more chance of a false match.
        seen = {tile: self.sightings(tile, len(self._tiles) if place else 1) for place, tile in enumerate(self._tiles)}
        found = self._decide(seen, assume_present, look_closer)
        missed = near_misses(seen, self._encoding.shape, found.map > 0.5)
        return replace(found, details={**found.details, "near_misses": missed})

    def _decide(self, seen: Mapping[Tile, Sightings], assume_present: bool, look_closer: bool) -> Prediction:
        every = [(tile, seeker, verdict) for tile, each in seen.items() for seeker, verdict in each.items()]
        _, seeker, likeliest = max(every, key=lambda each: each[2].presence, default=(None, self._saliency, None))
        presence = likeliest.presence if likeliest else 0.0
        if likeliest is None or (presence < seeker.least_presence and not assume_present):
            return absent(presence, 1 - presence / seeker.least_presence)
        found: dict[Tile, dict[Seeker, Verdict]] = {}
        for tile, seeker, verdict in every:
            if verdict.presence >= min(seeker.least_presence, presence):
                found.setdefault(tile, {})[seeker] = verdict
        return self.mark(found, look_closer)

    def mark(self, found: Mapping[Tile, Sightings], look_closer: bool) -> Prediction:
        """Outline the classes in the tiles that have them, and join what those show."""
        encoding, looks = self._encoding, [self.look(*each) for each in found.items()]
        seekers = dict.fromkeys(seeker for each in found.values() for seeker in each)
        # A tile may not know a slice of a long object for what it is. Otherwise tiles see more than the whole does.
        if encoding.whole in found and len(found) > 1:
            looks = looks[:1] if encoding.outgrows_tiles(looks[0].logits > 0) else looks[1:]
        if look_closer and not encoding.tiles:
            windows = closer_windows(looks[0].logits > 0, looks[0].distinct().proposals, encoding.shape)
            looks += [self._closer_look(window, found[encoding.whole]) for window in windows]
        is_alone = len(looks) == 1 and not encoding.tiles
        look = looks[0].distinct().moved(Box(0, 0, SIDE, SIDE)) if is_alone else join_looks(looks, encoding.shape)
        saliency = probability(_lifted(look.logits + np.float32(np.mean([each.edge_shift for each in seekers]))))
        verdicts = [verdict for each in found.values() for verdict in each.values()]
        presence, quality = max(each.presence for each in verdicts), float(np.mean([each.quality for each in verdicts]))
        instances = partition(saliency > 0.5, look.proposals, look.stuff)
        return Prediction(saliency, quality * presence, details={"presence": presence}, instances=instances)

    def sightings(self, tile: Tile, chances: int = 1, among: Collection[Seeker] = ()) -> Sightings:
        """Return what each class that may be in a tile says of it. The more chances it had, the less that counts."""
        if (model := self._model) is None:
            return {self._saliency: self._saliency.verdict(tile).discounted(chances**0.5)}
        candidates, sightings = tile.features.candidates, dict[Seeker, Verdict]()
        shares = model.shares(candidates)
        for each in [self._classes[seeker] for seeker in among] or model.contenders(candidates):
            self._classes[seeker := self._seeker(each)] = each
            doubt = (chances * (1 if model.expects(each) else len(model.classes))) ** 0.5
            sightings[seeker] = seeker.verdict(tile).contested(shares[each]).discounted(doubt)
        return sightings

    def look(self, tile: Tile, sightings: Sightings) -> Look:
        """Outline all classes at once. Each object goes to the one that is surest of it."""
        features, verdicts = tile.features, list(sightings.values())
        stuff = [
            Proposal(each.quality, _lifted(seeker.paint(tile, each)), tile.box, seeker.name, each.presence)
            for seeker, each in sightings.items()
        ]
        owners = np.argmax([each.instances * each.presence for each in verdicts], axis=0)
        scores = np.array([verdicts[owner].instances[each] for each, owner in enumerate(owners)])
        proposals = [
            stuff[owners[each]]._replace(score=float(scores[each]), logits=features.masks[each].astype(np.float32))
            for each in np.flatnonzero(scores >= FAINTEST)
        ]
        coarse = np.max([each.logits for each in stuff], axis=0)
        return Look(tile.box, self._encoder.draw(tile.pixels, features, coarse), proposals, stuff)

    def _closer_look(self, window: Box, before: Sightings) -> Look:
        """Look at a crop mirrored, so that it differs from the first look even where the object fills the photo."""
        pixels = squeezed(self._encoding.whole.pixels[window.window])[:, ::-1].copy()
        tile = Tile(window, pixels, self._encoder.encode(pixels))
        seen = self.sightings(tile, among=before)
        presence = max(each.presence for each in seen.values())
        # Whether a class is in the photo was settled by the whole.
        kept = {
            seeker: each._replace(presence=before[seeker].presence)
            for seeker, each in seen.items()
            if each.presence >= min(seeker.least_presence, presence)
        }
        return self.look(tile, kept).mirrored()._replace(weight=CLOSER_WEIGHT * presence + 1e-3)


def absent(presence: float, confidence: float) -> Prediction:
    return Prediction(np.zeros((1, 1), np.float32), confidence, details={"presence": presence})


def _lifted(logits: Array) -> Array:
    """A photo that has the object gets a mask, however faint the evidence for any one place."""
    return logits + max(0.0, LEAST_PEAK - float(logits.max()))
