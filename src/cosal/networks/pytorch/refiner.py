"""The refiners turn a rough alpha into a true one, from the pixels of a window of any size."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cosal.networks.pytorch.tensors import enlarged, standardize

NOISE = 0.01  # A smaller squared difference of standardised colours counts for little.


class Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.mix = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)

    def forward(self, hidden: Tensor) -> Tensor:
        return (hidden + self.mix(hidden)).relu()


class ColourLine(nn.Module):
    """It adds to a state how each colour compares with the nearby colours on either side of an outline."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cues = nn.Conv2d(8, width, 1)

    def forward(self, colours: Tensor, alpha: Tensor, gain: Tensor) -> tuple[Tensor, Tensor]:
        """Return the addition, and the gradient by colour of the alpha that those two colours imply."""
        sides = (2 * alpha - 1).clamp(-1, 1)
        weights = [each.relu().square() for each in (sides, -sides)]
        sums = functional.avg_pool2d(torch.cat([*(colours * each for each in weights), *weights], 1), 2)
        near = functional.avg_pool2d(sums, 3, 1, 1)
        near = near + 0.05 * functional.avg_pool2d(near, 7, 1, 3)
        inside, outside = near[:, :3] / (near[:, 6:7] + 1e-4), near[:, 3:6] / (near[:, 7:] + 1e-4)
        slope = (inside - outside) / ((inside - outside).square().sum(1, keepdim=True) + NOISE)
        inside, outside, slope = (enlarged(each, 2) for each in (inside, outside, slope))
        inside, outside = colours - inside, colours - outside
        implied = (slope * (inside + outside)).sum(1, keepdim=True).clamp(-2, 2)
        return self.cues(torch.cat([gain * inside, gain * outside, implied, sides], 1)), slope


class Surroundings(nn.Module):
    """It sees further, at a half and a quarter of a state's resolution, and moves the outline."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.near = nn.Sequential(nn.Conv2d(width, 32, 2, 2), nn.ReLU(), Residual(32))
        self.far = nn.Sequential(
            nn.Conv2d(32, 56, 2, 2), nn.ReLU(), Residual(56), Residual(56, 2), Residual(56), nn.Conv2d(56, 32, 1)
        )
        self.joined = nn.Sequential(nn.ReLU(), Residual(32), Residual(32))
        self.state, self.correction = nn.Conv2d(32, width, 1), nn.Conv2d(32, 1, 1)

    def forward(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        near = self.near(hidden)
        joined = self.joined(near + enlarged(self.far(near), 2))
        return enlarged(self.state(joined), 2), enlarged(self.correction(joined), 2)


class Refiner(nn.Module):
    """It works at a fraction of the resolution, and gives each pixel's alpha as a linear function of its colour.

    That is a guided filter (He, Sun and Tang 2010) whose coefficients are learned.
    """

    def __init__(self, stride: int, width: int, sees_far: bool) -> None:
        super().__init__()
        self.stride = stride
        self.edges = nn.Conv2d(3, width, stride + 2, stride, 1, bias=False)
        self.stem = nn.Conv2d(1, width, stride + 2, stride, 1)
        self.line = ColourLine(width)
        self.surroundings = Surroundings(width) if sees_far else None
        self.second_line = ColourLine(width) if sees_far else None
        self.blocks = nn.Sequential(nn.ReLU(), Residual(width), Residual(width))
        self.coefficients = nn.Conv2d(width, stride**2 + 5, 1)

    def forward(self, pixels: Tensor, alpha: Tensor) -> Tensor:
        """`pixels` is uint8 with its channels last, and `alpha` is batch x 1 x rows x columns, from 0 to 1."""
        return self.stages(pixels, alpha)[-1].clamp(0, 1)

    def stages(self, pixels: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
        """Return the alpha at the working resolution and at the pixels', before either is clipped."""
        colours = standardize(pixels)
        means, rough = (functional.avg_pool2d(each, self.stride) for each in (colours, alpha))
        gain = _gain(means)
        cues, slope = self.line(means, rough, gain)
        kernels = self.edges.weight - self.edges.weight.mean((2, 3), keepdim=True)
        edges = functional.conv2d(functional.pad(colours, [1] * 4, "replicate"), 2 * kernels, stride=self.stride)
        hidden = gain * edges + self.stem(4 * alpha - 2) + cues
        if self.surroundings and self.second_line:
            state, correction = self.surroundings(hidden.relu())
            rough = rough + correction
            cues, slope = self.second_line(means, rough.detach(), gain)
            hidden = hidden + state + cues
        coefficients = 0.25 * self.coefficients(self.blocks(hidden))
        detail, free, trust, hardness = coefficients.split([self.stride**2, 3, 1, 1], 1)
        slope = gain * free + (0.5 + trust) * slope
        # Where the colours say nothing, a steeper ramp still makes a hard and smooth edge.
        offset = 0.5 + (rough - 0.5) * (1 + 4 * hardness.abs()) - (slope * means).sum(1, keepdim=True)
        guided = enlarged(offset, self.stride) + (enlarged(slope, self.stride) * colours).sum(1, keepdim=True)
        return rough, guided + functional.pixel_shuffle(detail, self.stride)


def _gain(colours: Tensor) -> Tensor:
    """Return the inverse of the local contrast, so that white on white is as plain as black on white."""
    # ONNX Runtime pools eight channels ten times as fast as six.
    powers = functional.pad(torch.cat([colours, colours.square()], 1), (0, 0, 0, 0, 0, 2))
    powers = functional.avg_pool2d(functional.avg_pool2d(powers, 2), 7, 1, 3, count_include_pad=False)
    variance = (powers[:, 3:6] - powers[:, :3].square()).sum(1, keepdim=True).relu()
    return enlarged((variance + NOISE).rsqrt(), 2)


def matting_head() -> Refiner:
    """Return the refiner that moves an outline by several pixels, and finds strands."""
    return Refiner(2, 16, sees_far=True)


def upsampling_head() -> Refiner:
    """Return the refiner that carries an alpha to up to four times its resolution, at a third of the cost."""
    return Refiner(4, 32, sees_far=False)
