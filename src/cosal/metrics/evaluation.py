"""Score a folder of predictions against a folder of true masks."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from cosal.core.errors import UsageError
from cosal.core.workers import Progress, Workers
from cosal.formats.groups import find_counterparts, find_groups
from cosal.formats.layout import MANIFEST
from cosal.formats.masks import read_map, read_mask
from cosal.formats.names import PHOTO_FOLDERS
from cosal.metrics import ImageScores, Scores, score_image, summarize


@dataclass(frozen=True)
class Evaluation:
    overall: Scores
    groups: dict[str, Scores]

    def as_dict(self) -> dict[str, Any]:
        groups = {name: scores.as_dict() for name, scores in self.groups.items()}
        return {**self.overall.as_dict(), "groups": groups}


def score_folder(predictions: Path, truth: Path, progress: Progress) -> Evaluation:
    """Score every mask below `truth`. `predictions` mirrors it with maps, or is a run's output folder."""
    if not truth.is_dir():
        raise UsageError(f"{truth} is neither a folder of masks nor a COCO file")
    groups = find_groups([truth])
    records = [record for group in groups for record in group.records]
    names = [record.name for record in records]
    saved = [predictions / kind for kind in ("maps", "masks") if (predictions / kind).is_dir()]
    folders = saved if saved and (predictions / MANIFEST).exists() else [predictions]
    maps, *masks = (find_counterparts(names, _below_photo_folder(folder, truth), "prediction") for folder in folders)

    def score(index: int) -> ImageScores:
        mask = read_mask(masks[0][index]) if masks else None
        return score_image(read_map(maps[index]), read_mask(records[index].source), mask)

    images = list(Workers(progress).map("scoring", score, range(len(records))))
    remaining = iter(images)
    by_group = {group.name: summarize(list(islice(remaining, len(group.records)))) for group in groups}
    return Evaluation(summarize(images), by_group)


def _below_photo_folder(folder: Path, truth: Path) -> Path:
    """A run on a benchmark's root has `images` as its one top level, which the true masks lack."""
    children = list(folder.glob("[!.]*"))
    is_root = len(children) == 1 and children[0].name.lower() in PHOTO_FOLDERS
    return children[0] if is_root and not (truth / children[0].name).exists() else folder
