"""Write files so that a reader never sees half of one."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cosal.core.maps import to_png
from cosal.core.types import Array

DRAFT = ".cosal-draft-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a hidden path to write to, which takes the place of `path` once the block has ended well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{DRAFT}{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def write_png(path: Path, image: Array) -> None:
    write_atomically(path, to_png(image))


def remove_drafts(folder: Path) -> None:
    """Remove the drafts that a killed process left."""
    for draft in folder.glob(f"{DRAFT}*"):
        draft.unlink()


def remove_empty_folders(root: Path, path: str) -> None:
    """Remove the folders between `root` and a file that has left them, as far up as they are empty."""
    with suppress(OSError):
        for folder in Path(path).parents[:-1]:
            (root / folder).rmdir()
