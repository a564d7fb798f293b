"""A run: many groups, from files to files."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cosal.api import Detector, Proposals
from cosal.errors import UnreadableImageError
from cosal.outputs.run_folder import KINDS, ImageRecord, RunFolder, SkippedRecord, holds_outputs
from cosal.reading.groups import find_groups
from cosal.workers import Progress, ignore_progress

ALL_PHOTOS = "photos"
"""The stage under which a run reports its overall progress."""


@dataclass
class RunSummary:
    groups: int
    images: list[ImageRecord] = field(default_factory=list)
    skipped: list[SkippedRecord] = field(default_factory=list)


def run(
    inputs: Sequence[Path],
    output: Path,
    detector: Detector,
    save: Collection[str] = KINDS,
    proposals: Proposals | None = None,
    progress: Progress = ignore_progress,
    on_skip: Callable[[SkippedRecord], None] = lambda record: None,
) -> RunSummary:
    """Mark every photo below `inputs`. Whatever is wrong with the call is raised before anything is written."""
    groups = find_groups(inputs, skip=holds_outputs)
    photos = [entry.path for group in groups for entry in group.entries if entry.path]
    folder = RunFolder(output, save, photos)
    groups = detector.prepare(groups, proposals)
    summary = RunSummary(len(groups))

    def write_manifest() -> None:
        folder.write_manifest(detector.name, detector.settings.model_dump(), summary.images, summary.skipped)

    write_manifest()  # It marks the folder as a run's, even if this one is killed.
    progress(ALL_PHOTOS, 0, len(photos))
    try:
        for photo, outcome in zip(photos, detector.process(groups, folder.write_result, progress), strict=True):
            if isinstance(outcome, UnreadableImageError):
                summary.skipped.append(SkippedRecord(str(photo), outcome.reason))
                on_skip(summary.skipped[-1])
            else:
                summary.images.append(outcome)
            progress(ALL_PHOTOS, len(summary.images) + len(summary.skipped), len(photos))
    finally:
        write_manifest()
    return summary
