"""Reduce an 8-bit map and its truth to histograms, from which every measure follows without another pass."""

from dataclasses import dataclass

import cv2
import numpy as np

from cosal.core.types import Array, Mask


@dataclass(frozen=True)
class Counts:
    quadrants: Array
    """These 4 x 2 x 256 pixel counts go by quadrant about the truth's centroid, background or object, and level."""
    values: Array
    """This is what each of the 256 levels stands for, once the map is stretched to [0, 1]."""

    @property
    def classes(self) -> Array:
        """Return the 2 x 256 histograms of background and object."""
        return self.quadrants.sum(axis=0)

    def at_or_above(self, threshold: float) -> Array:
        """Return the false and true positives when the map is cut at one threshold."""
        return self.classes[:, self.values >= threshold].sum(axis=1)

    def at_every_level(self) -> Array:
        """Return 2 x 256 false and true positives, for thresholds from 255 down to 0 on the stretched map."""
        levels = (self.values * 255).astype(np.intp)
        return np.stack([np.bincount(levels, counts, 256)[::-1].cumsum() for counts in self.classes])


def count(saliency: Array, truth: Mask) -> Counts:
    labels = np.ascontiguousarray(truth).view(np.uint8)
    row, column = _cut_point(labels)
    quadrants = np.zeros((4, 2, 256))
    parts = [(rows, columns) for rows in np.s_[:row, row:] for columns in np.s_[:column, column:]]
    for quadrant, part in zip(quadrants, parts, strict=True):
        if labels[part].size:
            quadrant[:] = cv2.calcHist([labels[part], saliency[part]], [0, 1], None, [2, 256], [0, 2, 0, 256])
    values = np.arange(256) / 255
    low, high = values[np.flatnonzero(quadrants.sum(axis=(0, 1)))[[0, -1]]]
    return Counts(quadrants, np.clip((values - low) / (high - low), 0, 1) if high > low else values)


def mean_and_variance(values: Array, counts: Array, correction: int = 0) -> tuple[float, float]:
    total = counts.sum()
    mean = float((counts / total) @ values)
    return mean, float(counts @ (values - mean) ** 2 / max(total - correction, 1))


def _cut_point(labels: Array) -> tuple[int, int]:
    """Return the point just past the rounded centroid, where the S-measure's authors cut."""
    moments = cv2.moments(labels, binaryImage=True)
    area = max(moments["m00"], 1)
    return round(moments["m01"] / area) + 1, round(moments["m10"] / area) + 1
