"""Pool a network's feature maps over regions, without enlarging them to the photo's size."""

import cv2
import numpy as np

from cosal.core.types import Array
from cosal.papers.regions.partition import Regions


def max_pool(regions: Regions, features: Array) -> Array:
    """Return regions x channels from a rows x columns x channels map, as if it were enlarged by nearest neighbour."""
    cells = features.reshape(-1, features.shape[2])
    return max_over_members(_overlaps(regions, features) > 0, cells)


def mean_pool(regions: Regions, features: Array) -> Array:
    """Do as `max_pool` does, with the mean."""
    if features.shape[0] * features.shape[1] > regions.labels.size / 16:  # A fine map has too many cells to count.
        return regions.mean(cv2.resize(features, regions.labels.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT))
    shares = (_overlaps(regions, features) / regions.sizes[:, None]).astype(np.float32)
    return shares @ features.reshape(-1, features.shape[2])


def max_over_members(members: Array, features: Array) -> Array:
    """Return the maximum features of each row of a boolean sets x items matrix. No set may be empty."""
    return np.stack([features[row].max(axis=0) for row in members])


def _overlaps(regions: Regions, features: Array) -> Array:
    """Return regions x cells: the number of pixels that each region has in each cell of the map."""
    rows, columns = (
        (2 * np.arange(pixels) + 1) * cells // (2 * pixels)
        for pixels, cells in zip(regions.labels.shape, features.shape, strict=False)
    )
    return regions.histogram(rows[:, None] * features.shape[1] + columns, features.shape[0] * features.shape[1])
