"""Blur in many dimensions, in linear time, on the permutohedral lattice (Adams et al. 2010)."""

import numpy as np
from numba import njit
from scipy import sparse

from cosal.core.types import Array


class Lattice:
    """It approximates sum_j exp(-|p_i - p_j|^2 / 2) * value_j, up to one constant factor."""

    def __init__(self, points: Array) -> None:
        """`points` is count x dimensions, in units of the Gaussian's deviation."""
        count, dimensions = points.shape
        lifted = points @ _lifting(dimensions).T
        # A vertex is named by its first coordinates, packed into one integer, with room for its neighbours.
        spans = np.ptp(lifted[:, :-1], axis=0) + 4 * (dimensions + 2)
        if np.log2(spans).sum() > 62:
            raise ValueError("the points are too far apart for the lattice: use a wider Gaussian")
        strides = np.r_[np.cumprod([1, *spans[:-1].astype(np.int64)]), 0]
        names, weights = _enclosing_simplices(lifted, strides)
        vertices, columns = np.unique(names.ravel(), return_inverse=True)
        rows = np.arange(count + 1) * (dimensions + 1)
        self._slice = sparse.csr_array((weights.ravel(), columns, rows), (count, len(vertices)))
        steps = (dimensions + 1) * strides - strides.sum()
        self._neighbours = [(_find(vertices, vertices + step), _find(vertices, vertices - step)) for step in steps]

    def blur(self, values: Array) -> Array:
        splatted = np.append(self._slice.T @ values, np.float32(0))  # The extra zero is every missing neighbour.
        for ahead, behind in self._neighbours:
            splatted[:-1] += (splatted[ahead] + splatted[behind]) / 2
        return self._slice @ splatted[:-1]


def _lifting(dimensions: int) -> Array:
    """Return an orthogonal basis of the plane whose coordinates sum to 0, scaled so that the blur has deviation 1."""
    index = np.arange(1, dimensions + 1)
    basis = np.triu(np.ones((dimensions + 1, dimensions)))
    basis[index, index - 1] = -index
    return basis / np.sqrt(index * (index + 1)) * (dimensions + 1) * np.sqrt(2 / 3)


@njit(cache=True, nogil=True)
def _enclosing_simplices(lifted: Array, strides: Array) -> tuple[Array, Array]:
    """Return, for each point, the names of the vertices around it and its barycentric weights."""
    count, size = lifted.shape
    names, weights = np.empty((count, size), np.int64), np.zeros((count, size), np.float32)
    corner, rank = np.empty(size, np.int64), np.empty(size, np.int64)
    for point in range(count):
        for axis in range(size):
            corner[axis] = round(lifted[point, axis] / size) * size
        rank[:] = corner.sum() // size
        for axis in range(size):
            for other in range(axis):
                smaller = lifted[point, axis] - corner[axis] <= lifted[point, other] - corner[other]
                rank[axis if smaller else other] += 1
        name = 0
        for axis in range(size):
            # Rounding may have left the plane; the axes that were rounded furthest move back.
            wrap = size if rank[axis] < 0 else -size if rank[axis] >= size else 0
            rank[axis] += wrap
            corner[axis] += wrap
            offset = (lifted[point, axis] - corner[axis]) / size
            weights[point, size - 1 - rank[axis]] += offset
            weights[point, (size - rank[axis]) % size] -= offset
            name += corner[axis] * strides[axis]
        weights[point, 0] += 1
        for vertex in range(size):
            names[point, vertex] = name
            for axis in range(size):
                name += strides[axis] * (1 - size if rank[axis] == size - 1 - vertex else 1)
    return names, weights


def _find(vertices: Array, wanted: Array) -> Array:
    """Return indices into the sorted `vertices`, or one past their end for what is not there."""
    places = np.minimum(np.searchsorted(vertices, wanted), len(vertices) - 1)
    return np.where(vertices[places] == wanted, places, len(vertices))
