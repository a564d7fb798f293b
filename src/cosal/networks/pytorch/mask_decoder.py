"""The mask decoder redraws a coarse mask from the photo's pixels."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cosal.networks.pytorch.tensors import enlarged, standardize
from cosal.networks.sizes import HIDDEN


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Zoom(nn.Module):
    """Double the resolution of a state, and correct the logits there, guided by the photo's own detail."""

    def __init__(self, state: int, detail: int, width: int) -> None:
        super().__init__()
        self.spread = nn.Conv2d(state, 4 * width, 1)
        self.detail = nn.Conv2d(detail, width, 1)
        self.key = nn.Conv2d(detail, 8, 1)
        self.cues = nn.Conv2d(3, width, 1)
        self.mix = nn.Sequential(nn.ReLU(), _layer(width, width), _layer(width, width))
        self.correction = nn.Conv2d(width, 1, 1)

    def forward(self, state: Tensor, logits: Tensor, detail: Tensor) -> tuple[Tensor, Tensor]:
        inside, key = logits.sigmoid(), self.key(detail)
        cues = torch.cat([2 * inside - 1, _unlike(key, inside), _unlike(key, 1 - inside)], 1)
        state = functional.pixel_shuffle(self.spread(state), 2) + self.detail(detail) + self.cues(cues)
        state = state + self.mix(state)
        return state, logits + self.correction(state)


def _unlike(key: Tensor, side: Tensor) -> Tensor:
    """Measure how far each pixel's key is from the mean key nearby on one side of the outline."""
    weight = side * side
    sums = functional.avg_pool2d(torch.cat([key * weight, weight], 1), 4)
    sums = functional.avg_pool2d(sums, 5, 1, 2)
    nearby = enlarged(sums[:, :-1] / (sums[:, -1:] + 1e-3), 4)
    return (key - nearby).abs().mean(1, keepdim=True)


class MaskDecoder(nn.Module):
    """It maps a coarse mask's logits to logits at eight times their resolution."""

    def __init__(self) -> None:
        super().__init__()
        self.half_size = _layer(3, 16, 4, 2)
        self.quarter_size = nn.Sequential(_layer(16, 32, 2, 2), _layer(32, 32))
        self.eighth_size = nn.Sequential(_layer(32, 48, 2, 2), _layer(48, 48))
        self.patches = nn.Sequential(_layer(HIDDEN + 8, 96, 1), _layer(96, 96))
        self.zooms = nn.ModuleList([Zoom(96, 48, 48), Zoom(48, 32, 32)])
        self.spread = nn.Conv2d(33, 4 * 16, 1)
        self.finish = nn.Sequential(_layer(16, 16), nn.Conv2d(16, 4, 1))

    def forward(self, pixels: Tensor, hidden: Tensor, logits: Tensor) -> Tensor:
        """`pixels` is uint8, and it and `hidden` have their channels last. `logits` is batch x 1 x rows x columns."""
        return self.stages(pixels, hidden, logits)[-1]

    def stages(self, pixels: Tensor, hidden: Tensor, logits: Tensor) -> list[Tensor]:
        """Return the logits at each resolution, all of which training scores."""
        half = self.half_size(standardize(pixels))
        quarter = self.quarter_size(half)
        logits = logits.clamp(-6, 6)
        coarse = functional.pixel_unshuffle(torch.cat([logits / 2, 4 * logits.sigmoid() - 2], 1), 2)
        state = self.patches(torch.cat([hidden.permute(0, 3, 1, 2), coarse], 1))
        state, first = self.zooms[0](state, logits, self.eighth_size(quarter))
        state, logits = self.zooms[1](state, enlarged(first, 2), quarter)
        state = functional.pixel_shuffle(self.spread(torch.cat([state, logits.sigmoid()], 1)), 2)
        return [first, logits, enlarged(logits, 4) + functional.pixel_shuffle(self.finish(state + half), 2)]
