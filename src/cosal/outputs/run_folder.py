"""A run's output folder: its maps, its masks and `results.json`."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cosal.errors import UsageError
from cosal.maps import to_8_bit
from cosal.store.files import write_atomically, write_png
from cosal.values import Box, Entry, Result

MANIFEST = "results.json"
FORMAT = 1
KINDS = ("maps", "masks")


@dataclass(frozen=True)
class ImageRecord:
    path: str
    group: str
    name: str
    present: bool
    confidence: float
    box: Box | None
    note: str | None


@dataclass(frozen=True)
class SkippedRecord:
    path: str
    reason: str


class RunFolder:
    def __init__(self, root: Path, kinds: Collection[str], photos: Sequence[Path]) -> None:
        """Refuse a folder in which writing would destroy something that no run made."""
        if unknown := sorted(set(kinds) - set(KINDS)):
            raise UsageError(f"cannot save {unknown[0]!r}: choose from {', '.join(KINDS)}")
        if root.exists() and not root.is_dir():
            raise UsageError(f"{root} is a file, not a folder")
        for folder in (root / kind for kind in KINDS):
            resolved = folder.resolve()
            if any(photo.resolve().is_relative_to(resolved) for photo in photos):
                raise UsageError(f"some inputs lie in {folder}, where outputs go: choose another output folder")
        if not _is_run(root):
            for taken in (root / name for name in (MANIFEST, *kinds)):
                if taken.is_file() or (taken.is_dir() and any(taken.iterdir())):
                    raise UsageError(f"{taken} is not from a cosal run: choose another output folder")
        self.root = root
        self.kinds = kinds

    def write_result(self, entry: Entry, result: Result) -> ImageRecord:
        name = entry.name
        if "maps" in self.kinds:
            write_png(self.root / "maps" / f"{name}.png", to_8_bit(result.map))
        if "masks" in self.kinds:
            write_png(self.root / "masks" / f"{name}.png", result.mask * np.uint8(255))
        confidence = round(result.confidence, 4)
        return ImageRecord(str(result.path), result.group, name, result.present, confidence, result.box, result.note)

    def write_manifest(
        self, method: str, settings: Mapping[str, Any], images: Sequence[ImageRecord], skipped: Sequence[SkippedRecord]
    ) -> None:
        manifest = {
            "format": FORMAT,
            "method": method,
            "settings": settings,
            "images": [asdict(image) for image in images],
            "skipped": [asdict(photo) for photo in skipped],
        }
        write_atomically(self.root / MANIFEST, json.dumps(manifest, indent=1).encode())


def holds_outputs(folder: Path) -> bool:
    """Whether these are some run's maps or masks, which are never taken for photos."""
    return folder.name in KINDS and _is_run(folder.parent)


def _is_run(root: Path) -> bool:
    try:
        manifest = json.loads((root / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(manifest, dict) and manifest.keys() >= {"format", "method", "images", "skipped"}
