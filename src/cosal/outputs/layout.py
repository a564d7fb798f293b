"""Where things lie in a run's output folder."""

from pathlib import Path

from cosal.store.ledger import STATE

MANIFEST = "results.json"
LABELS = "labels"
FOLDERS = ("maps", "masks", "cutouts", "overlays", "colmap", "yolo", "labelme", "report", LABELS)


def holds_outputs(folder: Path) -> bool:
    """Whether some run keeps images here, which are never taken for photos."""
    return folder.name in FOLDERS and (folder.parent / STATE).is_dir()
