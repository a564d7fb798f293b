"""Cut a photo into regions, and take means and histograms over them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from cosal.core.types import Array


@dataclass(frozen=True, eq=False)
class Regions:
    labels: Array
    """It is height x width, from 0 to `count - 1`."""
    sizes: Array
    pairs: Array
    """These are the touching regions, each pair once: pairs x 2."""
    contacts: Array
    """This is the length in pixel sides along which each pair touches."""
    borders: Array
    """It is 4 x regions: the length along the top, bottom, left and right of the photo."""

    @classmethod
    def from_labels(cls, labels: Array) -> Regions:
        """Take any non-negative integers as regions, and renumber them without gaps."""
        sizes = np.bincount(labels.ravel())
        labels = (np.cumsum(sizes > 0) - 1).astype(np.int32)[labels]
        count = np.count_nonzero(sizes)
        first, second = grid_neighbours(labels)
        differ = first != second
        first, second = first[differ].astype(np.int64), second[differ].astype(np.int64)
        codes, contacts = np.unique(np.minimum(first, second) * count + np.maximum(first, second), return_counts=True)
        sides = labels[0], labels[-1], labels[:, 0], labels[:, -1]
        borders = np.stack([np.bincount(side, minlength=count) for side in sides])
        return cls(labels, sizes[sizes > 0], np.column_stack(np.divmod(codes, count)), contacts, borders)

    @property
    def count(self) -> int:
        return len(self.sizes)

    @property
    def on_border(self) -> Array:
        return self.borders.sum(axis=0) > 0

    def mean(self, values: Array) -> Array:
        """Average height x width (x channels) into regions (x channels)."""
        pixels = self.labels.size
        weights = (1 / self.sizes).astype(np.float32)[self.labels.ravel()]
        pooling = sparse.csc_array((weights, self.labels.ravel(), np.arange(pixels + 1)), (self.count, pixels))
        return pooling @ values.reshape(pixels, *values.shape[2:])

    def histogram(self, codes: Array, bins: int) -> Array:
        """Return regions x bins: how many of each region's pixels have each code."""
        cells = self.labels.ravel() * np.int64(bins) + codes.ravel()
        return np.bincount(cells, minlength=self.count * bins).reshape(self.count, bins)

    def centres(self) -> Array:
        """Return regions x 2: mean row and column."""
        return self.mean(np.moveaxis(np.indices(self.labels.shape, np.float32), 0, 2))

    def graph(self, weights: Array | None = None) -> sparse.csr_array:
        """Return the symmetric adjacency matrix, with one weight for each of `pairs` (by default 1)."""
        weights = np.ones(len(self.pairs)) if weights is None else weights
        upper = sparse.coo_array((weights, tuple(self.pairs.T)), (self.count, self.count))
        return (upper + upper.T).tocsr()


def grid_neighbours(image: Array) -> tuple[Array, Array]:
    """Return the values at the two ends of each link of the 4-connected pixel grid."""
    channels = image.shape[2:]
    first = np.concatenate([image[:, :-1].reshape(-1, *channels), image[:-1].reshape(-1, *channels)])
    second = np.concatenate([image[:, 1:].reshape(-1, *channels), image[1:].reshape(-1, *channels)])
    return first, second
