"""Where things lie in a run's output folder."""

from pathlib import Path

from cosal.runs.ledger import STATE

MANIFEST = "results.json"
LABELS = "labels"
FOLDERS = ("maps", "masks", "cutouts", "overlays", "colmap", "yolo", "labelme", "report", LABELS)


def holds_outputs(path: Path) -> bool:
    """Whether some run writes here, so that it is not to be taken for photos or labels."""
    return path.name in (*FOLDERS, "coco.json") and (path.parent / STATE).is_dir()
