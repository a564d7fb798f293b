"""Read COCO photos as scenes, from the lists that `python -m training.label_coco` writes."""

import gzip
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image
from pycocotools.mask import decode

from training.scene import Scene, Thing

LIST, CLASSES = "objects.jsonl.gz", "classes.txt"


@dataclass(frozen=True)
class CocoPhoto:
    path: Path
    size: list[int]
    objects: list[dict[str, Any]]
    """These are the ones with a mask, and `class` is a name."""

    def read(self) -> Scene:
        things = []
        for each in self.objects:
            mask = np.ascontiguousarray(decode({"size": self.size, "counts": each["counts"]}))
            if "expected_iou" in each:  # SAM leaves pinholes.
                mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((max(self.size) // 128 | 1,) * 2, np.uint8))
            things.append(Thing(mask > 0, each["class"]))
        photo = Image.open(self.path).convert("RGB").resize(self.size[::-1])
        return Scene(np.array(photo), tuple(things), is_coco=True)


def read_list(folder: Path, photos: Path) -> list[CocoPhoto]:
    """Return the photos of the list in `folder`. Each lies at its `repository` and `path` below `photos`."""
    names = (folder / CLASSES).read_text().splitlines()
    with gzip.open(folder / LIST) as lines:
        return [
            CocoPhoto(
                photos / row["repository"] / row["path"],
                row["size"],
                [each | {"class": names[each["class"]]} for each in row["objects"] if "counts" in each],
            )
            for row in map(json.loads, lines)
        ]
