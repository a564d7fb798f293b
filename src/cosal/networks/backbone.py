"""DINOv2 patch features of one photo, on whichever runtime suits the device."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cosal.core.maps import resize
from cosal.core.types import Array, Pixels
from cosal.networks.placement import Placement
from cosal.networks.runtime import load_network
from cosal.networks.weights import DINOV2, DINOV2_BASE, Pretrained, locate

if TYPE_CHECKING:
    from torch.nn import Module

PATCH = 14


@dataclass(frozen=True)
class Variant:
    weights: Pretrained
    width: int
    layers: tuple[int, ...]
    """The blocks whose outputs are returned, counted from 1."""


SMALL = Variant(DINOV2, 384, (4, 8, 12))
BASE = Variant(DINOV2_BASE, 768, (12,))


class Patches(NamedTuple):
    features: Array
    """Layers x rows x columns x channels. The last layer comes last."""
    attention: Array
    """Rows x columns: the logits of where the class token looks."""


class Backbone:
    def __init__(self, grid: int, placement: Placement, skipped: int = 0, variant: Variant = SMALL) -> None:
        """`grid` is the number of patches along each side, and `skipped` of them all leave the network early."""
        self._shape = (grid * PATCH, grid * PATCH)

        def build() -> "Module":
            from cosal.networks.dinov2 import Dinov2

            return Dinov2(locate(variant.weights, placement.weights), grid * PATCH, variant.layers, skipped)

        def example() -> list[Array]:
            from skimage.data import astronaut

            return [resize(astronaut(), self._shape)[None]]

        sources = [Path(__file__).with_name(name) for name in ("backbone.py", "dinov2.py", "tensors.py")]
        if placement.weights:
            sources.append(locate(variant.weights, placement.weights) / "model.safetensors")
        name = f"{variant.weights.name}-{grid}-{skipped}"
        self._network = load_network(name, build, example, sources, placement.device, quantize=True)

    def __call__(self, pixels: Pixels) -> Patches:
        """Of the photo squeezed to a square."""
        # One photo a call: 8-bit products take their scale from the whole input.
        return Patches(*(output[0] for output in self._network(resize(pixels, self._shape)[None])))
