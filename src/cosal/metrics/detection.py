"""Score instances against the truth, through pycocotools."""

from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from io import StringIO
from typing import Any, NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from cosal.core.instances import Instance
from cosal.formats.classes import class_key
from cosal.formats.coco import TrueObject, coco_box, run_lengths

SMALLEST = 0.002  # True instances under this share of their photo count neither way in F1.
MOST_FOR_AP = 100  # COCO's AP takes so many instances of a photo and class.


class Comparison(NamedTuple):
    """A comparison holds what a run found in one photo, and what is there."""

    sought: Sequence[str]
    """The run looked for these classes."""
    found: Sequence[Instance]
    truth: Sequence[TrueObject]
    pixels: int


@dataclass(frozen=True)
class DetectionScores:
    ap: float
    ap50: float
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class InstanceEvaluation:
    images: int
    ignores_classes: bool
    """It is true if the run has none of the truth's class names."""
    box: DetectionScores
    mask: DetectionScores | None
    """It is None if the truth has a box without a mask."""

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)


def score_instances(photos: Sequence[Comparison], true_classes: Sequence[str]) -> InstanceEvaluation:
    """Score each photo on the classes that the run looked for in it."""
    sought = [{class_key(name) for name in (*each.sought, *(i.category for i in each.found))} for each in photos]
    ignores_classes = set(map(class_key, true_classes)).isdisjoint(set().union(*sought))
    numbers = {key: 0 if ignores_classes else number for number, key in enumerate(sorted(set().union(*sought)))}
    found, truth = [], []
    for image, (photo, keys) in enumerate(zip(photos, sought, strict=True)):
        for each in photo.found:
            # With the largest area, a wrong instance counts however small it is.
            place = {"image_id": image, "category_id": numbers[class_key(each.category)], "area": 1.0}
            found.append(place | {"bbox": coco_box(each), "segmentation": run_lengths(each), "score": each.score})
        for true in (true for true in photo.truth if ignores_classes or class_key(true.category) in keys):
            area = true.mask.area if true.mask else true.box[2] * true.box[3]
            place = {"image_id": image, "category_id": numbers.get(class_key(true.category), 0)}
            outline = {"bbox": true.box, "segmentation": true.mask and run_lengths(true.mask)}
            truth.append(place | outline | {"area": area / photo.pixels, "iscrowd": int(true.is_crowd)})
    sets = len(photos), set(numbers.values()), truth, found
    has_masks = all(each["segmentation"] for each in truth)
    return InstanceEvaluation(
        len(photos), ignores_classes, _scores(*sets, "bbox"), _scores(*sets, "segm") if has_masks else None
    )


def _scores(
    images: int, categories: set[int], truth: Sequence[Mapping[str, Any]], found: Sequence[Mapping[str, Any]], kind: str
) -> DetectionScores:
    def index(annotations: Sequence[Mapping[str, Any]]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": number, "height": 0, "width": 0} for number in range(images)],
            "categories": [{"id": number} for number in categories],
            "annotations": [{**each, "id": number} for number, each in enumerate(annotations, 1)],
        }
        coco.createIndex()
        return coco

    with redirect_stdout(StringIO()):  # pycocotools prints its progress.
        evaluator = COCOeval(index(truth), index(found), kind)
        evaluator.params.areaRng, evaluator.params.maxDets = (
            [[0, np.inf], [SMALLEST, np.inf]],
            [MOST_FOR_AP, len(found) + MOST_FOR_AP],
        )
        evaluator.evaluate()
        evaluator.accumulate()
    curves = evaluator.eval["precision"][..., 0, 0]
    ap, ap50 = (float(each[each >= 0].mean()) if (each >= 0).any() else 0.0 for each in (curves, curves[0]))
    right = claimed = wanted = 0
    for each in evaluator.evalImgs:
        if each and each["aRng"][0] == SMALLEST:
            counts = ~each["dtIgnore"][0].astype(bool)
            right += int(np.count_nonzero(each["dtMatches"][0][counts]))
            claimed, wanted = claimed + int(counts.sum()), wanted + int((each["gtIgnore"] == 0).sum())
    shares = right / max(claimed, 1), right / max(wanted, 1), 2 * right / max(claimed + wanted, 1)
    return DetectionScores(ap, ap50, *shares)
