"""Measure one map against its truth. No measure gives NaN."""

import cv2
import numpy as np

from cosal.core.maps import largest_part_box
from cosal.core.types import Array, Box, Mask
from cosal.metrics.counts import Counts, mean_and_variance

BETA_SQUARED = 0.3


def mean_absolute_error(counts: Counts) -> float:
    background, foreground = counts.classes
    return float((background @ counts.values + foreground @ (1 - counts.values)) / counts.classes.sum())


def precision_and_recall(counts: Counts, positives: Array) -> tuple[Array, Array]:
    false, true = positives
    return true / np.maximum(false + true, 1), true / max(counts.classes[1].sum(), 1)


def f_measure(precision: Array, recall: Array) -> Array:
    return (1 + BETA_SQUARED) * precision * recall / np.maximum(BETA_SQUARED * precision + recall, 1e-300)


def adaptive_f(counts: Counts) -> float:
    """Return the F-measure at twice the map's mean (Achanta et al. 2009)."""
    mean, _ = mean_and_variance(counts.values, counts.classes.sum(axis=0))
    return float(f_measure(*precision_and_recall(counts, counts.at_or_above(min(2 * mean, 1)))))


def paper_f(counts: Counts) -> float:
    """Return the SAEF paper's F-measure: at the map's mean plus one deviation, or at its peak if that is lower."""
    levels = counts.classes.sum(axis=0)
    mean, variance = mean_and_variance(counts.values, levels)
    threshold = min(mean + variance**0.5, counts.values[levels > 0].max())
    return float(f_measure(*precision_and_recall(counts, counts.at_or_above(threshold))))


def average_precision(precision: Array, recall: Array) -> float:
    """Return the area under a curve of rising recall, extended flat to recall 0."""
    return float(np.trapezoid(np.r_[precision[0], precision], np.r_[0, recall]))


def e_measure(counts: Counts, positives: Array) -> Array:
    """Return the enhanced-alignment measure (Fan et al. 2018) at each threshold."""
    false, true = positives
    background, foreground = counts.classes.sum(axis=1)
    area = background + foreground
    if not foreground or not background:
        aligned = true if foreground else background - false
    else:
        aligned = np.zeros(len(true))
        outcomes = (1, 1, true), (1, 0, false), (0, 1, foreground - true), (0, 0, background - false)
        for predicted, actual, pixels in outcomes:
            predicted_bias, actual_bias = predicted - (false + true) / area, actual - foreground / area
            alignment = 2 * predicted_bias * actual_bias / (predicted_bias**2 + actual_bias**2)
            aligned += pixels * (1 + alignment) ** 2 / 4
    return aligned / max(area - 1, 1)  # Its authors divide by one pixel less than there are.


def s_measure(counts: Counts) -> float:
    """Return the structure measure (Fan et al. 2017): the mean of an object-aware and a region-aware similarity."""
    background, foreground = counts.classes
    area = counts.classes.sum()
    if not foreground.any() or not background.any():
        return 1 - mean_absolute_error(counts)
    object_aware = sum(
        side.sum() * _object_similarity(values, side)
        for values, side in ((counts.values, foreground), (1 - counts.values, background))
    )
    region_aware = sum(
        quadrant.sum() * _region_similarity(counts.values, quadrant) for quadrant in counts.quadrants if quadrant.any()
    )
    return max(0.0, float(object_aware + region_aware) / float(2 * area))


def _object_similarity(values: Array, counts: Array) -> float:
    mean, variance = mean_and_variance(values, counts, correction=1)
    return 2 * mean / (mean**2 + 1 + variance**0.5)


def _region_similarity(values: Array, quadrant: Array) -> float:
    mean, variance = mean_and_variance(values, quadrant.sum(axis=0))
    true_mean, true_variance = mean_and_variance(np.arange(2), quadrant.sum(axis=1))
    covariance = (np.arange(2) - true_mean) @ quadrant @ (values - mean) / quadrant.sum()
    spread = (mean**2 + true_mean**2) * (variance + true_variance)
    return float(4 * mean * true_mean * covariance / spread) if spread else 1.0


def localize(saliency: Array) -> Box | None:
    """Return the SAEF paper's co-localization box: around the largest part above the mean plus 0.3 deviations."""
    mean, deviation = (value.item() for value in cv2.meanStdDev(saliency))
    threshold = min(mean + 0.3 * deviation, saliency.max().item())
    return largest_part_box(cv2.compare(saliency, threshold, cv2.CMP_GE) > 0) if threshold > 0 else None


def is_localized(saliency: Array, truth: Mask) -> bool:
    """Apply CorLoc's test: the paper's box and that of the truth's largest part overlap by more than half."""
    found, expected = localize(saliency), largest_part_box(truth)
    if found is None or expected is None:
        return found == expected
    shared = Box(*np.maximum(found, expected)[:2], *np.minimum(found, expected)[2:])
    return bool(_area(shared) > 0.5 * (_area(found) + _area(expected) - _area(shared)))


def _area(box: Box) -> int:
    return max(0, box.right - box.left) * max(0, box.bottom - box.top)
