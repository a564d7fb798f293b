"""Load the networks that this project trains, ready to run on arrays."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from cosal.core.types import Array
from cosal.networks.definition import Definition, Network
from cosal.networks.placement import Placement
from cosal.networks.runtime import load_network
from cosal.networks.weights import BUNDLE, read_weights

if TYPE_CHECKING:
    from torch.nn import Module

Head = Literal[
    "object_head",
    "concept_head",
    "candidate_head",
    "cosaliency_head",
    "mask_decoder",
    "matting_head",
    "upsampling_head",
]


def load_head(name: Head, placement: Placement) -> Network:
    return load_network(define_head(name), placement.device)


def define_head(name: Head) -> Definition:
    def architecture() -> Module:
        from cosal.networks.pytorch.bundle import HEADS

        return HEADS[name]()

    # Rounding may reorder the object head's proposals, which follow its two dense outputs.
    return Definition(name, architecture, lambda: read_bundle(name), stable_outputs=2)


def read_bundle(part: str) -> Iterator[tuple[str, Array]]:
    """Yield one part's arrays, in 32 bits. The file has 16."""
    for name, array in read_weights(BUNDLE, f"{part}."):
        yield name, array.astype(np.float32) if array.dtype == np.float16 else array
