"""STCNN trains this small network on a frozen trunk."""

from torch import Tensor, nn
from torch.nn import functional


class Head(nn.Module):
    """It has scoring layers as in an FCN: one on deep features, and a skip connection from finer colours.

    It is linear on purpose. A head with hidden layers learns SAEF's mistakes by heart instead of outvoting them.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.deep, self.colour = nn.Linear(channels, 1), nn.Linear(3, 1)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor, colours: Tensor) -> Tensor:
        """Map two arrays of batch x rows x columns x channels to logits, batch x 1 x the colours' rows x columns."""
        deep, colour = self.deep(features).movedim(3, 1), self.colour(colours).movedim(3, 1)
        return functional.interpolate(deep, colour.shape[2:], mode="bilinear") + colour
