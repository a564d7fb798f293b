"""Measure the default method on groups that share nothing, and on long photos."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np

import cosal
from benchmarks.bench import Bench
from benchmarks.data import DataSet
from benchmarks.tables import table
from cosal.consensus.class_model import LITTLE_SHARED_BELOW
from cosal.core.maps import jaccard, resize, resize_mask
from cosal.core.method import Hints, Photo
from cosal.core.records import ImageRecord
from cosal.core.types import Array
from cosal.core.workers import Workers
from cosal.formats.photos import read_photo

SIZES, DRAWS = (2, 3, 4, 6, 10, 20), 60
KINDS = {"Unrelated": 1, "One object": 0, "One object, a third unrelated": 1 / 3}
"""Each kind of group has this share of photos from other groups."""
ASPECTS, SHORT_SIDE, REFERENCES = (2, 3, 5, 10, 30), 320, 8


def robustness(bench: Bench) -> Iterator[str]:
    """Both tables need sets of several groups. Panoramas take their filling from the first set."""
    sets = [data for data in bench.sets if len(data.groups) > 1 and len(data.groups[0].records) > 1]
    verdicts = {data.name: bench.once(["verdicts", data.name], partial(_verdicts, data)) for data in sets}
    yield table(
        "Groups that come back empty / that are marked with a doubt",
        ["Set", "Group", *(f"{size} photos" for size in SIZES)],
        ([name, kind, *cells] for name, rows in verdicts.items() for kind, cells in rows.items()),
    )
    panoramas = {
        data.name: bench.once(["panoramas", data.name, sets[0].name], partial(_panoramas, data, sets[0]))
        for data in sets[1:]
    }
    yield table(
        "Jaccard on panoramas, of which every second is upright",
        ["Set", "Seen", *(f"{aspect}:1" for aspect in ASPECTS)],
        ([name, seen, *cells] for name, rows in panoramas.items() for seen, cells in rows.items()),
    )


def _verdicts(data: DataSet) -> dict[str, list[str]]:
    method, random = cosal.Detector().method, np.random.default_rng(1)
    encode = cache(lambda path: method.encode(Photo(read_photo(path, method.working_side).pixels)))
    groups = [[Path(record.source) for record in group.records] for group in data.groups]

    def rates(share: float, size: int) -> str:
        strangers = int(share * size)
        large = [own for own, group in enumerate(groups) if len(group) >= size - strangers]
        if not large or strangers > len(groups) - (share < 1) or (share and not strangers):
            return ""
        empty = doubted = 0
        for own in np.resize(large, DRAWS):
            others = [index for index in random.permutation(len(groups)) if index != own or share == 1]
            paths = [*random.choice(groups[own], size - strangers, replace=False)]
            paths += [random.choice(groups[index]) for index in others[:strangers]]
            model = method.fit(Workers().quietly(encode, paths), Hints(), Workers())
            empty += model is not None and not model
            doubted += bool(model and model.shared < LITTLE_SHARED_BELOW)
        return f"{empty / DRAWS:.0%} / {doubted / DRAWS:.0%}"

    return {kind: [rates(share, size) for size in SIZES] for kind, share in KINDS.items()}


def _panoramas(data: DataSet, filling: DataSet) -> dict[str, list[float]]:
    """Set each group's first photo among others, and mark it with a model of the group's next photos."""
    detector, random = cosal.Detector(), np.random.default_rng(1)
    scores = np.zeros((2, len(data.groups), len(ASPECTS)))
    for number, group in enumerate(data.groups):
        first, *rest = group.records[: 1 + REFERENCES]
        model = detector.fit([record.source for record in rest])
        strips = [_panorama(data, first, filling.records, aspect, number % 2 == 1, random) for aspect in ASPECTS]
        for (column, strip), tiled in product(enumerate(strips), (0, 1)):
            with mock.patch("cosal.consensus.tiles.LONGEST_ASPECT", 0 if tiled else np.inf):
                (result,) = model.predict([strip[..., :3].copy()])
            scores[tiled, number, column] = jaccard(result.mask, strip[..., 3] > 127)
    return dict(zip(("squeezed", "in tiles"), scores.mean(axis=1).tolist(), strict=True))


def _panorama(
    data: DataSet,
    record: ImageRecord,
    filling: Sequence[ImageRecord],
    aspect: int,
    upright: bool,
    random: np.random.Generator,
) -> Array:
    """Return the strip's pixels, with its true mask as a fourth channel."""

    def piece(each: ImageRecord) -> Array:
        pixels = read_photo(each.source).pixels
        shape = pixels.shape[:2]
        truth = resize_mask(data.truth(each), shape) if each is record else np.zeros(shape, bool)
        both = np.dstack([pixels, truth * np.uint8(255)])
        both = both.swapaxes(0, 1).copy() if upright else both
        return resize(both, (SHORT_SIDE, round(SHORT_SIDE * both.shape[1] / both.shape[0])))

    length = aspect * SHORT_SIDE
    strip = np.hstack([piece(filling[index]) for index in random.integers(len(filling), size=3 * aspect)])[:, :length]
    subject = piece(record)[:, :length]
    start = random.integers(strip.shape[1] - subject.shape[1] + 1)
    strip[:, start : start + subject.shape[1]] = subject
    return strip.swapaxes(0, 1) if upright else strip
