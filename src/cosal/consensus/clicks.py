"""Outline what a click or a box picks, from the objects that the encoder has proposed already."""

import numpy as np

from cosal.consensus.boxes import SURE, in_pixels
from cosal.consensus.candidates import Trait, ious
from cosal.consensus.closer import around
from cosal.consensus.encoder import Encoder
from cosal.consensus.looks import Proposal, box_ious
from cosal.consensus.tiles import Tile
from cosal.core.maps import probability, resize
from cosal.core.types import Array, Box
from cosal.networks.sizes import MASK_GRID, OBJECTS, SIDE

GUESSES = 3
REPEAT = 0.8  # From this overlap, two guesses are the same.


def guesses_at(encoder: Encoder, tile: Tile, points: Array) -> tuple[Array, Array]:
    """Return guesses as logits over the squeezed photo, and their scores. `points` is one, or a box's corners."""
    window, pixels, features = Box(0, 0, SIDE, SIDE), tile.pixels, tile.features
    if (fits := _fits(features.masks, points)).max() < 0.5:  # It may be too small to have been seen.
        corners = around(points[[0, -1]], 0.5)
        window, pixels = in_pixels(corners, (SIDE, SIDE)), pixels[in_pixels(corners, pixels.shape[1::-1]).window]
        features, points = encoder.encode(pixels), (points - corners[0]) / (corners[1] - corners[0])
        fits = _fits(features.masks, points)
    scores = fits**2 * np.sqrt(features.candidates.trait(Trait.IOU) * features.candidates.standing)[:OBJECTS]
    masks, chosen = features.masks.astype(np.float32), list[int]()
    overlaps = ious(*[(masks > 0).reshape(OBJECTS, -1).astype(np.float32)] * 2)
    for each in np.argsort(-scores, kind="stable"):
        if not chosen or (len(chosen) < GUESSES and fits[each] >= 0.5 and overlaps[each, chosen].max() < REPEAT):
            chosen.append(each)
    guesses = np.full((len(chosen), SIDE, SIDE), -SURE, np.float32)
    for guess, each in zip(guesses, chosen, strict=True):
        guess[window.window] = resize(encoder.draw(pixels, features, masks[each]), window.shape)
    return guesses, scores[chosen]


def _fits(masks: Array, points: Array) -> Array:
    """Return, from 0 to 1, how well each mask holds a point or fills a box."""
    if len(points) == 1:
        column, row = np.minimum(points[0] * MASK_GRID, MASK_GRID - 1).astype(int)
        return probability(masks[:, row, column].astype(np.float32))
    bounds = np.array([Proposal(1, each, Box(0, 0, MASK_GRID, MASK_GRID)).corners for each in masks])
    return box_ious(bounds, MASK_GRID * points.reshape(1, 4))[:, 0]
