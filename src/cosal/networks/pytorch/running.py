"""Run a PyTorch module on arrays."""

import torch

from cosal.core.types import Array
from cosal.networks.placement import Device


def run_module(module: torch.nn.Module, device: Device, *inputs: Array) -> list[Array]:
    """Return the outputs of a module that is already on `device`."""
    with torch.inference_mode():
        outputs = module(*(torch.tensor(array, device=device) for array in inputs))
        return [output.cpu().numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]
