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


def load_objectness_head(grid: int, placement: Placement) -> Network:
    return load_network(define_decoder("", grid), placement.device)


def load_base_projection_head(grid: int, placement: Placement) -> Network:
    return load_network(define_decoder("base_projection_head", grid), placement.device)


def load_cosaliency_head(grid: int, parts: int, placement: Placement) -> Network:
    return load_network(define_decoder("cosaliency_head", grid, parts), placement.device)


def load_mask_decoder(grid: int, placement: Placement) -> Network:
    return load_network(define_decoder("mask_decoder", grid), placement.device)


def descriptors_digest() -> str:
    """Return a digest of the projections, since descriptors taken under others cannot be compared with these."""
    projections = {name: array for name, array in read_weights(DECODER) if "projection_head." in name}
    return hashlib.sha256(b"".join(projections[name].tobytes() for name in sorted(projections))).hexdigest()[:16]


def define_decoder(part: str, *sizes: int) -> Definition:
    """Define one submodule of the decoder, or with "" the whole, for inputs of these sizes."""

    def architecture() -> "Module":
        from cosal.networks.pytorch.decoder import Decoder

        return Decoder().get_submodule(part)

    name = "-".join([part or "objectness_head", *map(str, sizes)])
    return Definition(name, architecture, lambda: read_weights(DECODER, part and f"{part}."))
