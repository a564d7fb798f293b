"""Split a mask into the instances that data sets list."""

from dataclasses import dataclass

import cv2
import numpy as np

from cosal.maps import mask_to_box
from cosal.values import Array, Box, Mask

# A speck is below both: this share of the photo, and this share of the mask's largest part.
SPECK_OF_PHOTO, SPECK_OF_LARGEST = 0.0005, 0.1


@dataclass(frozen=True, eq=False)
class Instance:
    box: Box
    area: int
    inside: Mask
    """Within its box."""

    def polygon(self) -> Array:
        """Points x 2, as the x and y of pixels. Each hole is joined to the outline by a cut of no width."""
        contours, tree = cv2.findContours(self.inside.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        tolerance = max(0.5, max(self.inside.shape) / 1500)
        rings = [cv2.approxPolyDP(contour, tolerance, True)[:, 0] for contour in contours]
        outline = rings.pop(int(tree[0, :, 3].argmin()))
        if len(outline) < 3:
            right, bottom = self.inside.shape[1] - 1, self.inside.shape[0] - 1
            outline = np.array([[0, 0], [right, 0], [right, bottom], [0, bottom]])
        for hole in (ring for ring in rings if len(ring) > 2 and cv2.contourArea(ring) > 4):
            # Taken from the top of the hole to the nearest point, which may lie on an earlier hole.
            near = int(np.square(outline - hole[0]).sum(axis=1).argmin())
            outline = np.vstack([outline[: near + 1], hole, hole[:1], outline[near:]])
        return outline + self.box[:2]


def find_instances(mask: Mask) -> list[Instance]:
    """The mask's 8-connected parts, largest first, without specks."""
    whole = mask_to_box(mask)
    if whole is None:
        return []
    window = mask[whole.top : whole.bottom, whole.left : whole.right].view(np.uint8)
    _, parts, statistics, _ = cv2.connectedComponentsWithStats(window)
    areas = statistics[1:, cv2.CC_STAT_AREA]
    least = min(SPECK_OF_PHOTO * mask.size, SPECK_OF_LARGEST * areas.max())
    instances = []
    for part in 1 + np.argsort(-areas, kind="stable")[: np.count_nonzero(areas >= least)]:
        x, y, width, height, area = statistics[part].tolist()
        box = Box(whole.left + x, whole.top + y, whole.left + x + width, whole.top + y + height)
        instances.append(Instance(box, area, parts[y : y + height, x : x + width] == part))
    return instances
