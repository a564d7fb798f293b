"""Choose the tiles that a group learns from. One stands for each long photo, which so counts as any other does."""

from collections.abc import Mapping, Sequence

import numpy as np

from cosal.consensus.concepts import promise
from cosal.consensus.features import LABEL
from cosal.consensus.gallery import Gallery
from cosal.consensus.projection import packaged_projection
from cosal.consensus.tiles import Encoding, Tile
from cosal.core.maps import resize, resize_mask
from cosal.core.types import Array, Mask
from cosal.networks.sizes import GRID

COMPARED_PHOTOS = 8  # A long photo is compared with this many others, so the time stays linear.
FEW_TILES = 3  # Up to 3:1, a squeezed photo still shows its objects, and a tile may cut one in two.


def choose_tiles(encodings: Sequence[Encoding], labels: Mapping[int, Mask]) -> list[Tile]:
    """Return each ordinary photo whole, and of each long one the tile that best shows the group's object."""
    shown = {index: _labelled_tile(encodings[index], label) for index, label in labels.items() if label.any()}
    options = [[shown[index]] if index in shown else _options(each) for index, each in enumerate(encodings)]
    if all(len(tiles) == 1 for tiles in options):
        return [tiles[0] for tiles in options]
    galleries = [Gallery.of([tile.features.candidates for tile in tiles]) for tiles in options]
    examples = [
        tile.features.labelled(cover_in(tile, encodings[index], labels[index]), packaged_projection())[0]
        for index, tile in shown.items()
    ]
    chosen = []
    for own, (tiles, gallery) in enumerate(zip(options, galleries, strict=True)):
        others = [each.descriptors[LABEL, None] for each in examples] or [
            each.projected for each in (*galleries[own + 1 :], *galleries[:own])
        ]
        nearest = [gallery.similarities(each).max(axis=2) for each in others[:COMPARED_PHOTOS]]
        chosen.append(
            tiles[promise(np.mean(nearest or [np.ones(1)], axis=0), gallery.candidates.standing).max(axis=1).argmax()]
        )
    return chosen


def label_in(tile: Tile, encoding: Encoding, label: Mask) -> Mask:
    return resize_mask(label, encoding.shape)[tile.box.window]


def cover_in(tile: Tile, encoding: Encoding, label: Mask) -> Array:
    """Return the share of each of a tile's patches that its photo's label covers."""
    return resize(label_in(tile, encoding, label).astype(np.float32), (GRID, GRID)).ravel()


def _options(encoding: Encoding) -> list[Tile]:
    if len(encoding.tiles) <= FEW_TILES:
        return [encoding.whole]
    has_long_object = encoding.outgrows_tiles(encoding.whole.features.saliency > 0)
    return [encoding.whole, *encoding.tiles] if has_long_object else list(encoding.tiles)


def _labelled_tile(encoding: Encoding, label: Mask) -> Tile:
    if not encoding.tiles or encoding.outgrows_tiles(label):
        return encoding.whole
    return max(encoding.tiles, key=lambda tile: label_in(tile, encoding, label).sum())
