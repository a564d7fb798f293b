"""List a COCO folder's objects for training, with COCO's own masks or with SAM's outlines of its boxes."""

import argparse
import gzip
import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as run_lengths

from cosal.core.maps import resize
from cosal.formats.photos import read_photo
from cosal.networks.placement import Placement
from cosal.networks.sam import Sam
from training.coco import CLASSES, LIST

SMALLEST_BOX = 0.0012  # Of the photo. Smaller objects get no mask.


def describe(photo: Path, size: list[int], annotations: list[dict[str, Any]], sam: Sam | None) -> list[dict[str, Any]]:
    """Return each annotation's `class`, its box from 0 to 1, and its mask."""
    embedding, objects = sam and sam.embed(read_photo(photo).pixels), []
    for annotation in annotations:
        left, top, width, height = annotation["bbox"]
        corners = np.array([[left, top], [left + width, top + height]])
        found = {"class": annotation["class"], "box": (corners / size[::-1]).ravel().round(4).tolist()}
        objects.append(found)
        if width * height < SMALLEST_BOX * size[0] * size[1]:
            continue
        if sam:
            logits, scores = sam.outline(embedding, corners / size[::-1])
            mask, window = (
                np.zeros(size, np.uint8, order="F"),
                tuple(map(slice, *corners.round().astype(int)[:, ::-1], strict=True)),
            )
            mask[window] = resize(logits[scores.argmax()], (size[0], size[1]))[window] > 0
            found |= {"counts": run_lengths.encode(mask)["counts"].decode(), "expected_iou": float(scores.max())}
        elif polygons := annotation.get("segmentation"):
            found["counts"] = run_lengths.merge(run_lengths.frPyObjects(polygons, *size))["counts"].decode()
    return objects


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.label_coco", description=__doc__)
    parser.add_argument("annotations", type=Path, help="a COCO instances file")
    parser.add_argument("images", type=Path, help="its photos, below the folder that training gets as --photos")
    parser.add_argument("output", type=Path, help=f"a folder for {LIST} and {CLASSES}")
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--never", type=Path, required=True, help="the COCO ids to leave out, one a line")
    parser.add_argument("--sam", action="store_true", help="outline the boxes with SAM, and ignore COCO's masks")
    arguments = parser.parse_args()
    coco, never = json.loads(arguments.annotations.read_bytes()), set(map(int, arguments.never.read_text().split()))
    numbers = {each["id"]: number for number, each in enumerate(coco["categories"])}
    annotations, sam = defaultdict(list), Sam(Placement()) if arguments.sam else None
    for each in coco["annotations"]:
        if not each.get("iscrowd"):
            annotations[each["image_id"]].append(each | {"class": numbers[each["category_id"]]})
    arguments.output.mkdir(parents=True, exist_ok=True)
    (arguments.output / CLASSES).write_text(
        "".join(f"{each['name'].replace(' ', '_')}\n" for each in coco["categories"])
    )
    with gzip.open(arguments.output / LIST, "wt") as lines:
        for image in coco["images"]:
            # Exported subsets number their photos anew, but keep COCO's id in the file name.
            photo, size = arguments.images / image["file_name"], [image["height"], image["width"]]
            if (number := int(re.findall(r"\d+", photo.stem)[-1])) not in never:
                row = {"id": number, "repository": "", "path": photo.relative_to(arguments.photos).as_posix()}
                objects = describe(photo, size, annotations[image["id"]], sam)
                print(json.dumps(row | {"size": size, "objects": objects}), file=lines)


if __name__ == "__main__":
    main()
