"""Simulate a user of the review, whose actions are taken from the true instances, or else from the true mask's parts.

It goes through a group least confident first, and mends each photo's boxes that match no true one at an IoU of 0.5.
An action is a click on an object or a near miss, a box, or a key: merge, delete, split, take, add, or "Only this".
One that does not help is undone, and still counts. A missed object gets a click, then a box, and is then given up.
After a number of actions, wherever they have got to, it applies to the group.
"""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

import cosal
from benchmarks.bench import Bench
from benchmarks.data import DataSet
from benchmarks.tables import table
from cosal.consensus.looks import box_ious
from cosal.core.instances import Instance, connected_instances, union
from cosal.core.maps import jaccard
from cosal.core.records import Group, ImageRecord
from cosal.formats.coco import TrueObject, TruePhoto, coco_box, read_truth
from cosal.metrics.detection import SMALLEST, Comparison, score_instances
from cosal.review.assistant import Assistant
from cosal.review.catalogue import Catalogue, key_of
from cosal.review.corrections import NoChangeError
from cosal.review.editor import Edit, Editor
from cosal.review.regions import overlap
from cosal.runs.folder import open_folder

BUDGETS = (1, 3, 5, 10)
PHOTOS = 20  # Of each group.


class Outcome(NamedTuple):
    comparison: Comparison
    jaccard: float


def clicks(bench: Bench) -> Iterator[str]:
    for data in [data for data in bench.sets if data.name in ("pascal", "clutter")] or bench.sets[:1]:
        rows = []
        for with_sam in (True, False):
            groups = [
                bench.once(["actions", data.name, each.name, with_sam], partial(review, data, each, with_sam))
                for each in data.groups
            ]
            stages = [[outcome for group in groups for outcome in group[stage]] for stage in range(len(groups[0]))]
            title = "SAM" if with_sam else "Before SAM is ready"
            rows.append([title, "Instance F1", *(_f1(each) for each in stages)])
            rows.append(["", "Jaccard", *(float(np.mean([i.jaccard for i in each])) for each in stages)])
        headings = ["Outlines", "", "None", *(title for count in BUDGETS for title in (str(count), "applied"))]
        yield table(f"`{data.name}` after simulated actions a group", headings, rows)


def review(data: DataSet, group: Group, with_sam: bool) -> list[list[Outcome]]:
    """Return each photo's outcome at the start, and before and after applying at each budget."""
    truths = {record.path.stem: _truth(data, record) for record in group.records[:PHOTOS]}
    with tempfile.TemporaryDirectory() as scratch:
        (photos := Path(scratch, group.name)).mkdir()
        for record in group.records[:PHOTOS]:
            shutil.copy(record.path, photos)
        cosal.run(photos, output := Path(scratch, "out"), save="masks")
        with open_folder(output) as folder, closing(Assistant(folder, "cpu", None)) as assistant:
            user, corrections, done = _User(assistant, truths, with_sam), assistant.corrections, 0
            stages, actions = [user.outcomes()], user.actions()
            for budget in BUDGETS:
                done += len(list(islice(actions, budget - done)))
                stages.append(user.outcomes())
                with suppress(cosal.UsageError):  # There may be no label.
                    assistant.spread("", "consensus")
                stages.append(user.outcomes())
                if (history := corrections.group_history("")).last:
                    corrections.travel_group("", str(history.revision), -1)
            return stages


class _User:
    def __init__(self, assistant: Assistant, truths: dict[str, list[TrueObject]], with_sam: bool) -> None:
        self._assistant, self._corrections, self._truths = assistant, assistant.corrections, truths
        self._catalogue, self._with_sam = Catalogue(assistant.corrections), with_sam
        self._editor = Editor(assistant.corrections, self._catalogue, assistant.outliner)

    def outcomes(self) -> list[Outcome]:
        def outcome(name: str) -> Outcome:
            found, truth, shape = self._corrections.objects(name), self._truths[name], self._catalogue.shape(name)
            masks = union(found, shape), union((each.mask for each in truth), shape)
            return Outcome(
                Comparison([self._catalogue.usual_class(name)], found, truth, masks[0].size), jaccard(*masks)
            )

        return list(map(outcome, self._truths))

    def actions(self) -> Iterator[None]:
        """Yield after each action."""
        for name in sorted(self._truths, key=lambda name: self._catalogue.card(name)["confidence"]):
            tried: list[dict[str, Any]] = []
            while action := next((each for each in self._options(name) if each not in tried), None):
                tried.append(action)
                if self._with_sam and action["action"] in ("pick", "take"):
                    self._assistant.outliner.embed(self._corrections.records[name])
                before = self._mistakes(name)
                with suppress(NoChangeError):
                    self._perform(name, **action)
                    if sum(map(len, self._mistakes(name))) >= sum(map(len, before)):
                        self._perform(name, action="undo")
                yield

    def _perform(self, name: str, **edit: Any) -> None:
        self._editor.perform(name, Edit(version=self._corrections.version(name), **edit))

    def _mistakes(self, name: str) -> tuple[list[Instance], list[Instance]]:
        """Return the objects that are wrong, and the true ones that are missed, the largest first."""
        wrong, missed = list(self._corrections.objects(name)), []
        for true in sorted(self._truths[name], key=lambda each: (each.is_crowd, -each.mask.area)):
            best = max(wrong, key=partial(_box_iou, true.mask), default=None)
            if true.is_crowd:
                wrong = [each for each in wrong if 2 * overlap(each, true.mask) < each.area]
            elif best and _box_iou(true.mask, best) >= 0.5:
                wrong.remove(best)
            elif true.mask.area >= SMALLEST * np.prod(true.mask.shape):
                missed.append(true.mask)
        return wrong, missed

    def _options(self, name: str) -> Iterator[dict[str, Any]]:
        wrong, missed = self._mistakes(name)
        objects = self._corrections.objects(name)
        for true in missed:
            pieces = [each for each in wrong if 2 * overlap(each, true) > each.area]
            if len(pieces) > 1:
                yield {"action": "merge", "keys": list(map(key_of, pieces))}
            is_covered = any(2 * overlap(each, true) > true.area for each in objects)
            mode = "only" if wrong and len(wrong) == len(objects) else "add"
            for each in self._catalogue.near_misses(name) if mode == "add" else ():
                if _box_iou(true, each) >= 0.5:
                    yield {"action": "take", "keys": [key_of(each)]}
            if mode == "only" or is_covered or not pieces:  # On a marked object, Add only selects.
                yield {
                    "action": "pick",
                    "mode": "split" if is_covered and mode == "add" else mode,
                    "points": [_deepest(true)],
                }
            yield {"action": "pick", "mode": mode, "points": _corners(true).reshape(2, 2).tolist()}
        if len(wrong) == len(objects) > 0 and not missed:
            yield {"action": "absent"}
        for each in wrong:
            yield {"action": "delete", "keys": [key_of(each)]}


def _truth(data: DataSet, record: ImageRecord) -> list[TrueObject]:
    if (path := data.images.with_name("instances.json")).exists():
        [photo] = (each for each in _read_truth(path) if each.file_name == record.file_name)
        return [each for each in photo.objects if each.category == record.group]
    return [
        TrueObject(record.group, coco_box(each), each, False) for each in connected_instances(data.truth(record))[0]
    ]


@cache
def _read_truth(path: Path) -> list[TruePhoto]:
    return read_truth(path)[0]


def _corners(instance: Instance) -> np.ndarray:
    return np.divide(instance.box, instance.shape[::-1] * 2)


def _box_iou(first: Instance, second: Instance) -> float:
    return box_ious(_corners(first)[None], _corners(second)[None]).item()


def _deepest(instance: Instance) -> list[float]:
    depths = cv2.distanceTransform(np.pad(instance.crop, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    place = np.add(np.unravel_index(depths.argmax(), depths.shape)[::-1], instance.box[:2]) + 0.5
    return (place / instance.shape[::-1]).tolist()


def _f1(outcomes: Sequence[Outcome]) -> float:
    photos = [each.comparison for each in outcomes]
    return score_instances(photos, [name for each in photos for name in each.sought]).box.f1
