"""Make SLIC superpixels, and superpixels nested in Felzenszwalb segments."""

import heapq

import cv2
import numpy as np
from skimage import measure, segmentation

from cosal.core.maps import shape_with_long_side
from cosal.core.types import Array, Pixels, Shape
from cosal.papers.regions.partition import Regions

ANALYSIS_SIDE = 320
NARROWEST_SIDE = 64
MOST_SEGMENTS = 100
SMALLEST_SEGMENT = 200


def analysis_shape(shape: tuple[int, ...]) -> Shape:
    """Return the size at which a photo is cut up. A narrow one is stretched, so no stage needs a case for slivers."""
    height, width = shape_with_long_side(shape, ANALYSIS_SIDE)
    return max(height, NARROWEST_SIDE), max(width, NARROWEST_SIDE)


def to_lab(pixels: Pixels) -> Array:
    """Return CIELAB as float32, with lightness from 0 to 100."""
    return cv2.cvtColor(pixels / np.float32(255), cv2.COLOR_RGB2Lab)


def slic(pixels: Pixels, count: int) -> Regions:
    """Return about `count` compact superpixels."""
    lab = to_lab(pixels)
    # scikit-image stretches its input to [0, 1], and the compactness has to follow.
    compactness = 20 / max(float(np.ptp(lab)), 1)
    labels = segmentation.slic(lab, count, compactness, max_num_iter=5, convert2lab=False, start_label=0)
    return Regions.from_labels(labels)


def coarse_segments(pixels: Pixels) -> Regions:
    """Return at most 100 Felzenszwalb segments of at least 200 pixels."""
    scale = 100.0
    while True:
        labels = segmentation.felzenszwalb(pixels, scale, sigma=0.8, min_size=SMALLEST_SEGMENT)
        if labels.max() < MOST_SEGMENTS:
            return Regions.from_labels(labels)
        scale *= 2


def nest(pixels: Pixels, segments: Regions, superpixels: Regions, count: int) -> Regions:
    """Cut superpixels along the segments, then merge the smallest pieces until `count` are left.

    A piece joins the neighbour of closest colour in its own segment, so no superpixel crosses a segment's edge.
    """
    pieces = Regions.from_labels(measure.label(segments.labels * superpixels.count + superpixels.labels + 1))
    segment = parents(pieces, segments)
    colours, sizes = pieces.mean(to_lab(pixels)), pieces.sizes.copy()
    neighbours: list[set[int]] = [set() for _ in range(pieces.count)]
    for first, second in pieces.pairs[segment[pieces.pairs[:, 0]] == segment[pieces.pairs[:, 1]]].tolist():
        neighbours[first].add(second)
        neighbours[second].add(first)
    owners, left = np.arange(pieces.count), pieces.count
    queue = sorted((size, piece) for piece, size in enumerate(sizes.tolist()))
    while queue and left > count:
        size, piece = heapq.heappop(queue)
        if size != sizes[piece] or not neighbours[piece]:
            continue
        options = sorted(neighbours[piece])
        host = options[((colours[options] - colours[piece]) ** 2).sum(axis=1).argmin()]
        colours[host] = (sizes[host] * colours[host] + size * colours[piece]) / (sizes[host] + size)
        sizes[host] += size
        for other in options:
            neighbours[other].discard(piece)
            if other != host:
                neighbours[other].add(host)
                neighbours[host].add(other)
        neighbours[piece].clear()
        owners[owners == piece] = host
        heapq.heappush(queue, (int(sizes[host]), host))
        left -= 1
    return Regions.from_labels(owners[pieces.labels])


def parents(fine: Regions, coarse: Regions) -> Array:
    """Return, for each fine region, the coarse region that it is nested in."""
    parent = np.empty(fine.count, np.intp)
    parent[fine.labels] = coarse.labels
    return parent
