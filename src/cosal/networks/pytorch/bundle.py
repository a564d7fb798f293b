"""These are the trained networks, under the names that they have in the packaged weights."""

from collections.abc import Callable

from torch.nn import Module

from cosal.networks.pytorch.choice import CosaliencyHead, candidate_head, concept_head
from cosal.networks.pytorch.mask_decoder import MaskDecoder
from cosal.networks.pytorch.object_head import ObjectHead
from cosal.networks.pytorch.refiner import matting_head, upsampling_head

HEADS: dict[str, Callable[[], Module]] = {
    "object_head": ObjectHead,
    "concept_head": concept_head,
    "candidate_head": candidate_head,
    "cosaliency_head": CosaliencyHead,
    "mask_decoder": MaskDecoder,
    "matting_head": matting_head,
    "upsampling_head": upsampling_head,
}
