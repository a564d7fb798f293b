"""DINOv2 patch features of one photo, on whichever runtime suits the device."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cosal.maps import resize
from cosal.networks.placement import Placement
from cosal.networks.runtime import load_network
from cosal.values import Array, Pixels

if TYPE_CHECKING:
    from torch.nn import Module

PATCH = 14
LAYERS = (4, 8, 12)


class Patches(NamedTuple):
    features: Array
    """Layers x rows x columns x 384. The last layer comes last."""
    attention: Array
    """Rows x columns: the logits of where the class token looks."""


class Backbone:
    def __init__(self, grid: int, placement: Placement) -> None:
        """`grid` is the number of patches along each side."""
        self._shape = (grid * PATCH, grid * PATCH)

        def build() -> "Module":
            from cosal.networks.dinov2 import Dinov2

            return Dinov2(grid * PATCH, LAYERS, placement.weights)

        def example() -> list[Array]:
            from skimage.data import astronaut

            return [resize(astronaut(), self._shape)[None]]

        sources = [Path(__file__).with_name(name) for name in ("dinov2.py", "tensors.py")]
        name = f"dinov2-{grid}-" + "-".join(map(str, LAYERS))
        self._network = load_network(name, build, example, sources, placement.device, quantize=True)

    def __call__(self, pixels: Pixels) -> Patches:
        """Of the photo squeezed to a square."""
        # One photo a call: 8-bit products take their scale from the whole input.
        return Patches(*(output[0] for output in self._network(resize(pixels, self._shape)[None])))
