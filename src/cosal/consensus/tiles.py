"""Cut a long photo into overlapping tiles. Squeezed to one square, it would hide its objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from cosal.consensus.encoder import Encoder, squeezed
from cosal.consensus.features import Features
from cosal.consensus.settings import LONGEST_ASPECT
from cosal.core.maps import largest_part_box, reduced
from cosal.core.types import Box, Mask, Pixels, Shape

TILE_ASPECT = 1.5
MOST_TILES = 64  # Beyond that, each tile grows longer.
LONGEST_SIDE = 16384


@dataclass(frozen=True, eq=False)
class Tile:
    box: Box
    """It says where the tile lies in its photo."""
    pixels: Pixels
    features: Features


@dataclass(frozen=True, eq=False)
class Encoding:
    """An encoding has the features of the whole photo and, if the photo is long, of each of its tiles."""

    whole: Tile
    tiles: Sequence[Tile] = ()

    @classmethod
    def of(cls, pixels: Pixels, encoder: Encoder, keep_size: bool) -> Encoding:
        """Encode a photo. With `keep_size`, its pixels stay as they are, for a closer look."""
        pixels = reduced(pixels, LONGEST_SIDE)
        (height, width), square = pixels.shape[:2], squeezed(pixels)
        whole = Tile(Box(0, 0, width, height), pixels if keep_size else square, encoder.encode(square))
        if max(height, width) <= LONGEST_ASPECT * min(height, width):
            return cls(whole)
        boxes = tile_boxes((height, width))
        return cls(whole, [Tile(box, pixels[box.window], encoder.encode(pixels[box.window])) for box in boxes])

    @property
    def shape(self) -> Shape:
        return self.whole.box.shape

    def outgrows_tiles(self, mask: Mask) -> bool:
        """Return whether a mask of the whole photo, at any size, has a main part that is longer than a tile."""
        box, axis = largest_part_box(mask), int(np.argmax(self.shape))
        return box is not None and box.shape[axis] / mask.shape[axis] > self.tiles[0].box.shape[axis] / self.shape[axis]


def tile_boxes(shape: Shape) -> list[Box]:
    """Return boxes along a long photo, each of which overlaps the next by at least half."""
    long, short = max(shape), min(shape)
    half = max(ceil(TILE_ASPECT * short / 2), ceil(long / (MOST_TILES + 1)))
    starts = np.linspace(0, long - 2 * half, ceil(long / half) - 1).round().astype(int).tolist()
    is_tall = shape[0] > shape[1]
    return [Box(0, at, short, at + 2 * half) if is_tall else Box(at, 0, at + 2 * half, short) for at in starts]
