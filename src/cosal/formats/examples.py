"""Read the pictures by which a user shows the things to find."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from cosal.core.errors import UnreadableImageError, UsageError
from cosal.core.maps import resize
from cosal.core.records import ImageRecord, Label
from cosal.core.types import Location, Source
from cosal.formats.classes import check_distinct, tidy
from cosal.formats.groups import is_image, walk
from cosal.formats.images import content_digest
from cosal.formats.names import absolute
from cosal.formats.photos import is_flat, read_opacity, read_photo

Examples = Location | Sequence[Location] | Mapping[str, Source | Sequence[Source]]
"""An example is a picture named by its stem, a folder of them named by the folder, or either under a given name."""

SIDE = 1024
SMALLEST_SIDE = 8


def read_examples(examples: Examples) -> list[ImageRecord]:
    """Return each picture as a photo whose label names its class."""
    if isinstance(examples, Mapping):
        given = [(tidy(str(name)), repr(name), each) for name, each in examples.items()]
    else:
        paths = [examples] if isinstance(examples, str | PathLike) else examples
        if not all(isinstance(each, str | PathLike) for each in paths):
            raise UsageError("an example that is no file needs a name: give a mapping from names to pictures")
        distinct = {absolute(Path(each)): each for each in paths}
        given = [(tidy(path.name if path.is_dir() else path.stem), str(each), each) for path, each in distinct.items()]
    check_distinct((name, f"the example {origin}") for name, origin, _ in given)
    records = []
    for name, origin, sources in given:
        pictures = list(_pictures(sources))
        if not pictures or not name:
            raise UsageError(f"example {origin} {'holds no pictures' if name else 'has no name'}")
        records += [_record(name, each) for each in pictures]
    return records


def _pictures(sources: Any) -> Iterator[Source]:
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        if isinstance(source, str | PathLike) and Path(source).is_dir():
            yield from (path for _, files in walk(Path(source)) for path in files if is_image(path))
        else:
            yield source


def _record(name: str, source: Source) -> ImageRecord:
    origin = source if isinstance(source, str | PathLike) else name
    try:
        pixels, shape, has_alpha = read_photo(source, SIDE)
        # Without transparency the label covers all, which says only that this is a picture of the thing.
        opacity = resize(read_opacity(source), pixels.shape[:2]) if has_alpha else np.ones(pixels.shape[:2])
    except UnreadableImageError as error:
        raise UsageError(f"example {origin}: {error.reason}") from error
    if is_flat(pixels) or not opacity.any():
        raise UsageError(f"example {origin} is empty: it has one flat colour, or is all transparent")
    if min(shape) < SMALLEST_SIDE:
        raise UsageError(f"example {origin} is {shape[1]} x {shape[0]} pixels, too small to show anything")
    label = Label.of(opacity > opacity.max() / 2).named(name)
    return ImageRecord(pixels, name, category=name, label=label, digest=content_digest(pixels), is_mixed=True)
