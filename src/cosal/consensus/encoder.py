"""The encoder describes one photo by itself, and outlines a coarse mask in it."""

import numpy as np

from cosal.consensus.features import Features
from cosal.consensus.projection import packaged_projection
from cosal.core.maps import resize
from cosal.core.types import Array, Pixels
from cosal.networks.backbone import Backbone
from cosal.networks.heads import load_head
from cosal.networks.placement import Placement
from cosal.networks.sizes import GRID, MERGED, SIDE


class Encoder:
    def __init__(self, placement: Placement, merged: int = MERGED) -> None:
        self._backbone = Backbone(GRID, placement, merged)
        self._object_head = load_head("object_head", placement)
        self._mask_decoder = load_head("mask_decoder", placement)
        self._projection = packaged_projection()

    def encode(self, pixels: Pixels) -> Features:
        pixels = squeezed(pixels)
        layers = self._backbone(pixels).features
        proposed = [each[0] for each in self._object_head(layers[None])]
        return Features.of(pixels, layers[-1].reshape(GRID * GRID, -1), proposed, self._projection)

    def draw(self, pixels: Pixels, features: Features, logits: Array) -> Array:
        """Turn logits on the masks' grid into those of the squeezed photo's pixels."""
        hidden = features.hidden.astype(np.float32)
        return self._mask_decoder(squeezed(pixels)[None], hidden[None], logits[None, None])[0][0, 0]


def squeezed(pixels: Pixels) -> Pixels:
    return np.ascontiguousarray(resize(pixels, (SIDE, SIDE)))
