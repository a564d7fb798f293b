"""Turn an instance's mask into a polygon."""

import cv2
import numpy as np

from cosal.core.instances import Instance
from cosal.core.types import Array


def polygon_of(instance: Instance) -> Array:
    """Return points x 2, as the x and y of pixels. Each hole is joined to the outline by a cut of no width."""
    inside = instance.crop
    contours, tree = cv2.findContours(inside.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    tolerance = max(0.5, max(inside.shape) / 1500)
    rings = [cv2.approxPolyDP(contour, tolerance, True)[:, 0] for contour in contours]
    outline = rings.pop(int(tree[0, :, 3].argmin()))
    if len(outline) < 3:
        right, bottom = inside.shape[1] - 1, inside.shape[0] - 1
        outline = np.array([[0, 0], [right, 0], [right, bottom], [0, bottom]])
    for hole in (ring for ring in rings if len(ring) > 2 and cv2.contourArea(ring) > 4):
        # Taken from the top of the hole to the nearest point, which may lie on an earlier hole.
        near = int(np.square(outline - hole[0]).sum(axis=1).argmin())
        outline = np.vstack([outline[: near + 1], hole, hole[:1], outline[near:]])
    return outline + instance.box[:2]
