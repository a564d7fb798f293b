"""A seeker looks for one class in the tiles of one photo."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from cosal.consensus.candidates import Trait
from cosal.consensus.class_model import ClassModel
from cosal.consensus.evidence import Verdict
from cosal.consensus.judge import Judge
from cosal.consensus.tiles import Tile
from cosal.core.maps import probability
from cosal.core.types import Array
from cosal.networks.sizes import OBJECTS


class Seeker:
    """This one has no model, and takes what is salient."""

    name, edge_shift = "", 0.0
    least_presence = 0.65  # Some patch of a bare backdrop reaches about 0.5.

    def verdict(self, tile: Tile) -> Verdict:
        saliency, objectness = (tile.features.candidates.trait(each) for each in (Trait.SALIENCY, Trait.OBJECTNESS))
        presence = float(probability(tile.features.saliency.max()))
        return Verdict(saliency, (saliency * objectness)[:OBJECTS], presence, 0.5)

    def paint(self, tile: Tile, verdict: Verdict) -> Array:
        """Return the object's logits on the masks' grid, supposing that the tile has it."""
        return tile.features.saliency


class ClassSeeker(Seeker):
    least_presence = 0.5

    def __init__(self, judge: Judge, model: ClassModel, tiles: Sequence[Tile]) -> None:
        self.name, self.edge_shift, self._judge, self._evidence = model.name, model.edge_shift, judge, model.evidence
        gallery = model.evidence.gallery
        self._compared = compared = cache(lambda tile: gallery.similarities(tile.features.candidates.descriptors))
        sameness = np.max([gallery.sameness(tile.features.candidates, compared(tile)) for tile in tiles], axis=0)
        self._own = int(np.argmax([*sameness, model.duplicate_threshold]))
        """This is the gallery's closest copy of any tile, or one past its last photo."""

    def verdict(self, tile: Tile) -> Verdict:
        return self._judge.verdict(self._evidence, tile.features, self._own, self._compared(tile))

    def paint(self, tile: Tile, verdict: Verdict) -> Array:
        return self._judge.paint(self._evidence, tile.features, verdict, self._own)
