"""SAM 2.1 tiny (Ravi et al. 2024), which was trained on masks, outlines whatever a point or a box picks."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cosal.core.maps import resize
from cosal.core.types import Array, Pixels
from cosal.core.workers import usable_cores
from cosal.networks.definition import Definition
from cosal.networks.placement import Placement
from cosal.networks.runtime import load_network
from cosal.networks.sizes import SAM_SIDE
from cosal.networks.weights import SAM, locate, read_weights

if TYPE_CHECKING:
    from torch.nn import Module

POINT, TOP_LEFT, BOTTOM_RIGHT = 1, 2, 3  # SAM's kinds of prompt.

Embedding = list[Array]


class Sam:
    def __init__(self, placement: Placement) -> None:
        threads = max(1, usable_cores() // 2)  # The other half stays free for clicks while the next photo is embedded.
        self._encoder, self._decoder = (
            load_network(definition, placement.device, threads) for definition in define_sam(placement.weights)
        )

    def embed(self, pixels: Pixels) -> Embedding:
        """Encode a photo, which is the slow step and is needed only once."""
        return self._encoder(resize(pixels, (SAM_SIDE, SAM_SIDE))[None])

    def outline(self, embedding: Embedding, points: Array) -> tuple[Array, Array]:
        """Return three guesses as logits over the photo squeezed to a square, and the IoU that SAM expects of each.

        `points` is one point, or a box's two corners, as x and y from 0 to 1.
        """
        kinds = np.array([POINT] if len(points) == 1 else [TOP_LEFT, BOTTOM_RIGHT], np.int64)
        logits, scores = self._decoder(*embedding, (SAM_SIDE * points).astype(np.float32)[None], kinds[None])
        return logits[0], scores[0]


def define_sam(folder: Path | None = None) -> tuple[Definition, Definition]:
    """Define the image encoder and the prompt decoder."""

    def architecture(is_encoder: bool) -> Module:
        from cosal.networks.pytorch.sam import ImageEncoder, PromptDecoder

        return ImageEncoder() if is_encoder else PromptDecoder()

    weights = partial(read_weights, locate(SAM, folder))
    return (
        Definition("sam-encoder", partial(architecture, True), weights),
        Definition("sam-decoder", partial(architecture, False), weights),
    )
