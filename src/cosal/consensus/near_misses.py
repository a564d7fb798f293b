"""Near misses are the objects that scored just too low to be marked. A review offers them."""

from collections.abc import Mapping

import numpy as np

from cosal.consensus.evidence import Verdict
from cosal.consensus.looks import SAME_OBJECT, without_repeats
from cosal.consensus.seeker import Seeker
from cosal.consensus.tiles import Tile
from cosal.core.instances import Instance
from cosal.core.maps import resize, resize_mask
from cosal.core.types import Box, Mask, Shape
from cosal.networks.sizes import MASK_GRID

MOST = 8  # More would hide the photo.
SHORT_SIDE = 3 * MASK_GRID


def near_misses(seen: Mapping[Tile, Mapping[Seeker, Verdict]], shape: Shape, marked: Mask) -> list[Instance]:
    """Return the best objects that lie mostly outside a mask of any size, in a small copy of the photo."""
    scale = SHORT_SIDE / min(shape)
    small = round(scale * shape[0]), round(scale * shape[1])
    offers = []
    for tile, sightings in seen.items():
        if sightings:
            names, scores = [each.name for each in sightings], np.array([i.instances for i in sightings.values()])
            chances = scores * [[each.presence] for each in sightings.values()]
            masks = tile.features.masks.reshape(scores.shape[1], -1) > 0
            best, owners = chances.max(axis=0), chances.argmax(axis=0)
            offers += [(float(best[each]), names[owners[each]], tile, each) for each in without_repeats(best, masks)]
    taken, found = resize_mask(marked, small).copy(), list[Instance]()
    for score, name, tile, each in sorted(offers, key=lambda offer: -offer[0]):
        window, mask = Box(*(round(scale * edge) for edge in tile.box)), np.zeros(small, bool)
        mask[window.window] = resize(tile.features.masks[each].astype(np.float32), window.shape) > 0
        if len(found) < MOST and np.count_nonzero(mask & taken) < SAME_OBJECT * np.count_nonzero(mask):
            found += filter(None, [Instance.of(mask, name, score)])
            taken |= mask
    return found
