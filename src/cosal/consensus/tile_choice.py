"""Choose the tiles that a group learns from. One stands for each long photo, which so counts as any other does."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cosal.consensus.description import GRID, PARTS, unit
from cosal.consensus.encoder import Features
from cosal.consensus.gallery import Gallery
from cosal.consensus.seeds import find_seeds, promise
from cosal.consensus.tiles import Encoding, Tile
from cosal.core.maps import resize, resize_mask
from cosal.core.types import Array, Mask

COMPARED_PHOTOS = 8  # A long photo's parts are ranked against this many others, so the time stays linear.
FURTHER_EXAMPLES = 4
FEW_TILES = 3  # Up to 3:1, a squeezed photo still shows its objects, and a tile may cut one in two.


class Example(NamedTuple):
    """An example is one crop of a labelled photo, with its part of the label."""

    features: Features
    label: Mask
    cover: Array
    """This is the share of each patch that the label covers."""

    @classmethod
    def of(cls, tile: Tile, encoding: Encoding, label: Mask) -> "Example":
        part = resize_mask(label, encoding.shape)[tile.window]
        return cls(tile.features, part, resize(part.astype(np.float32), (GRID, GRID)).ravel())


def choose_tiles(encodings: Sequence[Encoding], labels: Mapping[int, Mask]) -> list[Tile]:
    """Return each ordinary photo whole, and of each long one the tile that best shows the group's object."""
    if not any(each.tiles for each in encodings):
        return [each.whole for each in encodings]
    shown = {index: _labelled_tile(encodings[index], label) for index, label in labels.items() if label.any()}
    options = [[shown[index]] if index in shown else _options(each) for index, each in enumerate(encodings)]
    galleries = [Gallery.of([tile.features.description for tile in tiles]) for tiles in options]
    if shown:
        examples = (Example.of(tile, encodings[index], labels[index]) for index, tile in shown.items())
        prototype = np.sum([unit(each.cover @ each.features.description.descriptors) for each in examples], axis=0)
    else:
        prototype = _common_prototype(galleries)
    return [
        tiles[(each.parts @ prototype).max(axis=1).argmax()] for tiles, each in zip(options, galleries, strict=True)
    ]


def examples_in(encoding: Encoding, label: Mask, chosen: Tile) -> list[Example]:
    """Return a labelled photo's chosen tile, then those with most objectness outside the label: what is not meant."""
    others = [Example.of(tile, encoding, label) for tile in encoding.tiles if tile is not chosen]
    others.sort(key=lambda each: -float(each.features.description.objectness @ (1 - each.cover)))
    return [Example.of(chosen, encoding, label), *others[:FURTHER_EXAMPLES]]


def _options(encoding: Encoding) -> list[Tile]:
    if len(encoding.tiles) <= FEW_TILES:
        return [encoding.whole]
    has_long_object = encoding.outgrows_tiles(encoding.whole.features.objectness > 0)
    return [encoding.whole, *encoding.tiles] if has_long_object else list(encoding.tiles)


def _labelled_tile(encoding: Encoding, label: Mask) -> Tile:
    if not encoding.tiles or encoding.outgrows_tiles(label):
        return encoding.whole
    return max(encoding.tiles, key=lambda tile: Example.of(tile, encoding, label).cover.sum())


def _common_prototype(galleries: Sequence[Gallery]) -> Array:
    """Return the mean of the seeds among each photo's most promising parts, from whichever of its tiles."""
    channels = galleries[0].parts.shape[2]
    rows = []
    for own, gallery in enumerate(galleries):
        parts, commonness = gallery.parts.reshape(-1, channels), np.zeros(gallery.areas.size, np.float32)
        for other in [*galleries[own + 1 :], *galleries[:own]][:COMPARED_PHOTOS]:
            commonness += (parts @ other.parts.reshape(-1, channels).T).max(axis=1)
        best = np.argsort(-promise(commonness, gallery.objectness.ravel()), kind="stable")[:PARTS]
        arrays, at = (gallery.parts, gallery.areas, gallery.objectness, gallery.colours), np.divmod(best, PARTS)
        rows.append([array[at] for array in arrays])
    pooled = Gallery(*map(np.stack, zip(*rows, strict=True)))
    return np.tensordot(find_seeds(pooled), pooled.parts, 2)
