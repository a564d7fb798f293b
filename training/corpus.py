"""Cache scenes with their backbone features on disk in shards."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from cosal.consensus.description import GRID
from cosal.core.files import write_atomically
from cosal.core.types import Array, Pixels
from cosal.core.workers import Workers
from cosal.networks.backbone import Backbone
from cosal.networks.placement import Placement
from training.duts import Duts
from training.scenes import RECIPES, Composer, Scene

SHARD = 200


@dataclass(frozen=True)
class Sample:
    kind: str
    series: str
    sources: list[int]
    subjects: list[int]
    codes: Array
    scales: Array
    picture: Path

    def features(self, layers: slice = slice(None)) -> Array:
        return self.codes[layers] * self.scales[layers]

    def pixels(self) -> Pixels:
        return cv2.imread(str(self.picture.with_suffix(".jpg")), cv2.IMREAD_COLOR_RGB)

    def instances(self) -> Array:
        return cv2.imread(str(self.picture.with_suffix(".png")), cv2.IMREAD_GRAYSCALE)


def build_corpus(duts: Duts, folder: Path, validation: bool, seed: int) -> list[Sample]:
    """Make whichever shards are missing, and open them all."""
    composer = Composer(duts, duts.split(validation))
    jobs: dict[str, list[Callable[[], list[Scene]]]] = {
        "plain": [partial(composer.plain, source) for source in composer.sources]
    }
    for number, (kind, (recipe, rate)) in enumerate(RECIPES.items()):
        jobs[kind] = [
            partial(recipe, composer, np.random.default_rng([seed, validation, number, index]))
            for index in range(round(rate * len(composer.sources)))
        ]
    samples = []
    for kind, makers in jobs.items():
        for start in range(0, len(makers), SHARD):
            shard = folder / ("validation" if validation else "training") / f"{kind}-{start:05}"
            if not (shard / "index.json").exists():
                print(f"making {shard}", flush=True)
                _write_shard(shard, makers[start : start + SHARD])
            samples += _open_shard(shard, kind)
    return samples


def _write_shard(shard: Path, makers: list[Callable[[], list[Scene]]]) -> None:
    shard.mkdir(parents=True, exist_ok=True)
    backbone = Backbone(GRID, Placement())

    def make(series: int) -> list[tuple[dict[str, object], Array, Array]]:
        rows = []
        for index, scene in enumerate(makers[series]()):
            name = f"{series}-{index}"
            cv2.imwrite(str(shard / f"{name}.jpg"), scene.pixels[..., ::-1])
            cv2.imwrite(str(shard / f"{name}.png"), scene.instances)
            features = backbone(scene.pixels).features
            scales = np.abs(features).max(axis=(1, 2), keepdims=True) / 127 + np.float32(1e-9)
            entry = {"name": name, "series": series, "sources": scene.sources, "subjects": scene.subjects}
            rows.append((entry, np.rint(features / scales).astype(np.int8), scales))
        return rows

    entries, codes, scales = zip(*chain(*Workers().map("", make, range(len(makers)))), strict=True)
    np.save(shard / "codes.npy", np.stack(codes))
    np.save(shard / "scales.npy", np.stack(scales))
    write_atomically(shard / "index.json", json.dumps(entries).encode())


def _open_shard(shard: Path, kind: str) -> list[Sample]:
    entries = json.loads((shard / "index.json").read_text())
    codes, scales = np.load(shard / "codes.npy", mmap_mode="r"), np.load(shard / "scales.npy")
    return [
        Sample(
            kind,
            f"{shard.name}-{entry['series']}",
            entry["sources"],
            entry["subjects"],
            np.asarray(codes[row]),
            scales[row],
            shard / entry["name"],
        )
        for row, entry in enumerate(entries)
    ]
