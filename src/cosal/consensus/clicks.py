"""Outline what a click or a box picks, from the candidates that the encoder has found already."""

import cv2
import numpy as np

from cosal.consensus.boxes import SURE, in_pixels
from cosal.consensus.candidates import Trait, ious
from cosal.consensus.encoder import Encoder
from cosal.consensus.features import Features
from cosal.consensus.looks import SAME_OBJECT, Proposal, box_ious
from cosal.consensus.tiles import Tile
from cosal.core.maps import probability, resize
from cosal.core.types import Array, Box
from cosal.networks.sizes import GRID, MASK_GRID, OBJECTS

GUESSES = 3
REPEAT = 0.8  # From this overlap, two guesses are the same.
COARSE = MASK_GRID, MASK_GRID


def guesses_at(encoder: Encoder, tile: Tile, points: Array) -> tuple[Array, Array]:
    """Return guesses as logits over the squeezed photo, and their scores. `points` is one, or a box's corners."""
    features, masks = tile.features, tile.features.masks.astype(np.float32)
    fits, chosen = _fits(masks, points), list[int]()
    scores = fits**2 * np.sqrt(features.candidates.trait(Trait.IOU) * features.candidates.standing)[:OBJECTS]
    overlaps = ious(*[(masks > 0).reshape(OBJECTS, -1).astype(np.float32)] * 2)
    for each in np.argsort(-scores, kind="stable"):
        if len(chosen) < GUESSES and fits[each] >= SAME_OBJECT and overlaps[each, chosen].max(initial=0) < REPEAT:
            chosen.append(each)
    coarse, scores = (masks[chosen], scores[chosen]) if chosen else (_unproposed(features, points)[None], np.ones(1))
    return np.stack([encoder.draw(tile.pixels, features, each) for each in coarse]), scores


def _fits(masks: Array, points: Array) -> Array:
    """Return, from 0 to 1, how well each mask holds a point or fills a box."""
    if len(points) == 1:
        return probability(masks[:, *_cell(points[0], MASK_GRID)])
    bounds = np.array([Proposal(1, each, Box(0, 0, *COARSE)).corners for each in masks])
    return box_ious(bounds, MASK_GRID * points.reshape(1, 4))[:, 0]


def _unproposed(features: Features, points: Array) -> Array:
    """Return coarse logits where no object fits: all of a box, or the piece of a region that a point lies in."""
    if len(points) == 2:
        inside = np.zeros(COARSE, np.float32)
        inside[in_pixels(points, COARSE).window] = 1
    else:
        regions, cell = features.covers[OBJECTS:].reshape(-1, GRID, GRID) > 0, _cell(points[0], GRID)
        _, pieces = cv2.connectedComponents(regions[regions[:, *cell].argmax()].view(np.uint8))
        inside = resize((pieces == pieces[cell]).astype(np.float32), COARSE)
    return SURE * (2 * inside - 1)


def _cell(point: Array, side: int) -> tuple[int, int]:
    column, row = np.minimum(point * side, side - 1).astype(int).tolist()
    return row, column
