"""SAM 2.1 tiny (Ravi et al. 2024), trained on masks: outline whatever a point or a box picks."""

from typing import Any

import numpy as np
import torch
from transformers import Sam2Model
from transformers.utils import logging

from cosal.core.maps import resize
from cosal.core.types import Array, Pixels
from cosal.networks.placement import Placement, turn_on
from cosal.networks.tensors import standardize
from cosal.networks.weights import SAM, locate

SIDE = 1024
POINT, TOP_LEFT, BOTTOM_RIGHT = 1, 2, 3  # SAM's kinds of prompt.

Embedding = list[torch.Tensor]


class Sam:
    def __init__(self, placement: Placement) -> None:
        # The published file is the video model, whose other parts transformers would list at length.
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        model: Any = Sam2Model.from_pretrained(locate(SAM, placement.weights))
        with turn_on(placement.device):
            self._model, self._device = model.to(placement.device).eval(), placement.device

    def embed(self, pixels: Pixels) -> Embedding:
        """The slow step, which is needed once a photo."""
        with turn_on(self._device), torch.inference_mode():
            square = torch.tensor(resize(pixels, (SIDE, SIDE)), device=self._device)
            return self._model.get_image_embeddings(standardize(square[None]))

    def outline(self, embedding: Embedding, points: Array) -> tuple[Array, Array]:
        """Three guesses as logits over the photo squeezed to a square, and the Jaccard that SAM expects of each.

        `points` is one point, or a box's two corners, as x and y from 0 to 1.
        """
        kinds = [POINT] if len(points) == 1 else [TOP_LEFT, BOTTOM_RIGHT]
        with turn_on(self._device), torch.inference_mode():
            found = self._model(
                image_embeddings=embedding,
                input_points=torch.tensor(np.float32(SIDE * points), device=self._device)[None, None],
                input_labels=torch.tensor(kinds, device=self._device)[None, None],
            )
            return found.pred_masks[0, 0].cpu().numpy(), found.iou_scores[0, 0].cpu().numpy()
