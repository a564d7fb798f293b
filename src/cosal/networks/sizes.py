"""The PyTorch definitions and the code that runs their graphs share these sizes."""

PATCH = 14  # The backbone's pixels along a patch's side.
DEPTH = 12
SMALL_WIDTH, BASE_WIDTH = 384, 768
SMALL_LAYERS = (4, 8, 12)

STRIDE = 16  # The mask decoder's pixels along a patch's side.
HIDDEN = 128
CUES = 36

SAM_SIDE = 1024
