"""These are the image encoder and the prompt decoder of SAM 2.1 tiny, cut from the model in `transformers`."""

from typing import Any

from torch import Tensor
from transformers import Sam2Config, Sam2Model

from cosal.networks.pytorch.tensors import standardize


class ImageEncoder(Sam2Model):
    def __init__(self) -> None:
        super().__init__(Sam2Config())  # The default configuration is tiny's.
        del self.prompt_encoder, self.shared_image_embedding

    def forward(self, pixels: Tensor) -> Any:
        """Map uint8 batch x 1024 x 1024 x 3 to three feature maps, the finest first."""
        return tuple(self.get_image_embeddings(standardize(pixels)))


class PromptDecoder(Sam2Model):
    def __init__(self) -> None:
        super().__init__(Sam2Config())
        del self.vision_encoder

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor, points: Tensor, kinds: Tensor) -> Any:
        """Give three masks' logits and their expected IoU, for batch x points x 2 pixel coordinates, x first."""
        found = super().forward(
            image_embeddings=[fine, middle, coarse], input_points=points[:, None], input_labels=kinds[:, None]
        )
        return found.pred_masks[:, 0], found.iou_scores[:, 0]
