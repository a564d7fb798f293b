"""This is where things lie in a run's output folder."""

from pathlib import Path

from cosal.formats.exports import FORMATS

STATE = ".cosal"
MANIFEST = "results.json"
LABELS = "labels"
CORRECTIONS = "corrections"
"""A review's correction goes here when another file has its place among the labels."""

FOLDERS = (*(kind for kind, each in FORMATS.items() if each.has_folder), LABELS, CORRECTIONS)
_OUTPUTS = {*FOLDERS, *(each.summary for each in FORMATS.values())}


def holds_outputs(path: Path) -> bool:
    """Return whether some run writes here, so that it is not to be taken for photos or labels."""
    return path.name in _OUTPUTS and (path.parent / STATE).is_dir()
