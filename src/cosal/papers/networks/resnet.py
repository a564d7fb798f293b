"""ResNet-50, trained on ImageNet classes, is a source of hypercolumns."""

from torch import Tensor, nn

from cosal.networks.definition import Definition, Network
from cosal.networks.placement import Placement
from cosal.networks.pytorch.tensors import standardize
from cosal.networks.runtime import load_network
from cosal.networks.weights import RESNET50, locate, read_weights


class Resnet50(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        from transformers import ResNetConfig, ResNetModel

        self.resnet = ResNetModel(ResNetConfig())  # The default configuration is ResNet-50's.

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """Map uint8 batch x height x width x 3 to the stem's and four stages' 3904 channels, channels last."""
        stem = self.resnet.embedder.embedder(standardize(pixels))
        outputs, hidden = [stem], self.resnet.embedder.pooler(stem)
        for stage in self.resnet.encoder.stages:
            hidden = stage(hidden)
            outputs.append(hidden)
        return tuple(output.movedim(1, 3).contiguous() for output in outputs)


def load_resnet50(placement: Placement) -> Network:
    file = locate(RESNET50, placement.weights)
    return load_network(Definition("resnet50", Resnet50, lambda: read_weights(file)), placement.device)
