"""ResNet-50, trained on ImageNet classes, as a source of hypercolumns."""

from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor, nn

from cosal.networks.tensors import standardize
from cosal.networks.weights import RESNET50, locate


class Resnet50(nn.Module):
    def __init__(self, folder: Path | None = None) -> None:
        super().__init__()
        located = locate(RESNET50, folder)
        from transformers import ResNetConfig, ResNetModel

        self.resnet = ResNetModel(ResNetConfig.from_json_file(located / "config.json"))
        published = load_file(located / "model.safetensors")
        self.load_state_dict({name: value for name, value in published.items() if name.startswith("resnet.")})

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """uint8 batch x height x width x 3 in. Out: the stem's and four stages' 3904 channels, channels last."""
        stem = self.resnet.embedder.embedder(standardize(pixels))
        outputs, hidden = [stem], self.resnet.embedder.pooler(stem)
        for stage in self.resnet.encoder.stages:
            hidden = stage(hidden)
            outputs.append(hidden)
        return tuple(output.movedim(1, 3).contiguous() for output in outputs)
