"""Run the object head over every scene once, and keep what the later stages train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import torch

from cosal.consensus.candidates import Candidates, ious, shares_inside
from cosal.consensus.features import Features, to_patches
from cosal.consensus.projection import Projection
from cosal.core.types import Array
from cosal.networks.pytorch.object_head import ObjectHead
from cosal.networks.sizes import FEATURE_WIDTH, GRID, OBJECTS, REGIONS
from training.corpus import Sample
from training.loop import best_device, mixed_precision, trained_state
from training.processes import in_parallel

STORED = (*Features._fields[1:-1], *Candidates._fields[1:])  # The patches are in the corpus already.
UNUSED = np.zeros((OBJECTS + REGIONS, FEATURE_WIDTH), np.float16)  # Only saved models need the pooled features.


@dataclass(frozen=True, eq=False)
class Described:
    sample: Sample
    features: Features
    """Its patches are None, and `whole_features` has them."""
    known: Array
    """It says which of the things are of a class that is not withheld."""
    ious: Array
    """They are objects x things."""
    shares: Array
    """They are candidates x things: how much of each candidate lies in each thing."""
    descriptors: Array
    """These are the things' own."""

    def whole_features(self) -> Features:
        return self.features._replace(patches=last_features(self.sample))


def last_features(sample: Sample) -> Array:
    return (sample.codes[-1] * sample.scales[-1]).reshape(GRID * GRID, -1)


def pooled_features(sample: Sample) -> tuple[Array, Array]:
    """Return the mean feature under each thing, and the photo's."""
    patches, weights = last_features(sample), np.square(to_patches(sample.covers / np.float32(255))) + 1e-9
    return weights / weights.sum(axis=1, keepdims=True) @ patches, patches.mean(axis=0)


def write_catalogue(samples: Sequence[Sample], checkpoint: Path, projection: Projection, folder: Path) -> None:
    """Describe whichever shards are missing: the head runs on the best device, and the rest on all cores."""
    head, device = ObjectHead().eval(), best_device()
    head.load_state_dict(trained_state(checkpoint))
    head.to(device)
    shards = [(shard, chosen) for shard, chosen in _shards(samples, folder) if not (shard / "done").exists()]
    for shard, chosen in shards:
        codes, scales = (
            torch.stack([torch.as_tensor(each, device=device) for each in column])
            for column in zip(*((each.codes, each.scales) for each in chosen), strict=True)
        )
        with torch.inference_mode(), mixed_precision(torch.float16):
            outputs = head(codes * scales)
        shard.mkdir(parents=True, exist_ok=True)
        torch.save([each.half().cpu() for each in outputs], shard / "proposed.pt")
    for name in in_parallel(lambda each: _write_shard(*each, projection), shards):
        print(f"described {name}", flush=True)


def open_catalogue(samples: Sequence[Sample], withheld: set[str], folder: Path) -> list[Described]:
    scenes = []
    for shard, chosen in _shards(samples, folder):
        arrays = [np.asarray(np.load(shard / f"{each}.npy", mmap_mode="r")) for each in STORED]
        ends = np.cumsum([len(each.categories) for each in chosen])[:-1]
        overlaps, shares, own = (np.split(np.load(shard / f"things-{each}.npy"), ends) for each in range(3))
        for row, sample in enumerate(chosen):
            *dense, context, descriptors, traits = (each[row] for each in arrays)
            features = Features(None, *dense, Candidates(UNUSED, context, descriptors, traits))
            known = np.array([each not in withheld for each in sample.categories], bool)
            scenes.append(Described(sample, features, known, overlaps[row].T, shares[row].T, own[row]))
    return scenes


def _shards(samples: Sequence[Sample], folder: Path) -> list[tuple[Path, list[Sample]]]:
    return [(folder / name, list(chosen)) for name, chosen in groupby(samples, lambda each: each.picture.parent.name)]


def _write_shard(shard: Path, samples: list[Sample], projection: Projection) -> str:
    rows, things = [], []
    for sample, *proposed in zip(samples, *torch.load(shard / "proposed.pt"), strict=True):
        proposed = [each.float().numpy() for each in proposed]
        features = Features.of(sample.pixels(), last_features(sample), proposed, projection)
        rows.append([*features[1:-1], *features.candidates[1:]])
        true = (sample.covers > 100).reshape(-1, features.masks[0].size).astype(np.float32)
        found = (features.masks > 0).reshape(len(features.masks), -1).astype(np.float32)
        shares = shares_inside(features.covers.astype(np.float32), to_patches(sample.covers / np.float32(255)))
        things.append([ious(true, found), shares.T, projection(*pooled_features(sample))])
    for name, column in zip(STORED, zip(*rows, strict=True), strict=True):
        np.save(shard / f"{name}.npy", np.stack(column))
    for number, column in enumerate(zip(*things, strict=True)):
        np.save(shard / f"things-{number}.npy", np.concatenate(column))
    (shard / "done").touch()
    (shard / "proposed.pt").unlink()
    return shard.name
