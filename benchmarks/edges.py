"""Measure the edges of masks and cut-outs: alpha against true alpha, outlines against true ones, and stray pieces."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import cosal
from benchmarks.bench import Bench
from benchmarks.data import DataSet
from benchmarks.default_method import QUALITIES
from benchmarks.inputs import enlarged
from benchmarks.tables import table
from cosal.core.maps import outline_of
from cosal.core.types import Mask
from cosal.formats.masks import read_map

TOLERANCE = 0.008  # Of the photo's diagonal, as in DAVIS.


def edges(bench: Bench) -> Iterator[str]:
    sets, rows = {each.name: each for each in bench.sets}, []
    for data in filter(None, [sets.get("hair")]):
        errors = (bench.once(["alpha", data.name, each], partial(_alpha_error, data, each)) for each in QUALITIES)
        rows.append([f"`{data.name}`: mean error of alpha", *errors])
    for data in filter(None, map(sets.get, ("icoseg", "davis"))):
        rows.append([f"`{data.name}`: boundary F", bench.once(["boundary", data.name], partial(_mean_f, data)), ""])
    pieces = bench.once(["pieces"], partial(_pieces, enlarged(bench, 12, 6)))
    rows.append(["Pieces an instance, in noisy photos of 6 megapixels", f"{pieces:.1f}", ""])
    yield table("Edges", ["", *QUALITIES], rows)


def boundary_f(mask: Mask, truth: Mask) -> float:
    """Return the F-measure of two outlines (Perazzi et al. 2016)."""
    outlines = [outline_of(each) & each for each in (mask, truth)]
    if not all(each.any() for each in outlines):
        return float(outlines[0].any() == outlines[1].any())
    distances = [cv2.distanceTransform((~each).view(np.uint8), cv2.DIST_L2, 5) for each in outlines]
    reach = np.ceil(TOLERANCE * np.hypot(*truth.shape))
    precision, recall = (np.mean(far[own] <= reach) for own, far in zip(outlines, distances[::-1], strict=True))
    return float(2 * precision * recall / max(precision + recall, 1e-9))


def _alpha_error(data: DataSet, quality: str) -> float:
    """Score the pixels within three of one whose true alpha lies between 0.02 and 0.98."""
    errors = []
    for record, result in zip(data.records, cosal.detect(data.images, quality=quality), strict=True):
        truth = read_map(data.truths[record.name]) / 255
        near = cv2.dilate(np.uint8((truth > 0.02) & (truth < 0.98)), np.ones((7, 7), np.uint8)) > 0
        errors.append(np.abs(result.alpha - truth)[near].mean())
    return float(np.mean(errors))


def _mean_f(data: DataSet) -> float:
    pairs = zip(data.records, cosal.detect(data.images), strict=True)
    return float(np.mean([boundary_f(result.mask, data.truth(record)) for record, result in pairs]))


def _pieces(photos: Path) -> float:
    instances = [each for result in cosal.detect(photos) for each in result.instances]
    return float(np.mean([cv2.connectedComponents(each.crop.view(np.uint8))[0] - 1 for each in instances]))
