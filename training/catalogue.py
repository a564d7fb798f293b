"""Run the object head over every scene once, and keep what the later stages train on."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from cosal.consensus.candidates import Candidates, ious, shares_inside
from cosal.consensus.features import Features, to_patches
from cosal.consensus.projection import Projection
from cosal.core.types import Array
from cosal.core.workers import usable_cores
from cosal.networks.pytorch.object_head import ObjectHead
from cosal.networks.sizes import FEATURE_WIDTH, GRID, OBJECTS, REGIONS
from training.corpus import Sample, open_shard
from training.loop import best_device, mixed_precision, trained_state
from training.processes import FORK

PROPOSED = "proposed.safetensors"
LEFT_OUT = ("pasted", "mosaic")  # These kinds serve the object head alone.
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
    with FORK.Pool(usable_cores()) as pool:
        head, device, described = ObjectHead().eval(), best_device(), []
        head.load_state_dict(trained_state(checkpoint))
        head.to(device)
        for shard, chosen in _shards(samples, folder):
            if (shard / "done").exists():
                continue
            codes, scales = (
                torch.stack([torch.as_tensor(each, device=device) for each in column])
                for column in zip(*((each.codes, each.scales) for each in chosen), strict=True)
            )
            with torch.inference_mode(), mixed_precision(torch.float16):
                outputs = head(codes * scales)
            shard.mkdir(parents=True, exist_ok=True)
            save_file({str(place): each.half().contiguous() for place, each in enumerate(outputs)}, shard / PROPOSED)
            described.append(pool.apply_async(_write_shard, (shard, chosen[0].picture.parent, projection)))
        for each in described:
            print(f"described {each.get()}", flush=True)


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
    shards = groupby((each for each in samples if each.kind not in LEFT_OUT), lambda each: each.picture.parent.name)
    return [(folder / name, list(chosen)) for name, chosen in shards]


def _write_shard(shard: Path, source: Path, projection: Projection) -> str:
    rows, things = [], []
    for sample, *proposed in zip(
        open_shard(source), *(each for _, each in sorted(load_file(shard / PROPOSED).items())), strict=True
    ):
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
    (shard / PROPOSED).unlink()
    return shard.name
