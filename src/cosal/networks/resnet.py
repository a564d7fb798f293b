"""ResNet-50, trained on ImageNet classes, as a source of hypercolumns."""

import torch
from safetensors.torch import load_file

from cosal.networks.placement import Placement
from cosal.networks.tensors import standardize, to_array, to_batch
from cosal.networks.weights import RESNET50, locate
from cosal.values import Array, Pixels


class Resnet50:
    def __init__(self, placement: Placement) -> None:
        folder = locate(RESNET50, placement.weights)
        from transformers import ResNetConfig, ResNetModel

        published = load_file(folder / "model.safetensors")
        state = {name.removeprefix("resnet."): value for name, value in published.items() if "resnet." in name}
        self._model = ResNetModel(ResNetConfig.from_json_file(folder / "config.json"))
        self._model.load_state_dict(state)
        torch.nn.Module.to(self._model.eval(), placement.device)
        self._device = placement.device

    @torch.inference_mode()
    def __call__(self, pixels: Pixels) -> list[Array]:
        """The stem's and the four stages' outputs, each rows x columns x channels: 3904 channels in all."""
        stem = self._model.embedder.embedder(standardize(to_batch(pixels, self._device)))
        outputs, hidden = [stem], self._model.embedder.pooler(stem)
        for stage in self._model.encoder.stages:
            hidden = stage(hidden)
            outputs.append(hidden)
        return [to_array(output) for output in outputs]
