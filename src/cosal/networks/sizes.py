"""The PyTorch definitions and the code that runs their graphs share these sizes."""

from typing import NamedTuple

PATCH = 14  # The backbone's pixels along a patch's side.
DEPTH = 12
FEATURE_WIDTH = 384
FEATURE_LAYERS = (4, 8, 12)

GRID = 24  # Patches along a side, as the heads were trained.
MERGED = 176  # So many patches leave the backbone early, under `fast` and in training.
MASK_GRID = 2 * GRID  # The cells along a side of a coarse mask.
STRIDE = 16  # The mask decoder's pixels along a patch's side.
SIDE = GRID * STRIDE
HIDDEN = 192
QUERIES = 64
OBJECTS, REGIONS = 32, 24  # The candidates of one photo.
CONCEPTS = 48
SEMANTIC, APPEARANCE = 128, 192  # The channels of a descriptor's two parts.


class CueCounts(NamedTuple):
    own: int
    match: int
    pair: int


CONCEPT_CUES, CANDIDATE_CUES = CueCounts(8, 17, 4), CueCounts(29, 15, 5)
PATCH_CUES, CELL_CUES = 23, 5

SAM_SIDE = 1024
