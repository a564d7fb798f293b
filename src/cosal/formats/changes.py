"""Tell whether a photo's file is still the one that was hashed."""

import os
from contextlib import suppress

from cosal.core.errors import UnreadableImageError
from cosal.core.records import ImageRecord, Stamp
from cosal.formats.images import content_digest


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def has_its_stamp(record: ImageRecord) -> bool:
    with suppress(OSError):
        return record.path is not None and stamp_of(record.path.stat()) == record.stamp
    return False


def check_unchanged(record: ImageRecord) -> None:
    """Raise `UnreadableImageError` if a photo has gone or changed. One that was never hashed passes."""
    if not record.digest or has_its_stamp(record):
        return
    if (digest := content_digest(record.source)) != record.digest:
        cause = "changed since the run began: run cosal again" if digest else "been moved or deleted"
        raise UnreadableImageError(record.source, f"it has {cause}", lasting=False)
