"""Simulate a reviewer, whose clicks are taken from the true masks.

It goes through a group least confident first, and passes over photos that are right already. It clicks deep inside the
largest error, takes the first outline offered, and undoes a click that did harm. After three clicks it moves on, and
undoes them all if the mask is still poor. Every click counts, undone or not. Then it applies to the group once.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import cv2
import numpy as np

import cosal
from benchmarks.bench import Bench
from benchmarks.data import DataSet
from benchmarks.tables import table
from cosal.core.maps import jaccard
from cosal.core.records import Group
from cosal.core.types import Mask
from cosal.formats.photos import read_photo
from cosal.networks.sam import Sam
from cosal.review.editing import rank_guesses, with_region

BUDGETS = (3, 10)
RIGHT, POOR, WRONG_THING, CLICKS_A_PHOTO = 0.85, 0.6, 0.25, 3


def clicks(bench: Bench) -> Iterator[str]:
    detector, rows = cosal.Detector(), []
    sam = Sam(detector.placement)
    for data in [data for data in bench.sets if data.name in ("pascal", "clutter")] or bench.sets[:1]:
        groups = [
            bench.once(["clicks", data.name, each.name], partial(_review, data, each, detector, sam))
            for each in data.groups
        ]
        rows.append([data.name, *np.hstack(groups).mean(axis=1).tolist()])
    headings = [title for budget in BUDGETS for title in (f"{budget} clicks", f"{budget}, applied")]
    yield table("Jaccard of all photos after some clicks a group", ["Set", "No clicks", *headings], rows)


def _review(data: DataSet, group: Group, detector: cosal.Detector, sam: Sam) -> np.ndarray:
    truths, photos = list(map(data.truth, group.records)), [record.source for record in group.records]
    results = detector.detect(photos)
    masks = [result.mask for result in results]

    def labels_after_each_click() -> Iterator[dict[int, Mask]]:
        labels: dict[int, Mask] = {}
        for index in np.argsort([result.confidence for result in results]).tolist():
            mask, truth, embedding = masks[index], truths[index], None
            for _ in range(CLICKS_A_PHOTO):
                if jaccard(mask, truth) >= RIGHT:
                    break
                embedding = embedding or sam.embed(read_photo(photos[index], 2048).pixels)
                point, mode = _next_click(mask, truth)
                clicked = with_region(mask, rank_guesses(mask, *sam.outline(embedding, point), mode)[0], mode)
                mask = max(mask, clicked, key=partial(jaccard, truth))
                if mask is not masks[index] and jaccard(mask, truth) >= POOR:
                    labels[index] = mask
                yield dict(labels)

    steps, rows = [{}, *islice(labels_after_each_click(), max(BUDGETS))], [masks]
    for labels in (steps[min(budget, len(steps) - 1)] for budget in BUDGETS):
        rows.append([labels.get(index, mask) for index, mask in enumerate(masks)])
        rows.append([result.mask for result in detector.detect(photos, labels)] if labels else masks)
    return np.array([list(map(jaccard, row, truths, strict=True)) for row in rows])


def _next_click(mask: Mask, truth: Mask) -> tuple[np.ndarray, str]:
    errors = {"only": truth} if jaccard(mask, truth) < WRONG_THING else {"add": truth & ~mask, "remove": mask & ~truth}
    depths = {
        mode: cv2.distanceTransform(np.pad(each, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        for mode, each in errors.items()
    }
    mode = max(depths, key=lambda mode: depths[mode].max())
    return np.array([np.unravel_index(depths[mode].argmax(), mask.shape)[::-1]]) / mask.shape[::-1], mode
