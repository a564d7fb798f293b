"""Train the mask decoder to redraw the object head's masks from the pixels."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from cosal.core.maps import log_odds, probability, resize
from cosal.core.types import Array
from cosal.networks.pytorch.mask_decoder import MaskDecoder
from cosal.networks.sizes import GRID, MASK_GRID, STRIDE
from training.catalogue import Described
from training.loop import Schedule, Terms, backward, best_device, mask_loss, mixed_precision, train
from training.processes import in_parallel

WINDOW = 10  # It trains on this many patches a side, around a point on the outline.
COCO_WEIGHT = 0.3  # Those outlines are the coarser ones.


def train_outlines(scenes: Sequence[Described], schedule: Schedule, checkpoint: Path, seed: int) -> None:
    torch.manual_seed(seed)
    mask_decoder = MaskDecoder().to(best_device(), memory_format=torch.channels_last)
    odds = np.array(
        [each.known.all() * each.known.any() * (COCO_WEIGHT if each.sample.is_coco else 1) for each in scenes]
    )
    odds = odds / odds.sum()

    def batch(step: int) -> list[Tensor]:
        random = np.random.default_rng([seed, step])
        windows = [_window(random, scenes[index]) for index in random.choice(len(scenes), schedule.batch, p=odds)]
        return [torch.from_numpy(np.stack(column)) for column in zip(*windows, strict=True)]

    def losses(pixels: Tensor, hidden: Tensor, rough: Tensor, target: Tensor) -> Terms:
        with mixed_precision():
            stages = mask_decoder.stages(pixels, hidden.float(), rough[:, None])
        targets = (functional.adaptive_avg_pool2d(target[:, None].float(), each.shape[2:]) for each in stages)
        *coarse, fine = (mask_loss(a.flatten(1), b.flatten(1)).mean() for a, b in zip(stages, targets, strict=True))
        return {"coarse outline": 0.25 * sum(coarse), "outline": fine}

    def gradients(remaining: range) -> Iterator[Terms]:
        for tensors in in_parallel(batch, remaining):
            yield backward(losses(*(each.to(best_device()) for each in tensors)))

    train(mask_decoder, gradients, schedule.steps, 4e-3, checkpoint)


def _window(random: Generator, scene: Described) -> list[Array]:
    """Return a window of the pixels, the hidden state, the coarse logits and the true mask of some of the things."""
    sample = scene.sample
    chosen = np.array(sample.categories) == random.choice(sample.categories)
    chosen |= (random.random(len(chosen)) < 0.5) & (not sample.is_coco)
    cover = sample.covers[chosen].max(axis=0) / np.float32(255)
    patches = resize(cover, (GRID, GRID)).ravel().astype(np.float64)
    weights = patches * (1 - patches) + 2e-3 * patches + 5e-4
    centre = np.array(divmod(random.choice(GRID**2, p=weights / weights.sum()), GRID))
    top, left = np.clip(centre - WINDOW // 2 + random.integers(-2, 3, 2), 0, GRID - WINDOW)
    mask = cv2.LUT(sample.instances(), np.pad(chosen, (1, 255 - len(chosen))).view(np.uint8))
    layers = sample.pixels(), scene.features.hidden, _rough_logits(random, scene, chosen, cover), mask
    return [
        each[top * scale : (top + WINDOW) * scale, left * scale : (left + WINDOW) * scale]
        for each, scale in zip(layers, (STRIDE, 1, MASK_GRID // GRID, STRIDE), strict=True)
    ]


def _rough_logits(random: Generator, scene: Described, chosen: Array, cover: Array) -> Array:
    """Stand in for the co-saliency head: the things' best proposals, at times blurred, and with smooth noise."""
    ious, proposed = scene.ious[:, chosen], scene.features.masks
    blurred = cv2.GaussianBlur(cover, (0, 0), random.uniform(0.7, 1.5))
    believed = probability(proposed[ious.argmax(axis=0)].max(axis=0).astype(np.float32))
    # The decoder cannot mend a missed object, and should not learn to guess at one.
    truth_share = max(0, random.uniform(-0.5, 0.7)) if ious.max(axis=0).min() > 0.6 else random.uniform(0.55, 0.9)
    believed += truth_share * (blurred - believed)
    if random.random() < 0.15:
        believed = resize(resize(believed, (GRID, GRID)), believed.shape)
    noise = resize(random.standard_normal((12, 12), np.float32), believed.shape)
    return (
        log_odds(believed, 1e-3) * random.uniform(0.7, 1.2) + random.uniform(-0.3, 0.3) + noise * random.uniform(0, 0.8)
    )
