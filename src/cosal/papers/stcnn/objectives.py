"""These are the losses and label updates of STCNN. Maps are tensors of photos x height x width."""

from dataclasses import dataclass

import torch
from torch import Tensor

GATE = 0.1**2
PHOTO = (1, 2)


@dataclass
class Targets:
    """It says what a stream should give at each pixel, and how much that pixel counts."""

    values: Tensor
    weights: Tensor


def balanced_targets(fused: Tensor) -> Targets:
    """Return the Q of Eq. 13, under which the salient pixels and the rest count alike."""
    salient = fused > fused.mean(PHOTO, keepdim=True)
    share = salient.float().mean(PHOTO, keepdim=True)
    return Targets(fused, torch.where(salient, 1 - share, share))


def weighted_error(predicted: Tensor, values: Tensor, weights: Tensor) -> Tensor:
    """Compute Eq. 13 and 15, divided by the sum of the weights."""
    return (weights * (predicted - values).square()).sum() / weights.sum().clamp(min=1e-6)


def self_paced_objective(predicted: Tensor, targets: Targets, gamma: float) -> Tensor:
    """Compute Eq. 14, as a mean over pixels."""
    return (targets.weights * ((predicted - targets.values).square() - gamma)).mean()


def initial_targets(fused: Tensor) -> Targets:
    """Return M and V of Eq. 18 and 19. The levels stay within the map's range, so that neither class is empty."""
    mean, deviation = fused.mean(PHOTO, keepdim=True), fused.std(PHOTO, correction=0, keepdim=True)
    peak = fused.amax(PHOTO, keepdim=True)
    inside = fused > torch.minimum(mean + deviation, 0.9 * peak)
    outside = fused < torch.maximum(mean - deviation / 4, 0.05 * peak)
    return Targets(inside.float(), ((inside | outside) & (deviation > 0)).float())


def estimated_mask(predicted: Tensor) -> Tensor:
    """Return the M that solves Eq. 16."""
    return (predicted > 0.5).float()


def easy_pixels(predicted: Tensor, mask: Tensor, gamma: float) -> Tensor:
    """Return the V of Eq. 17."""
    return ((predicted - mask).square() < gamma).float()


def refreshed_targets(predicted: Tensor, targets: Targets, gamma: float) -> Targets:
    """Update M and V for each photo that the stream already fits, unless that would leave it with one class."""
    errors = torch.stack(list(map(weighted_error, predicted, targets.values, targets.weights, strict=True)))
    mask = estimated_mask(predicted)
    easy = easy_pixels(predicted, mask, gamma)
    has_both = ((easy * mask).sum(PHOTO) > 0) & ((easy * (1 - mask)).sum(PHOTO) > 0)
    refresh = ((errors < GATE) & has_both & (targets.weights.sum(PHOTO) > 0))[:, None, None]
    return Targets(torch.where(refresh, mask, targets.values), torch.where(refresh, easy, targets.weights))


def combine(streams: list[Tensor]) -> Tensor:
    """Return the map of Eq. 12: the product of the streams."""
    return torch.stack(streams).prod(dim=0)
