"""Read the DUTS-TR photos, their classes, and the split into training and validation."""

import re
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from cosal.core.types import Array, Pixels

SMALLEST_CLASS = 5
VALIDATION_SHARE = 16  # One class in this many is kept aside.


@dataclass(frozen=True)
class Duts:
    photos: list[Path]
    masks: list[Path]
    classes: list[str]
    """This is each photo's WordNet id, or its own name where it has none."""

    @classmethod
    def find(cls, folder: Path) -> "Duts":
        photos = sorted(folder.glob("**/DUTS-TR-Image/*.jpg"))
        if not photos:
            raise SystemExit(f"{folder} holds no DUTS-TR-Image folder with photos")
        masks = [photo.parent.with_name("DUTS-TR-Mask") / f"{photo.stem}.png" for photo in photos]
        return cls(photos, masks, [re.sub(r"^(n\d{8})_.*", r"\1", photo.stem) for photo in photos])

    def read(self, source: int) -> tuple[Pixels, Array]:
        """Return a photo and its 8-bit mask."""
        photo = Image.open(self.photos[source]).convert("RGB")
        return np.array(photo), np.array(Image.open(self.masks[source]).convert("L").resize(photo.size))

    def split(self, validation: bool) -> list[int]:
        aside = [zlib.crc32(name.encode()) % VALIDATION_SHARE == 0 for name in self.classes]
        return [source for source, is_aside in enumerate(aside) if is_aside == validation]

    def by_class(self, sources: list[int]) -> list[list[int]]:
        members = defaultdict(list)
        for source in sources:
            members[self.classes[source]].append(source)
        return [group for group in members.values() if len(group) >= SMALLEST_CLASS]
