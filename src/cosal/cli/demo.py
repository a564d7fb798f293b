"""Copy out the demo's six photos and their true masks. `demo_data/CREDITS.md` names their sources."""

from importlib.resources import files
from pathlib import Path

from cosal.core.errors import UsageError
from cosal.core.files import write_atomically

DESCRIPTION = (
    "6 composites of scikit-image's sample photos: "
    "one cup of coffee at different sizes and places, among different distractors."
)
FOLDERS = ("photos", "truth")
NAMES = tuple(f"cup-{number}.png" for number in range(1, 7))


def write_demo(output: Path) -> Path:
    """Write the photos and their true masks below `output`, and return the photos' folder."""
    packaged = files("cosal.cli") / "demo_data"
    originals = {output / folder / name: packaged / folder / name for folder in FOLDERS for name in NAMES}
    if output.is_file() or (output.is_dir() and any(output.iterdir()) and not _holds_only(output, set(originals))):
        raise UsageError(f"{output} is neither empty nor an earlier demo: choose another output folder")
    for path, original in originals.items():
        if not path.exists():  # It may have been edited since.
            write_atomically(path, original.read_bytes())
    return output / "photos"


def _holds_only(output: Path, paths: set[Path]) -> bool:
    return {path for folder in FOLDERS for path in (output / folder).glob("[!.]*")} == paths
