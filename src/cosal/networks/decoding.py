"""The trained decoder's networks, ready to run on arrays."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import load_file as load_arrays

from cosal.core.types import Array
from cosal.networks.backbone import BASE, SMALL
from cosal.networks.placement import Placement
from cosal.networks.runtime import Network, load_network

if TYPE_CHECKING:
    from torch.nn import Module

WEIGHTS = Path(__file__).with_name("decoder.safetensors")
STRIDE = 16  # The outliner's pixels along a patch's side.
HIDDEN = 128
CUES = 36


def load_reader(grid: int, placement: Placement) -> Network:
    return _load("", grid, [np.zeros((1, len(SMALL.layers), grid, grid, SMALL.width), np.float32)], placement)


def load_base_describer(grid: int, placement: Placement) -> Network:
    return _load("base_describer", grid, [np.zeros((1, grid * grid, BASE.width), np.float32)], placement)


def load_selector(grid: int, parts: int, placement: Placement) -> Network:
    shapes = (1, CUES, grid, grid), (1, grid * grid, parts), (1, parts, parts)
    return _load("selector", grid, [np.zeros(shape, np.float32) for shape in shapes], placement)


def load_outliner(grid: int, placement: Placement) -> Network:
    pixels = np.zeros((1, grid * STRIDE, grid * STRIDE, 3), np.uint8)
    patches = [np.zeros((1, channels, grid, grid), np.float32) for channels in (HIDDEN, 1)]
    return _load("outliner", grid, [pixels, *patches], placement)


def descriptors_digest() -> str:
    """Descriptors that were taken under other projections cannot be compared with these."""
    projections = [array for name, array in sorted(load_arrays(WEIGHTS).items()) if "describer." in name]
    return hashlib.sha256(b"".join(array.tobytes() for array in projections)).hexdigest()[:16]


def _load(part: str, grid: int, example: list[Array], placement: Placement) -> Network:
    def build() -> "Module":
        from safetensors.torch import load_file

        from cosal.networks.decoder import Decoder

        decoder = Decoder()
        decoder.load_state_dict(load_file(WEIGHTS))
        return decoder.get_submodule(part)

    sources = [WEIGHTS, WEIGHTS.with_suffix(".py"), WEIGHTS.with_name("tensors.py")]
    return load_network(f"{part or 'reader'}-{grid}", build, lambda: example, sources, placement.device)
