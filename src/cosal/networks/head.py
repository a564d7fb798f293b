"""The small network that STCNN trains on a frozen trunk."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cosal.networks.tensors import initialize

WIDTH = 24


class Head(nn.Module):
    """Deep features and finer colours in; logits at the colours' resolution out."""

    def __init__(self, channels: int, seed: int) -> None:
        super().__init__()
        self.deep = nn.Sequential(
            nn.Conv2d(channels, 2 * WIDTH, 1), nn.ReLU(), nn.Conv2d(2 * WIDTH, WIDTH, 1)
        )
        self.colour = nn.Sequential(nn.Conv2d(3, WIDTH, 1), nn.ReLU(), nn.Conv2d(WIDTH, WIDTH, 1))
        self.joint = nn.Sequential(
            nn.ReLU(), nn.Conv2d(WIDTH, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 1, 1)
        )
        initialize(self, torch.Generator().manual_seed(seed))

    def forward(self, features: Tensor, colours: Tensor) -> Tensor:
        """Both are batch x rows x columns x channels."""
        deep, colour = self.deep(features.permute(0, 3, 1, 2)), self.colour(colours.permute(0, 3, 1, 2))
        return self.joint(functional.interpolate(deep, colour.shape[2:], mode="bilinear") + colour)
