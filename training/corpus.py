"""Cache scenes with their backbone features on disk in shards."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from cosal.core.files import write_atomically
from cosal.core.maps import resize
from cosal.core.types import Array, Pixels
from cosal.core.workers import Workers
from cosal.networks.backbone import Backbone, define_backbone
from cosal.networks.placement import Placement
from cosal.networks.sizes import GRID, MASK_GRID, MERGED, PATCH, SIDE
from training.composites import Maker
from training.loop import best_device, mixed_precision
from training.processes import in_parallel

SHARD = 50
MOST_THINGS = 40


@dataclass(frozen=True, eq=False)
class Sample:
    kind: str
    series: str
    is_coco: bool
    categories: list[str]
    subjects: list[bool]
    covers: Array
    """They are things x rows x columns on the masks' grid, from 0 to 255."""
    codes: Array
    """Times the scales, they are the features: layers x rows x columns x channels."""
    scales: Array
    picture: Path

    def pixels(self) -> Pixels:
        return cv2.imread(str(self.picture.with_suffix(".jpg")), cv2.IMREAD_COLOR_RGB)

    def instances(self) -> Array:
        """Return 0 on the background and n on the nth thing. Of two that overlap, the smaller shows."""
        return cv2.imread(str(self.picture.with_suffix(".png")), cv2.IMREAD_GRAYSCALE)


def write_corpus(makers: dict[str, list[Maker]], folder: Path) -> None:
    """Make whichever shards are missing: the scenes on all cores, and their features on the best device."""
    shards = [
        (folder / f"{kind}-{number:04}", some)
        for kind, each in makers.items()
        for number, some in enumerate(batched(each, SHARD, strict=False))
    ]
    shards = [(shard, some) for shard, some in shards if not (shard / "index.json").exists()]
    made = in_parallel(lambda each: _write_scenes(*each), shards)
    encode = _encoder()
    for (shard, _), (entries, pixels) in zip(shards, made, strict=True):
        features = encode(pixels).float()
        scales = features.abs().amax((2, 3), keepdim=True) / 127 + 1e-9
        np.save(shard / "codes.npy", (features / scales).round().to(torch.int8).cpu().numpy())
        np.save(shard / "scales.npy", scales.cpu().numpy())
        write_atomically(shard / "index.json", json.dumps(entries).encode())
        print(f"made {shard.name}", flush=True)


def _encoder() -> Callable[[Tensor], Tensor]:
    """Return the backbone for a whole batch. On a processor, the packaged graph is twice as fast as the module."""
    if (device := best_device()) == "cpu":
        backbone = Backbone(GRID, Placement(), MERGED)
        return lambda batch: torch.from_numpy(
            np.stack([each[0] for each in Workers().quietly(backbone, batch.numpy())])
        )
    module = define_backbone(GRID, MERGED).module().to(device)
    return mixed_precision(torch.float16)(lambda batch: module(batch.to(device))[0])


def _write_scenes(shard: Path, makers: tuple[Maker, ...]) -> tuple[list[dict[str, object]], Tensor]:
    """Return the scenes' entries in the index, and their pixels at the backbone's size."""
    shard.mkdir(parents=True, exist_ok=True)
    entries, covers, pixels = [], [], []
    for series, make in enumerate(makers):
        for scene in make():
            things = sorted(scene.things, key=lambda each: -np.count_nonzero(each.mask))[:MOST_THINGS]
            name, instances = str(len(entries)), np.zeros((SIDE, SIDE), np.uint8)
            for number, thing in enumerate(things, 1):
                instances[thing.mask] = number
                covers.append(resize(thing.mask * np.uint8(255), (MASK_GRID, MASK_GRID)))
            cv2.imwrite(str(shard / f"{name}.jpg"), cv2.cvtColor(scene.pixels, cv2.COLOR_RGB2BGR))
            cv2.imwrite(str(shard / f"{name}.png"), instances)
            pixels.append(resize(scene.pixels, (GRID * PATCH, GRID * PATCH)))
            named = {"categories": [each.category for each in things], "subjects": [each.is_subject for each in things]}
            entries.append({"name": name, "series": series, "is_coco": scene.is_coco} | named)
    np.save(shard / "covers.npy", np.array(covers, np.uint8).reshape(-1, MASK_GRID, MASK_GRID))
    return entries, torch.from_numpy(np.stack(pixels))


def open_corpus(folder: Path) -> list[Sample]:
    return [sample for index in sorted(folder.glob("*/index.json")) for sample in open_shard(index.parent)]


def open_shard(shard: Path) -> list[Sample]:
    entries = json.loads((shard / "index.json").read_text())
    covers, codes, scales = (
        np.asarray(np.load(shard / f"{name}.npy", mmap_mode="c")) for name in ("covers", "codes", "scales")
    )
    each_covers = np.split(covers, np.cumsum([len(entry["categories"]) for entry in entries])[:-1])
    return [
        Sample(
            shard.name.partition("-")[0],
            f"{shard.name}-{entry['series']}",
            entry["is_coco"],
            entry["categories"],
            entry["subjects"],
            *arrays,
            shard / entry["name"],
        )
        for entry, *arrays in zip(entries, each_covers, codes, scales, strict=True)
    ]
