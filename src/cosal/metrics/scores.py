"""Take all measures of one image, and summarize them over many."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from cosal.core.maps import jaccard, resize
from cosal.core.types import Array, Mask
from cosal.metrics import measures
from cosal.metrics.counts import count


@dataclass(frozen=True)
class ImageScores:
    numbers: dict[str, float]
    curves: Array
    """These 4 x 256 values are precision, recall, F and E, at thresholds from 255 down to 0."""


@dataclass(frozen=True)
class Scores:
    """These measures cover a set of images, and each runs from 0 to 1. Higher is better, except for `mae`."""

    s_measure: float
    max_f: float
    adaptive_f: float
    max_e: float
    mae: float
    ap: float
    paper_f: float
    jaccard: float
    pixel_accuracy: float
    corloc: float
    images: int
    precision: Array = field(repr=False, compare=False)
    recall: Array = field(repr=False, compare=False)

    def as_dict(self) -> dict[str, float]:
        """Return everything but the curves."""
        return {item.name: getattr(self, item.name) for item in fields(self) if item.repr}


def score_image(saliency: Array, truth: Mask, mask: Mask | None = None) -> ImageScores:
    """Score a uint8 map, and a mask (by default the map cut at 128). Both are resized to the truth's size."""
    shape = (truth.shape[0], truth.shape[1])
    saliency = resize(saliency, shape)
    mask = (saliency if mask is None else resize(mask * np.uint8(255), shape)) >= 128
    counts = count(saliency, truth)
    positives = counts.at_every_level()
    precision, recall = measures.precision_and_recall(counts, positives)
    numbers = {
        "s_measure": measures.s_measure(counts),
        "adaptive_f": measures.adaptive_f(counts),
        "mae": measures.mean_absolute_error(counts),
        "paper_f": measures.paper_f(counts),
        "jaccard": jaccard(mask, truth),
        "pixel_accuracy": float(np.count_nonzero(mask == truth) / truth.size),
        "corloc": float(measures.is_localized(saliency, truth)),
    }
    curves = [precision, recall, measures.f_measure(precision, recall), measures.e_measure(counts, positives)]
    return ImageScores(numbers, np.stack(curves))


def summarize(images: Sequence[ImageScores]) -> Scores:
    """Average over images. The best threshold for F and for E is one for the whole set."""
    precision, recall, f_curve, e_curve = np.mean([image.curves for image in images], axis=0)
    return Scores(
        **{name: float(np.mean([image.numbers[name] for image in images])) for name in images[0].numbers},
        max_f=float(f_curve.max()),
        max_e=min(float(e_curve.max()), 1.0),
        ap=measures.average_precision(precision, recall),
        images=len(images),
        precision=precision,
        recall=recall,
    )
