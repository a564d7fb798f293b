"""Make large inputs for timing, from a data set's photos."""

from pathlib import Path

import cv2
import numpy as np

from benchmarks.bench import Bench
from benchmarks.data import DataSet
from cosal.core.files import write_atomically, write_png
from cosal.core.maps import resize, to_jpeg
from cosal.core.records import Group
from cosal.core.workers import Workers
from cosal.formats.photos import read_photo


def largest_group(bench: Bench) -> tuple[DataSet, Group]:
    return max(((data, group) for data in bench.sets for group in data.groups), key=lambda pair: len(pair[1].records))


def enlarged(bench: Bench, count: int, megapixels: int) -> Path:
    """Make JPEGs at 4:3, with enough noise to be the size of a camera's."""
    folder, (_, group) = bench.work / "inputs" / f"{count} of {megapixels} megapixels", largest_group(bench)
    height = round((0.75e6 * megapixels) ** 0.5)

    def write(index: int) -> None:
        if not (path := folder / f"{index}.jpg").exists():
            pixels = resize(
                read_photo(group.records[index % len(group.records)].source).pixels, (height, height * 4 // 3)
            )
            write_atomically(
                path, to_jpeg(cv2.add(pixels, np.random.default_rng(index).integers(0, 20, pixels.shape, np.uint8)), 92)
            )

    Workers().quietly(write, range(count))
    return folder


def one_big_group(bench: Bench, count: int) -> DataSet:
    """Make different crops and mirror images of the largest group. A smaller count gives the first of the same."""
    root, (data, group) = bench.work / "inputs" / f"group of {count}", largest_group(bench)

    def write(index: int) -> None:
        if not (path := root / "images" / f"{index:05}.jpg").exists():
            record, random = group.records[index % len(group.records)], np.random.default_rng(index)
            truth = data.truth(record)
            top, left, bottom, right = (random.uniform(0, 0.15, 4) * np.tile(truth.shape, 2)).astype(int) + 1
            window = np.s_[top:-bottom, left:-right]
            side = random.choice([-1, 1])
            write_png(root / "masks" / f"{index:05}.png", truth[window][:, ::side])
            write_atomically(path, to_jpeg(read_photo(record.source).pixels[window][:, ::side], 90))

    Workers().quietly(write, range(count))
    return DataSet(root.name, root / "images", root / "masks")


def in_pairs(bench: Bench, data: DataSet) -> Path:
    folder = bench.work / "inputs" / f"pairs from {data.name}"
    for index, photo in enumerate(data.photos):
        write_atomically(folder / str(index // 2) / photo.name, photo.read_bytes())
    return folder
