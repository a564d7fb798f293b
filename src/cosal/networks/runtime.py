"""Run a network on arrays: as an exported graph on a CPU, without importing torch, and in batches on a GPU."""

import hashlib
import logging
import platform
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from cosal.core.files import replacing
from cosal.core.types import Array
from cosal.networks.cache import cache_folder
from cosal.networks.placement import Device, turn_on

if TYPE_CHECKING:
    from torch.nn import Module

Network = Callable[..., list[Array]]
"""Arrays in, arrays out, each with a leading batch axis of 1. Safe to call from several threads."""


class OnnxNetwork:
    def __init__(self, path: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Photos run side by side, one a core.
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self._names = [argument.name for argument in self._session.get_inputs()]

    def __call__(self, *inputs: Array) -> list[Array]:
        return list(self._session.run(None, dict(zip(self._names, inputs, strict=True))))


class TorchNetwork:
    def __init__(self, module: "Module", device: Device) -> None:
        with turn_on(device):
            self._module = module.to(device).eval()
        self._device = device

    def __call__(self, *inputs: Array) -> list[Array]:
        import torch

        with turn_on(self._device), torch.inference_mode():
            outputs = self._module(*(torch.tensor(array, device=self._device) for array in inputs))
            return [output.cpu().numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]


def load_network(
    name: str,
    build: Callable[[], "Module"],
    example: Callable[[], Sequence[Array]],
    sources: Sequence[Path],
    device: Device,
    quantize: bool = False,
) -> Network:
    """Load the module that `build` makes. Its graph is cached until `name` or a file in `sources` changes.

    With `quantize`, the graph's matrix products use 8 bits.
    """
    if device != "cpu":
        from cosal.networks.batching import BatchedNetwork

        return BatchedNetwork(build(), device)
    digest = hashlib.sha256(f"{version('onnxruntime')} {platform.machine()}".encode())
    for source in sources:
        digest.update(source.read_bytes())
    path = cache_folder() / "graphs" / f"{name}-{digest.hexdigest()[:16]}.onnx"
    if not path.exists():
        from cosal.networks.export import export

        module = build().eval()
        logging.getLogger(__name__).info("preparing %s for this processor (first use only)", name)
        with replacing(path) as draft:
            export(module, example(), draft, quantize)
    return OnnxNetwork(path)
