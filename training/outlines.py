"""Train the objectness head to see objects, and the mask decoder to draw whichever of them it is given."""

from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from cosal.consensus.description import GRID
from cosal.core.maps import resize
from cosal.core.types import Array
from cosal.networks.pytorch.decoder import MaskDecoder, ObjectnessHead
from training.corpus import Sample
from training.loop import mask_loss, train
from training.scenes import SIDE

BATCH = 16
WINDOW = 10  # The mask decoder trains on this many patches a side, around a point on the outline.
STRIDE = SIDE // GRID


def train_outlines(samples: list[Sample], steps: int, work: Path, seed: int) -> tuple[ObjectnessHead, MaskDecoder]:
    torch.manual_seed(seed)
    objectness_head, mask_decoder = ObjectnessHead(), MaskDecoder()

    def losses(random: Generator) -> dict[str, Tensor]:
        batch = [samples[index] for index in random.choice(len(samples), BATCH)]
        instances = [sample.instances() for sample in batch]
        chosen = [_choose_objects(random, labels) for labels in instances]
        all_cover = _stack([coverage(labels > 0) for labels in instances])
        chosen_cover = _stack([coverage(mask) for mask in chosen])
        with torch.autocast("cpu", torch.bfloat16):
            hidden, objectness = objectness_head(stack_features(batch))
            rough = _rough_logits(objectness.detach().float(), all_cover, chosen_cover)
            corners = [_window_corner(random, cover[0].numpy()) for cover in chosen_cover]
            pixels = _windows([sample.pixels().transpose(2, 0, 1) for sample in batch], corners, STRIDE)
            stages = mask_decoder.stages(
                pixels.permute(0, 2, 3, 1), _windows(hidden, corners), _windows(rough, corners)
            )
        target = _windows([mask[None] for mask in chosen], corners, STRIDE).float()
        coarse = sum(
            mask_loss(logits, functional.adaptive_avg_pool2d(target, logits.shape[2:])) for logits in stages[:-1]
        )
        return {
            "objects": mask_loss(objectness, all_cover),
            "coarse outline": 0.25 * coarse,
            "outline": mask_loss(stages[-1], target),
        }

    modules = nn.ModuleDict({"objectness_head": objectness_head, "mask_decoder": mask_decoder})
    train(modules, losses, steps, 4e-3, work / "outlines.pt", seed)
    return objectness_head, mask_decoder


def stack_features(batch: list[Sample]) -> Tensor:
    features = np.stack([np.concatenate(sample.features(), axis=-1) for sample in batch])
    return torch.from_numpy(features).permute(0, 3, 1, 2)


def coverage(mask: Array) -> Array:
    """Return the share of each patch that a mask covers."""
    return resize(mask.astype(np.float32), (GRID, GRID))


def _stack(maps: list[Array]) -> Tensor:
    return torch.from_numpy(np.stack(maps))[:, None]


def _choose_objects(random: Generator, instances: Array) -> Array:
    keep = random.random(instances.max() + 1) < 0.5
    keep[random.integers(min(1, len(keep) - 1), len(keep))] = True
    keep[0] = False
    return cv2.LUT(instances, np.pad(keep, (0, 256 - len(keep))).view(np.uint8)) > 0


def _rough_logits(objectness: Tensor, all_cover: Tensor, chosen_cover: Tensor) -> Tensor:
    """Stand in for the co-saliency head: the objectness's errors, kept to the chosen objects, blurred or shifted."""

    def blur(values: Tensor) -> Tensor:
        return functional.avg_pool2d(values, 3, 1, 1, count_include_pad=False)

    def each(low: float, high: float) -> Tensor:
        return torch.empty(len(objectness), 1, 1, 1).uniform_(low, high)

    share = (chosen_cover + blur(chosen_cover) + 1e-4) / (all_cover + blur(all_cover) + 1e-4)
    believed = objectness.sigmoid() * share
    believed = torch.lerp(believed, blur(believed), each(-0.5, 0.6).clamp(min=0))
    believed = torch.lerp(believed, (chosen_cover + blur(chosen_cover)) / 2, each(-0.4, 0.7).clamp(min=0))
    noise = functional.interpolate(torch.randn(len(objectness), 1, 12, 12), (GRID, GRID), mode="bilinear")
    return believed.logit(1e-3) * each(0.7, 1.2) + each(-0.5, 0.5) + noise * each(0, 1)


def _window_corner(random: Generator, cover: Array) -> Array:
    weights = (cover * (1 - cover)).ravel().astype(np.float64) + 2e-3
    centre = np.array(divmod(random.choice(cover.size, p=weights / weights.sum()), GRID))
    return np.clip(centre - WINDOW // 2 + random.integers(-2, 3, 2), 0, GRID - WINDOW)


def _windows(images: list[Array] | Tensor, corners: list[Array], scale: int = 1) -> Tensor:
    side = WINDOW * scale
    windows = [
        torch.as_tensor(image)[:, top : top + side, left : left + side]
        for image, (top, left) in zip(images, np.array(corners) * scale, strict=True)
    ]
    return torch.stack(windows).contiguous(memory_format=torch.channels_last)
