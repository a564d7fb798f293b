"""Conversions that all networks share."""

import torch
from torch import Tensor

from cosal.networks.placement import Device
from cosal.values import Array, Pixels

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_DEVIATION = (58.395, 57.12, 57.375)


def standardize(pixels: Tensor) -> Tensor:
    """uint8 batch x height x width x 3 in; float32 batch x 3 x height x width out, as ImageNet models expect."""
    values = pixels.float()
    scaled = (values - values.new_tensor(IMAGENET_MEAN)) / values.new_tensor(IMAGENET_DEVIATION)
    return scaled.permute(0, 3, 1, 2)


def to_batch(pixels: Pixels, device: Device) -> Tensor:
    """One photo as a batch of one."""
    return torch.tensor(pixels, device=device)[None]


def to_array(features: Tensor) -> Array:
    """A batch of one, channels first, as rows x columns x channels."""
    return features[0].permute(1, 2, 0).contiguous().cpu().numpy()
