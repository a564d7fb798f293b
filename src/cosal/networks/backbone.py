"""The backbone gives one photo's DINOv2 patch features."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cosal.core.maps import resize
from cosal.core.types import Array, Pixels
from cosal.networks.conversion import convert_dinov2
from cosal.networks.definition import Definition
from cosal.networks.placement import Placement
from cosal.networks.runtime import load_network
from cosal.networks.sizes import FEATURE_LAYERS, FEATURE_WIDTH, PATCH
from cosal.networks.weights import DINOV2, locate

if TYPE_CHECKING:
    from torch.nn import Module


class Patches(NamedTuple):
    features: Array
    """The shape is layers x rows x columns x channels, and the last layer comes last."""
    attention: Array
    """These logits, rows x columns, say where the class token looks."""


class Backbone:
    def __init__(self, grid: int, placement: Placement, merged: int = 0) -> None:
        """`grid` is the number of patches along each side, and token merging spares the later blocks `merged`."""
        self._shape = (grid * PATCH, grid * PATCH)
        self._network = load_network(define_backbone(grid, merged, placement.weights), placement.device)

    def __call__(self, pixels: Pixels) -> Patches:
        """Return the patches of the photo squeezed to a square."""
        # One photo a call: 8-bit products take their scale from the whole input.
        return Patches(*(output[0] for output in self._network(resize(pixels, self._shape)[None])))


def define_backbone(grid: int, merged: int = 0, folder: Path | None = None) -> Definition:
    def architecture() -> Module:
        from cosal.networks.pytorch.dinov2 import Dinov2

        return Dinov2(FEATURE_WIDTH, grid, FEATURE_LAYERS, merged)

    file, name = locate(DINOV2, folder), f"{DINOV2.name}-{grid}-{merged}"
    return Definition(name, architecture, lambda: convert_dinov2(file, grid), quantized=True)
