"""VGG-16, trained on ImageNet classes, and the FCN-8s built on it (Long et al. 2015)."""

from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional

from cosal.networks.tensors import standardize
from cosal.networks.weights import VGG16, locate

BLOCKS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))


def vgg16_layers() -> nn.Sequential:
    """The 13 convolutions with their activations and pooling, untrained."""
    layers, inputs = nn.Sequential(), 3
    for block in BLOCKS:
        for width in block:
            layers.extend([nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU(inplace=True)])
            inputs = width
        layers.append(nn.MaxPool2d(2, ceil_mode=True))
    return layers


class Vgg16Trunk(nn.Module):
    def __init__(self, folder: Path | None = None) -> None:
        super().__init__()
        self.features = vgg16_layers()
        self.load_state_dict(_published(folder, "features."))

    def blocks(self, pixels: Tensor) -> list[Tensor]:
        """uint8 batch x height x width x 3 in; each block's last activations, before pooling, out."""
        hidden, outputs = standardize(pixels), []
        for layer in self.features:
            if isinstance(layer, nn.MaxPool2d):
                outputs.append(hidden)
            hidden = layer(hidden)
        return outputs

    def forward(self, pixels: Tensor) -> Tensor:
        """The last two blocks, each of unit length, on the finer one's grid. Channels last."""
        fourth, fifth = self.blocks(pixels)[3:]
        fifth = functional.interpolate(fifth, fourth.shape[2:], mode="bilinear")
        return torch.cat([functional.normalize(fourth), functional.normalize(fifth)], 1).movedim(1, 3)


class Vgg16Ends(Vgg16Trunk):
    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """conv1_2 and conv5_3. Channels last."""
        first, *_, last = self.blocks(pixels)
        return first.movedim(1, 3), last.movedim(1, 3)


class Vgg16Fcn(nn.Module):
    """FCN-8s with one output. Its scoring layers start at zero, as its authors' do."""

    def __init__(self, folder: Path | None = None) -> None:
        super().__init__()
        self.trunk = Vgg16Trunk(folder)
        self.dense = nn.ModuleDict(
            {"fc1": nn.Conv2d(512, 4096, 7, padding=3, device="meta"), "fc2": nn.Conv2d(4096, 4096, 1, device="meta")}
        )
        published = _published(folder, "pre_logits.")
        state = {name.removeprefix("pre_logits."): value for name, value in published.items()}
        self.dense.load_state_dict(state, assign=True)
        self.scores = nn.ModuleList(nn.Conv2d(width, 1, 1) for width in (256, 512, 4096))
        for parameter in self.scores.parameters():
            nn.init.zeros_(parameter)

    def forward(self, pixels: Tensor) -> Tensor:
        """Logits, batch x 1 x height x width."""
        third, fourth, deepest = (
            functional.max_pool2d(block, 2, ceil_mode=True) for block in self.trunk.blocks(pixels)[2:]
        )
        for layer in self.dense.values():
            deepest = layer(deepest).relu()
        scores = [
            functional.interpolate(score(level), pixels.shape[1:3], mode="bilinear")
            for score, level in zip(self.scores, (third, fourth, deepest), strict=True)
        ]
        return torch.stack(scores).sum(dim=0)


def _published(folder: Path | None, prefix: str) -> dict[str, Tensor]:
    with safe_open(locate(VGG16, folder) / "model.safetensors", "pt") as file:
        names = file.keys()
        return {name: file.get_tensor(name).clone() for name in names if name.startswith(prefix)}
