"""Load the trained decoder's networks, ready to run on arrays."""

import hashlib
from typing import TYPE_CHECKING

from cosal.networks.definition import Definition, Network
from cosal.networks.placement import Placement
from cosal.networks.runtime import load_network
from cosal.networks.sizes import STRIDE as STRIDE
from cosal.networks.weights import DECODER, read_weights

if TYPE_CHECKING:
    from torch.nn import Module


def load_reader(grid: int, placement: Placement) -> Network:
    return load_network(define_decoder("", grid), placement.device)


def load_base_describer(grid: int, placement: Placement) -> Network:
    return load_network(define_decoder("base_describer", grid), placement.device)


def load_selector(grid: int, parts: int, placement: Placement) -> Network:
    return load_network(define_decoder("selector", grid, parts), placement.device)


def load_outliner(grid: int, placement: Placement) -> Network:
    return load_network(define_decoder("outliner", grid), placement.device)


def descriptors_digest() -> str:
    """Return a digest of the projections, since descriptors taken under others cannot be compared with these."""
    projections = {name: array for name, array in read_weights(DECODER) if "describer." in name}
    return hashlib.sha256(b"".join(projections[name].tobytes() for name in sorted(projections))).hexdigest()[:16]


def define_decoder(part: str, *sizes: int) -> Definition:
    """Define one submodule of the decoder, or with "" the whole, for inputs of these sizes."""

    def architecture() -> "Module":
        from cosal.networks.pytorch.decoder import Decoder

        return Decoder().get_submodule(part)

    name = "-".join([part or "reader", *map(str, sizes)])
    return Definition(name, architecture, lambda: read_weights(DECODER, part and f"{part}."))
