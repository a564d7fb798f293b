"""Fit the projection under which things are compared."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save
from torch.nn import functional

from cosal.consensus.projection import Projection
from cosal.core.files import write_atomically
from cosal.core.types import Array
from cosal.networks.sizes import APPEARANCE, SEMANTIC
from training.catalogue import last_features, pooled_features
from training.corpus import Sample
from training.episodes import TINY

STEPS, RATE = 400, 3e-4  # More helps the classes that it sees, and harms all others.
CLASSES_A_STEP, THINGS_A_CLASS = 64, 6
TEMPERATURE = 0.07


def write_projection(samples: Sequence[Sample], withheld: set[str], path: Path, seed: int) -> None:
    """Write it as it is packaged, rounded to 16 bits, so that the later stages train on what they will get."""
    plain = [each for each in samples if each.kind in ("coco", "duts")]
    appearance = principal_axes(
        np.vstack([last_features(each)[row % 11 :: 11] for row, each in enumerate(plain[::10])])
    )
    semantic = fit_semantic(*named_things(plain, withheld), appearance, seed)
    rounded = Projection(*(each.astype(np.float16).astype(np.float32, "C") for each in (semantic, appearance)))
    write_atomically(path, save(rounded._asdict()))


def principal_axes(patches: Array) -> Array:
    """Return them scaled halfway to white: full whitening amplifies noise."""
    variances, axes = np.linalg.eigh(np.cov(patches.T))
    matrix = (axes[:, -APPEARANCE:] * variances[-APPEARANCE:] ** -0.25)[:, ::-1]
    return np.vstack([matrix, -patches.mean(axis=0) @ matrix]).astype(np.float32)


def named_things(samples: Sequence[Sample], withheld: set[str]) -> tuple[Array, Array]:
    """Return the features of each class's largest thing in each photo, beside the photo's, and the classes."""
    rows, names = [], []
    for sample in samples:
        (features, context), areas = pooled_features(sample), sample.covers.mean(axis=(1, 2)) / 255
        for name, first in zip(*np.unique(sample.categories, return_index=True), strict=True):
            if name not in withheld and areas[first] > TINY:
                rows.append(np.concatenate([features[first], context, [1]]))
                names.append(name)
    return np.array(rows, np.float32), np.array(names)


def fit_semantic(rows: Array, names: Array, appearance: Array, seed: int) -> Array:
    """Turn the first principal axes, so that each thing is nearest the mean of others of its class."""
    random, width = np.random.default_rng(seed), len(appearance) - 1
    classes = [members for name in np.unique(names) if len(members := np.flatnonzero(names == name)) >= THINGS_A_CLASS]
    odds = np.array([min(len(each), 100) for each in classes], float)
    start = np.insert(appearance[:, :SEMANTIC], [width] * width, 0, axis=0)
    matrix = torch.tensor(start, requires_grad=True)
    optimizer, count = (
        torch.optim.Adam([matrix], RATE * float(np.std(appearance[:-1]) * 20)),
        min(CLASSES_A_STEP, len(classes)),
    )
    for _ in range(STEPS):
        chosen = random.choice(len(classes), count, False, odds / odds.sum())
        batch = torch.from_numpy(rows[[random.choice(classes[each], THINGS_A_CLASS, False) for each in chosen]])
        queries, others = functional.normalize(batch @ matrix, dim=2).chunk(2, 1)
        logits = queries @ functional.normalize(others.sum(1), dim=1).T / TEMPERATURE
        optimizer.zero_grad()
        functional.cross_entropy(
            logits.transpose(1, 2), torch.arange(count)[:, None].expand(logits.shape[:2])
        ).backward()
        optimizer.step()
    return matrix.detach().numpy()
