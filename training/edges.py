"""Train the refiners on windows whose true alpha is known."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from cosal.core.maps import outline_of, resize
from cosal.core.types import Array, Pixels
from cosal.networks.pytorch.bundle import HEADS
from training.chance import log_uniform
from training.duts import Duts
from training.exposures import WINDOW, expose
from training.loop import Schedule, Terms, backward, best_device, train
from training.mattes import Matte, draw_matte
from training.processes import in_parallel
from training.rough_alphas import roughened

MATTES, BACKGROUNDS = 4200, 1200
PHOTO_EDGE_WEIGHT = 0.15


def write_mattes(duts: Duts, path: Path, seed: int, scale: float = 1) -> None:
    def drawn(index: int) -> Matte:
        random = np.random.default_rng([seed, index])
        while not (scene := duts.read(random.integers(len(duts.photos)))).things:
            continue
        return draw_matte(random, scene)

    if not path.exists():
        mattes = in_parallel(drawn, range(max(1, round(scale * MATTES))))
        torch.save([torch.from_numpy(np.stack(column)) for column in zip(*mattes, strict=True)], path)


def train_refiner(duts: Duts, drawn: Path, name: str, schedule: Schedule, checkpoint: Path, seed: int) -> None:
    torch.manual_seed(seed)
    refiner = HEADS[name]().to(best_device(), memory_format=torch.channels_last)
    mattes = list(map(Matte, *(each.numpy() for each in torch.load(drawn)), strict=True))
    sources = np.random.default_rng(seed).permutation(len(duts.photos))[:BACKGROUNDS]
    backgrounds = [cv2.imread(duts.photos[each], cv2.IMREAD_COLOR_RGB) for each in sources]

    def batch(step: int) -> list[Tensor]:
        random = np.random.default_rng([seed, step])
        windows = [_window(random, mattes, backgrounds, name == "matting_head") for _ in range(schedule.batch)]
        return [torch.from_numpy(np.stack(column)) for column in zip(*windows, strict=True)]

    def losses(pixels: Tensor, rough: Tensor, truth: Tensor, weights: Tensor) -> Terms:
        coarse, fine = refiner.stages(pixels, rough)
        errors, coarse_errors = _errors(fine, truth), _errors(coarse, functional.avg_pool2d(truth, refiner.stride))
        # Otherwise the few windows that nothing could mend would outweigh all the rest.
        shares = 0.07 / (0.04 + errors.detach().abs().mean((1, 2, 3), keepdim=True))
        weights = weights * shares
        return {
            "coarse alpha": 2 * (shares * coarse_errors.abs()).mean(),
            "alpha": 12 * (weights * errors.abs()).mean(),
            "gradients": 4 * sum((errors * weights).diff(dim=axis).abs().mean() for axis in (2, 3)),
        }

    def gradients(remaining: range) -> Iterator[Terms]:
        for tensors in in_parallel(batch, remaining):
            yield backward(losses(*(each.to(best_device()) for each in tensors)))

    train(refiner, gradients, schedule.steps, 2e-3, checkpoint)


def _window(random: Generator, mattes: Sequence[Matte], backgrounds: Sequence[Pixels], is_first: bool) -> list[Array]:
    """Return pixels, a rough alpha, the true one, and each pixel's weight. `is_first` is for the matting head."""
    matte = mattes[random.integers(len(mattes))]
    pixels, alpha = expose(random, matte, backgrounds, 1.5 if is_first or matte.is_photo else 3)
    rough = roughened(random, pixels, alpha, log_uniform(random, *((0.4, 4.5) if is_first else (0.15, 2))))
    side = round(WINDOW / (random.uniform(1, 2.5) if is_first else random.uniform(1.3, 4.2)))
    rough = resize(resize(rough, (side, side)), alpha.shape)
    weights = np.ones_like(alpha)
    if matte.is_photo:
        weights[outline_of(alpha > 0.5)] = PHOTO_EDGE_WEIGHT
    return [pixels, rough[None], alpha[None], weights[None]]


def _errors(found: Tensor, truth: Tensor) -> Tensor:
    """Going beyond an alpha of 0 or 1 is no error where that is the truth, so the refiner can reach both exactly."""
    errors = found - truth
    return errors * ~(((truth < 0.004) & (errors < 0)) | ((truth > 0.996) & (errors > 0)))
