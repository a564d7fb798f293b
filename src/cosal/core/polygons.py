"""Turn an instance's mask into polygons. Each is points x 2, as x and y.

In pixel coordinates, which LabelMe uses, a point is a pixel's index and the outline belongs to the object.
In edge coordinates, which COCO uses, pixel (0, 0) is the square from (0, 0) to (1, 1).
"""

from collections import defaultdict
from collections.abc import Callable

import cv2
import numpy as np

from cosal.core.instances import Instance
from cosal.core.types import Array, Mask

SLIVER = 0.25  # A line gets this width, which neither rounding nor truncation carries into the next pixel.
FINEST = 0.3  # An outline that moves by less than this leaves nearly every pixel on its side.
PINHOLE = 2e-4  # A hole below this share of its instance is filled. A noisy photo's mask can have thousands.

Contours = list[list[Array]]
"""Each connected part has its outline, and then its holes."""


def polygon_of(instance: Instance) -> Array:
    """Return one polygon in pixel coordinates. Cuts of no width join its parts and its holes."""
    polygon, *others = polygons_of(instance)
    for part in others:
        near = _nearest(polygon, part.mean(axis=0))
        polygon = _spliced(polygon, near, polygon[near], np.roll(part, -_nearest(part, polygon[near]), axis=0))
    return polygon


def polygons_of(instance: Instance) -> list[Array]:
    """Return a polygon for each connected part, in pixel coordinates."""
    parts = _contours(instance.crop, PINHOLE * instance.area)
    return [polygon + instance.box[:2] for polygon in _polygons(parts, _tolerance(instance, parts))]


def edge_polygons_of(instance: Instance, is_faithful: Callable[[list[Array]], bool]) -> list[Array]:
    """Return a polygon for each connected part, in edge coordinates.

    `is_faithful` judges simplified polygons, measured from the box's corner. Failing that, they follow every pixel.
    """
    # At twice the size, each outline pixel lies against one corner of a true pixel.
    doubled = cv2.resize(instance.crop.view(np.uint8), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)

    def outlines(least_hole: float) -> Contours:
        return [[_corners((ring + 1) // 2) for ring in part] for part in _contours(doubled, 4 * least_hole)]

    parts = outlines(PINHOLE * instance.area)
    smooth = [[_without_steps(ring) for ring in part] for part in parts]
    tries = (_polygons(smooth, tolerance) for tolerance in (_tolerance(instance, parts), FINEST))
    polygons = next(filter(is_faithful, tries), None) or _polygons(outlines(0), 0)
    return [polygon + instance.box[:2] for polygon in polygons]


def has_area(points: Array) -> bool:
    """Return whether the points are more than a dot or a straight line."""
    if len(points) < 3:
        return False
    offsets = points - points[0]
    x, y = offsets[np.abs(offsets).sum(axis=1).argmax()]
    return bool(np.abs(offsets @ (y, -x)).max() > 1e-9)


def _contours(mask: Mask, least_hole: float) -> Contours:
    contours, tree = cv2.findContours(mask.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    parts: dict[int, list[Array]] = defaultdict(list)
    for index, (contour, parent) in enumerate(zip(contours, tree[0, :, 3].tolist(), strict=True)):
        if parent < 0:
            parts[index].insert(0, contour[:, 0])
        elif cv2.contourArea(contour) >= least_hole:
            parts[parent].append(contour[:, 0])
    return list(parts.values())


def _tolerance(instance: Instance, parts: Contours) -> float:
    """Return how many pixels an outline may move. That grows with the object, unless the object is thin."""
    perimeter = sum(cv2.arcLength(ring.astype(np.float32), True) for part in parts for ring in part)
    return float(max(0.5, min(max(instance.box.shape) / 1500, instance.area / (100 * perimeter + 1))))


def _corners(ring: Array) -> Array:
    """Return only the points at which a ring of level and upright edges turns."""
    ring = ring[(ring != np.roll(ring, 1, axis=0)).any(axis=1)]
    directions = np.sign(ring - np.roll(ring, 1, axis=0))
    return ring[(directions != np.roll(directions, -1, axis=0)).any(axis=1)]


def _without_steps(corners: Array) -> Array:
    """Return a ring that runs through the middle of each one-pixel step, so that it leans neither in nor out."""
    following = np.roll(corners, -1, axis=0)
    is_long = np.abs(following - corners).sum(axis=1) > 1
    is_sharp = is_long & np.roll(is_long, 1)
    is_side = is_sharp & np.roll(is_sharp, -1)
    return np.stack([corners, (corners + following) / 2], axis=1)[np.stack([is_sharp, ~is_side], axis=1)]


def _simplified(ring: Array, tolerance: float) -> Array:
    fewer = cv2.approxPolyDP(ring.astype(np.float32), tolerance, True)[:, 0]
    return fewer if has_area(fewer) else ring


def _polygons(parts: Contours, tolerance: float) -> list[Array]:
    polygons = []
    for part in parts:
        polygon, *holes = (_simplified(ring, tolerance).astype(float) for ring in part)
        polygon = polygon if has_area(polygon) else _widened(polygon)
        # From the top down, so that no cut crosses a hole that is still to come.
        for hole in sorted(holes, key=lambda hole: hole[:, 1].min()):
            polygon = _with_hole(polygon, np.roll(hole, -hole[:, 1].argmin(), axis=0))
        polygons.append(polygon)
    return polygons


def _widened(line: Array) -> Array:
    """Return a sliver along a dot or a straight line, since tools drop a polygon without area."""
    start, end = np.array(min(line.tolist())), np.array(max(line.tolist()))
    end = end + (SLIVER, 0) if (start == end).all() else end  # noqa: RUF005 (it is an array)
    across = np.array((SLIVER, 0) if start[0] == end[0] else (0, SLIVER))
    return np.array([start, end, end + across, start + across])


def _with_hole(polygon: Array, hole: Array) -> Array:
    """Join a hole to the edge straight above its first point, so that the cut stays inside the object."""
    (x, y), following = hole[0], np.roll(polygon, -1, axis=0)
    edges = np.flatnonzero(((polygon[:, 0] - x) * (following[:, 0] - x) <= 0) & (polygon[:, 0] != following[:, 0]))
    start, step = polygon[edges], following[edges] - polygon[edges]
    heights = start[:, 1] + (x - start[:, 0]) * step[:, 1] / step[:, 0]
    if not (heights <= y).any():
        near = _nearest(polygon, hole[0])
        return _spliced(polygon, near, polygon[near], hole)
    best = np.where(heights <= y, heights, -np.inf).argmax()
    return _spliced(polygon, edges[best], np.array([x, heights[best].round(1)]), hole)


def _spliced(polygon: Array, index: int, junction: Array, ring: Array) -> Array:
    """Return the polygon with a detour round `ring`, from a junction on the edge that starts at `index`."""
    before = polygon[: index + (junction != polygon[index]).any()]
    return np.vstack([before, junction, ring, ring[0], junction, polygon[index + 1 :]])


def _nearest(points: Array, point: Array) -> int:
    return int(np.square(points - point).sum(axis=1).argmin())
