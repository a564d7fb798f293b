"""Read and write COCO files."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from cosal.formats.format import Context, Format, Marked, Rendering, Run


class Coco(Format):
    """Masks are run lengths, since COCO's polygons cannot have holes."""

    summary = "coco.json"
    options = ("coco",)

    def render(self, marked: Marked, context: Context) -> Rendering:
        from pycocotools.mask import encode

        annotations, page = [], np.zeros(marked.result.shape, np.uint8, order="F")
        for instance in marked.result.instances:
            left, top, right, bottom = instance.box
            page[top:bottom, left:right] = instance.crop
            runs = {"size": page.shape, "counts": encode(page)["counts"].decode()}
            page[top:bottom, left:right] = 0
            annotations.append(
                {"bbox": [left, top, right - left, bottom - top], "area": instance.area, "segmentation": runs}
            )
        return Rendering({}, annotations)

    def summarize(self, run: Run, fragments: Mapping[str, Any], context: Context) -> bytes:
        images, annotations = [], list[dict[str, Any]]()
        for number, image in enumerate(run.images, 1):
            images.append({"id": number, "file_name": image.file_name, "width": image.width, "height": image.height})
            common = {"image_id": number, "category_id": context.categories[image.category] + 1, "iscrowd": 0}
            for fragment in fragments.get(image.name, []):
                annotations.append({"id": len(annotations) + 1, **common, **fragment, "score": image.confidence})
        categories = [{"id": number + 1, "name": name} for name, number in context.categories.items()]
        about = {"info": {"description": f"Marked by cosal ({run.method})"}, "licenses": []}
        return json.dumps({**about, "categories": categories, "images": images, "annotations": annotations}).encode()
