"""A definition says what a network is, wherever it may run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cosal.core.types import Array

if TYPE_CHECKING:
    from torch.nn import Module

Network = Callable[..., list[Array]]
"""A network maps arrays to arrays, each with a leading batch axis of 1. Several threads may call it at once."""

Weights = Iterable[tuple[str, Array]]
"""Weights come one at a time, under their names in the module, so that a whole file is never in memory."""


@dataclass(frozen=True)
class Definition:
    name: str
    """The packaged graph, if there is one, has this name."""
    architecture: Callable[[], Module]
    weights: Callable[[], Weights]
    quantized: bool = False
    """The graph's matrix products use 8 bits."""
    stable_outputs: int | None = None
    """Only so many of the first outputs must agree between devices."""

    def module(self) -> Module:
        """Build the PyTorch module, with its weights, on the CPU."""
        import torch

        module = self.architecture()
        names = set(module.state_dict())
        state = {name: torch.from_numpy(array) for name, array in self.weights() if name in names}
        module.load_state_dict(state, assign=True)
        return module.requires_grad_(False).eval()
