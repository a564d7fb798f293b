"""Cut a long photo into overlapping tiles, and join their maps. Squeezed to one square, it would hide its objects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from cosal.consensus.encoder import Encoder, Features
from cosal.consensus.settings import LONGEST_ASPECT
from cosal.core.maps import largest_part_box, reduced, resize
from cosal.core.types import Array, Map, Mask, Pixels, Shape

TILE_ASPECT = 1.5
MOST_TILES = 64  # Beyond that, each tile grows longer.
LONGEST_SIDE = 16384

Window = tuple[slice, slice]
WHOLE: Window = slice(None), slice(None)


@dataclass(frozen=True, eq=False)
class Tile:
    window: Window
    features: Features


@dataclass(frozen=True, eq=False)
class Encoding:
    """An encoding has the features of the whole photo and, if the photo is long, of each of its tiles."""

    shape: Shape
    whole: Tile
    tiles: Sequence[Tile] = ()

    @classmethod
    def of(cls, pixels: Pixels, encoder: Encoder) -> "Encoding":
        height, width = pixels.shape[:2]
        if max(height, width) <= LONGEST_ASPECT * min(height, width):
            return cls((height, width), Tile(WHOLE, encoder.encode(pixels)))
        pixels = reduced(pixels, LONGEST_SIDE)
        shape = pixels.shape[0], pixels.shape[1]
        squeezed = resize(pixels, (min(shape[0], encoder.working_side), min(shape[1], encoder.working_side)))
        tiles = [Tile(window, encoder.encode_compactly(pixels[window])) for window in windows(shape)]
        return cls(shape, Tile(WHOLE, encoder.encode(squeezed)), tiles)

    def join(self, maps: Mapping[Tile, Map]) -> Map:
        """Return the photo's map from those of the tiles that show the object."""
        tiled = [(tile.window, each) for tile, each in maps.items() if tile is not self.whole]
        if not tiled:
            return maps[self.whole]
        joined, whole = stitch(self.shape, tiled), maps.get(self.whole)
        # A tile may not know a slice of a long object for what it is.
        if whole is not None and self.outgrows_tiles(whole > 0.5):
            return np.maximum(joined, resize(whole, self.shape))
        return joined

    def outgrows_tiles(self, mask: Mask) -> bool:
        """Return whether a mask of the whole photo, at any size, has a main part that is longer than a tile."""
        box, axis = largest_part_box(mask), int(np.argmax(self.shape))
        tile = self.tiles[0].window[axis].stop / self.shape[axis]
        return box is not None and box.shape[axis] > tile * mask.shape[axis]


def windows(shape: Shape) -> list[Window]:
    """Return windows along a long photo, each of which overlaps the next by at least half."""
    long, short = max(shape), min(shape)
    half = max(ceil(TILE_ASPECT * short / 2), ceil(long / (MOST_TILES + 1)))
    starts = np.linspace(0, long - 2 * half, ceil(long / half) - 1).round().astype(int).tolist()
    spans = [slice(start, start + 2 * half) for start in starts]
    return [(span, slice(0, short)) if shape[0] > shape[1] else (slice(0, short), span) for span in spans]


def stitch(shape: Shape, maps: Sequence[tuple[Window, Map]]) -> Map:
    """Blend the maps of some tiles into one of the photo. Each counts least near its ends, where it cuts things off."""
    total, weights = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for window, saliency in maps:
        height, width = total[window].shape
        weight = _ramp(height)[:, None] if shape[0] > shape[1] else _ramp(width)
        total[window] += weight * resize(saliency, (height, width))
        weights[window] += weight
    total /= np.maximum(weights, 1)
    return total


def _ramp(length: int) -> Array:
    rising = np.arange(1, length + 1, dtype=np.float32)
    return np.minimum(rising, rising[::-1])
