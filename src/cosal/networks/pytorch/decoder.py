"""This is the decoder of the `consensus` method, which `training/` trains on DUTS masks.

`ObjectnessHead` sees one photo, `CosaliencyHead` adds what the other photos say, and `MaskDecoder` draws the edge.
All are convolutional, and take and give batch x channels x height x width.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cosal.networks.pytorch.tensors import standardize
from cosal.networks.sizes import BASE_WIDTH, CUES, HIDDEN, SMALL_LAYERS, SMALL_WIDTH

FEATURES = len(SMALL_LAYERS) * SMALL_WIDTH


def _layer(
    inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1, norm: bool = True
) -> nn.Sequential:
    padding = dilation * (size - 1) // 2
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=not norm)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs) if norm else nn.Identity(), nn.ReLU(inplace=True))


def _enlarge(values: Tensor, factor: int) -> Tensor:
    return functional.interpolate(values, scale_factor=factor, mode="bilinear")


class Context(nn.Module):
    """This residual block sees its neighbourhood and the whole photo."""

    def __init__(self, width: int, inner: int, dilation: int, norm: bool = True) -> None:
        super().__init__()
        self.narrow = _layer(width, inner, 1, norm=norm)
        self.whole = nn.Conv2d(2 * inner, inner, 1)
        self.near = _layer(inner, inner, dilation=dilation, norm=norm)
        self.widen = nn.Conv2d(inner, width, 1)

    def forward(self, hidden: Tensor) -> Tensor:
        narrow = self.narrow(hidden)
        summary = torch.cat([narrow.mean((2, 3), keepdim=True), narrow.amax((2, 3), keepdim=True)], 1)
        return hidden + self.widen(self.near(narrow + self.whole(summary)))


class ObjectnessHead(nn.Module):
    """It maps backbone features to a compact description and the logit of "some object is here"."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(FEATURES, HIDDEN, 1, bias=False), nn.BatchNorm2d(HIDDEN))
        self.blocks = nn.Sequential(*(Context(HIDDEN, 64, dilation) for dilation in (1, 3, 1)))
        self.norm = nn.BatchNorm2d(HIDDEN)
        self.objectness = nn.Conv2d(HIDDEN, 1, 1)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.norm(self.blocks(self.stem(features)))
        return hidden, self.objectness(hidden)


class Zoom(nn.Module):
    """Double the resolution of a state and its logits, guided by the photo's own detail."""

    def __init__(self, state: int, detail: int, width: int) -> None:
        super().__init__()
        self.spread = nn.Conv2d(state, 4 * width, 1)
        self.detail = nn.Conv2d(detail, width, 1)
        self.key = nn.Conv2d(detail, 8, 1)
        self.cues = nn.Conv2d(3, width, 1)
        self.mix = nn.Sequential(nn.ReLU(), _layer(width, width), _layer(width, width))
        self.correction = nn.Conv2d(width, 1, 1)

    def forward(self, state: Tensor, logits: Tensor, detail: Tensor) -> tuple[Tensor, Tensor]:
        logits = _enlarge(logits, 2)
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
    nearby = _enlarge(sums[:, :-1] / (sums[:, -1:] + 1e-3), 4)
    return (key - nearby).abs().mean(1, keepdim=True)


class MaskDecoder(nn.Module):
    """It maps patch logits to logits at 16 times their resolution."""

    def __init__(self) -> None:
        super().__init__()
        self.half_size = _layer(3, 16, 4, 2)
        self.quarter_size = nn.Sequential(_layer(16, 32, 2, 2), _layer(32, 32))
        self.eighth_size = nn.Sequential(_layer(32, 48, 2, 2), _layer(48, 48))
        self.patches = nn.Sequential(_layer(HIDDEN + 2, 96, 1), _layer(96, 96))
        self.zooms = nn.ModuleList([Zoom(96, 48, 48), Zoom(48, 32, 32)])
        self.spread = nn.Conv2d(33, 4 * 16, 1)
        self.finish = nn.Sequential(_layer(16, 16), nn.Conv2d(16, 4, 1))

    def forward(self, pixels: Tensor, hidden: Tensor, logits: Tensor) -> Tensor:
        """`pixels` is uint8 batch x height x width x 3."""
        return self.stages(pixels, hidden, logits)[-1]

    def stages(self, pixels: Tensor, hidden: Tensor, logits: Tensor) -> list[Tensor]:
        """Return the logits at each resolution, all of which training scores."""
        half = self.half_size(standardize(pixels))
        quarter = self.quarter_size(half)
        logits = logits.clamp(-6, 6)
        state = self.patches(torch.cat([hidden, logits / 2, 4 * logits.sigmoid() - 2], 1))
        stages = []
        for zoom, detail in zip(self.zooms, (self.eighth_size(quarter), quarter), strict=True):
            state, logits = zoom(state, logits, detail)
            stages.append(logits)
        state = functional.pixel_shuffle(self.spread(torch.cat([state, logits.sigmoid()], 1)), 2)
        return [*stages, _enlarge(logits, 4) + functional.pixel_shuffle(self.finish(state + half), 2)]


class ProjectionHead(nn.Module):
    """It maps the last layer's features to unit vectors for matching, with the commonest directions damped."""

    def __init__(self, width: int = SMALL_WIDTH, dimensions: int = 256) -> None:
        super().__init__()
        self.whiten = nn.Linear(width, dimensions)

    def forward(self, features: Tensor) -> Tensor:
        """Project features whose channels come last."""
        return functional.normalize(self.whiten(features), dim=-1)


class CosaliencyHead(nn.Module):
    """It maps cues about the group to the common object's patch logits, and logits of its presence and Jaccard.

    It sees no features, only similarities, so it cannot learn to prefer the classes that it was trained on.
    It has no batch normalisation, which would erase whatever is the same throughout a group.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_layer(CUES, 64, 1, norm=False), nn.Conv2d(64, 48, 1))
        self.blocks = nn.ModuleList(Context(48, 32, dilation, norm=False) for dilation in (1, 2, 4, 1))
        self.kin = nn.ModuleList(nn.Linear(96, 48) for _ in range(2))
        self.finish = _layer(48, 32, 1, norm=False)
        self.logits = nn.Conv2d(32, 1, 1)
        self.verdict = nn.Sequential(nn.Linear(3 * 32 + CUES, 64), nn.ReLU(), nn.Linear(64, 2))

    def forward(self, cues: Tensor, members: Tensor, affinity: Tensor) -> tuple[Tensor, Tensor]:
        cues = 4 * cues - 1
        hidden = self.stem(cues)
        pooling = (members / (members.sum(1, keepdim=True) + 1e-3)).transpose(1, 2)
        for index, block in enumerate(self.blocks):
            hidden = block(hidden)
            if index % 2 == 0:
                # Each patch hears from its part, and from the parts like it, wherever they are in the photo.
                parts = pooling @ hidden.flatten(2).transpose(1, 2).relu()
                message = members @ self.kin[index // 2](torch.cat([parts, affinity @ parts], 2))
                hidden = hidden + message.transpose(1, 2).reshape(hidden.shape)
        hidden = self.finish(hidden)
        logits = self.logits(hidden)
        chosen = logits.detach().flatten(2).clamp(max=2).softmax(2)
        inside = (torch.cat([hidden, cues], 1).flatten(2) * chosen).sum(2)
        return logits, self.verdict(torch.cat([hidden.mean((2, 3)), hidden.amax((2, 3)), inside], 1))


class Decoder(nn.Module):
    """It holds all the parts, under the names that they have in the weights file. Called, it reads one photo."""

    def __init__(self) -> None:
        super().__init__()
        self.objectness_head, self.projection_head = ObjectnessHead(), ProjectionHead()
        self.cosaliency_head, self.mask_decoder = CosaliencyHead(), MaskDecoder()
        self.base_projection_head = ProjectionHead(BASE_WIDTH, 320)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Map batch x layers x rows x columns x channels to the objectness head's two outputs and the descriptors."""
        hidden, objectness = self.objectness_head(features.permute(0, 1, 4, 2, 3).flatten(1, 2))
        return hidden, objectness, self.projection_head(features[:, -1].flatten(1, 2))
