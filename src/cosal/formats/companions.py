"""A companion is the LabelMe file that a review writes beside a mask, to tell its objects and their classes apart.

It bears hashes of the mask and of itself. So a reader knows which of the two someone has changed since.
"""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cosal.formats.images import content_digest

KEY = "cosal"


class Companion(NamedTuple):
    file: Path
    mask_digest: str
    recipe: str
    """It changes whenever its writer would write something else."""
    is_edited: bool
    is_reclassed: bool
    """If so, its classes are its objects' own, and do not name its folder's."""

    @property
    def mask(self) -> Path:
        return self.file.with_suffix(".png")

    def fits_its_mask(self) -> bool:
        return content_digest(self.mask) == self.mask_digest


def companion_path(mask: Path) -> Path:
    return mask.with_suffix(".json")


def as_companion(labelme: Mapping[str, Any], mask_digest: str, recipe: str, is_reclassed: bool) -> bytes:
    stamp = {"mask": mask_digest, "recipe": recipe, "own": _digest(labelme), "reclassed": is_reclassed}
    return json.dumps({**labelme, KEY: stamp}).encode()


def read_companion(file: Path) -> Companion | None:
    """Return the companion that a file is or has. Whoever reads any other JSON file names its faults."""
    with suppress(OSError, ValueError, RecursionError, KeyError, TypeError, AttributeError):
        if file.suffix in (".png", ".json") and (path := companion_path(file)).is_file():
            stamp = (content := json.loads(path.read_bytes())).pop(KEY)
            return Companion(path, stamp["mask"], stamp["recipe"], stamp["own"] != _digest(content), stamp["reclassed"])
    return None


def _digest(labelme: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(labelme, sort_keys=True).encode()).hexdigest()
