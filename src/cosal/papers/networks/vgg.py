"""These are VGG-16, trained on ImageNet classes, and the FCN-8s built on it (Long et al. 2015)."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from cosal.networks.definition import Definition, Network, Weights
from cosal.networks.placement import Placement
from cosal.networks.pytorch.tensors import standardize
from cosal.networks.runtime import load_network
from cosal.networks.weights import VGG16, locate, read_weights

BLOCKS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))


def vgg16_layers() -> nn.Sequential:
    """Return the 13 convolutions with their activations and pooling, untrained."""
    layers, inputs = nn.Sequential(), 3
    for block in BLOCKS:
        for width in block:
            layers.extend([nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU(inplace=True)])
            inputs = width
        layers.append(nn.MaxPool2d(2, ceil_mode=True))
    return layers


class Vgg16Trunk(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = vgg16_layers()

    def blocks(self, pixels: Tensor) -> list[Tensor]:
        """Map uint8 batch x height x width x 3 to each block's last activations, before pooling."""
        hidden, outputs = standardize(pixels), []
        for layer in self.features:
            if isinstance(layer, nn.MaxPool2d):
                outputs.append(hidden)
            hidden = layer(hidden)
        return outputs

    def forward(self, pixels: Tensor) -> Tensor:
        """Return the last two blocks, each of unit length, on the finer one's grid and with channels last."""
        fourth, fifth = self.blocks(pixels)[3:]
        fifth = functional.interpolate(fifth, fourth.shape[2:], mode="bilinear")
        return torch.cat([functional.normalize(fourth), functional.normalize(fifth)], 1).movedim(1, 3)


class Vgg16Ends(Vgg16Trunk):
    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """Return conv1_2 and conv5_3, with channels last."""
        first, *_, last = self.blocks(pixels)
        return first.movedim(1, 3), last.movedim(1, 3)


class Vgg16Fcn(nn.Module):
    """This FCN-8s has one output. Its scoring layers start at zero, as its authors' do."""

    def __init__(self, folder: Path | None = None) -> None:
        super().__init__()
        file = locate(VGG16, folder)
        self.trunk = Vgg16Trunk()
        self.trunk.features.load_state_dict(_published(file, "features."))
        self.dense = nn.ModuleDict(
            {"fc1": nn.Conv2d(512, 4096, 7, padding=3, device="meta"), "fc2": nn.Conv2d(4096, 4096, 1, device="meta")}
        )
        self.dense.load_state_dict(_published(file, "pre_logits."), assign=True)
        self.scores = nn.ModuleList(nn.Conv2d(width, 1, 1) for width in (256, 512, 4096))
        for parameter in self.scores.parameters():
            nn.init.zeros_(parameter)

    def forward(self, pixels: Tensor) -> Tensor:
        """Return logits, batch x 1 x height x width."""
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


def load_vgg16(architecture: type[Vgg16Trunk], placement: Placement) -> Network:
    file = locate(VGG16, placement.weights)

    def weights() -> Weights:
        return ((f"features.{name}", array) for name, array in read_weights(file, "features."))

    return load_network(Definition("vgg16", architecture, weights), placement.device)


def _published(file: Path, prefix: str) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in read_weights(file, prefix)}
