"""Read the DUTS photos as scenes."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from training.scene import Scene, Thing

SMALLEST_CLASS = 5
SMALLEST_PART = 0.15  # Of the largest. A smaller part of a mask is taken for a piece of an occluded object.


@dataclass(frozen=True)
class Duts:
    photos: list[Path]

    @classmethod
    def find(cls, folder: Path) -> Duts:
        photos = sorted(folder.glob("**/DUTS-T[RE]-Image/*.jpg"))
        if not photos:
            raise SystemExit(f"{folder} holds no DUTS-TR-Image folder with photos")
        return cls(photos)

    @cached_property
    def categories(self) -> list[str]:
        """Return each photo's WordNet id, or its own name where it has none."""
        return [re.sub(r"^(n\d{8})_.*", r"\1", photo.stem) for photo in self.photos]

    @cached_property
    def by_category(self) -> list[list[int]]:
        members = defaultdict(list)
        for source, category in enumerate(self.categories):
            members[category].append(source)
        return list(members.values())

    @cached_property
    def classes(self) -> list[list[int]]:
        return [members for members in self.by_category if len(members) >= SMALLEST_CLASS]

    def read(self, source: int) -> Scene:
        """Return a photo, with each large part of its mask as an object. A small part joins the nearest."""
        path = self.photos[source]
        photo = Image.open(path).convert("RGB")
        masks = path.parent.with_name(path.parent.name.replace("Image", "Mask"))
        mask = np.array(Image.open(masks / f"{path.stem}.png").convert("L").resize(photo.size)) > 127
        _, parts, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
        areas = stats[1:, cv2.CC_STAT_AREA]
        large = 1 + np.flatnonzero(areas >= SMALLEST_PART * areas.max(initial=0))
        masks = [mask] * len(large)
        if len(large) > 1:
            distances = [cv2.distanceTransform((parts != each).view(np.uint8), cv2.DIST_L1, 3) for each in large]
            nearest = np.argmin(distances, axis=0)
            masks = [mask & (nearest == index) for index in range(len(large))]
        return Scene(np.array(photo), tuple(Thing(each, self.categories[source]) for each in masks))
