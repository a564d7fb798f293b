"""Compare the names of files and folders, and know those that data sets use."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

PHOTO_FOLDERS = {"image", "images"}
MASK_FOLDERS = {"mask", "masks", "gt", "gts", "groundtruth", "ground_truth", "binary", "instance", "segmentationobject"}


def folded(name: str) -> str:
    """Return one spelling for all names that macOS or Windows would take for one."""
    return unicodedata.normalize("NFC", name).casefold()


def absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (links keep their names)


def common_folder(paths: Sequence[Path]) -> Path:
    return Path(os.path.commonpath([absolute(folder) for folder in {Path(path).parent for path in paths}]))
