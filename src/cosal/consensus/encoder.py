"""The encoder describes one photo by itself, and outlines it once the group has chosen its object."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cosal.consensus.description import GRID, Description, unit
from cosal.core.maps import log_odds, mask_to_box, probability, resize
from cosal.core.types import Array, Pixels
from cosal.networks.backbone import BASE, Backbone
from cosal.networks.decoding import STRIDE, load_base_projection_head, load_mask_decoder, load_objectness_head
from cosal.networks.placement import Placement

SKIPPED_PATCHES = 176
SMALL_BACKBONE_WEIGHT = 0.7
MARGIN, SMALLEST_WINDOW = 0.12, 0.3  # Of the object's size, and of the photo's.
SECOND_PASS_WEIGHT = 0.7


@dataclass(frozen=True, eq=False)
class Features:
    pixels: Pixels
    hidden: Array
    objectness: Array
    """These are logits, rows x columns."""
    description: Description


class Encoder:
    """This is `--quality fast`: one pass of the small backbone."""

    working_side = 640

    def __init__(self, placement: Placement, skipped: int = SKIPPED_PATCHES) -> None:
        self._backbone = Backbone(GRID, placement, skipped)
        self._objectness_head = load_objectness_head(GRID, placement)
        self._mask_decoder = load_mask_decoder(GRID, placement)

    def encode(self, pixels: Pixels) -> Features:
        square, hidden, objectness, descriptors = self._read(pixels)
        return Features(
            square, hidden, objectness, Description.of(descriptors, probability(objectness).ravel(), square)
        )

    def encode_compactly(self, pixels: Pixels) -> Features:
        """Encode in a third of the memory: the features have 16 bits, and the pixels are not copied."""
        features = self.encode(pixels)
        description = replace(features.description, descriptors=features.description.descriptors.astype(np.float16))
        return Features(pixels, features.hidden.astype(np.float16), features.objectness, description)

    def outline(self, features: Features, logits: Array, select: Callable[[Features], Array]) -> Array:
        """Turn patch logits into pixel logits. `select` gives the patch logits of a crop of this photo."""
        return self.draw(features, logits)

    def draw(self, features: Features, logits: Array) -> Array:
        hidden = features.hidden.astype(np.float32, copy=False)
        return self._mask_decoder(_square(features.pixels)[None], hidden, logits[None, None])[0][0, 0]

    def _read(self, pixels: Pixels) -> tuple[Pixels, Array, Array, Array]:
        square = _square(pixels)
        hidden, objectness, descriptors = self._objectness_head(self._backbone(square).features[None])
        return square, hidden, objectness[0, 0], descriptors[0]


class TwoPassEncoder(Encoder):
    """This is `--quality best`: a larger backbone joins in the matching, and the object gets a second, closer look."""

    working_side = 1024

    def __init__(self, placement: Placement) -> None:
        super().__init__(placement, skipped=0)
        self._base = Backbone(GRID, placement, variant=BASE)
        self._base_projection_head = load_base_projection_head(GRID, placement)

    def encode(self, pixels: Pixels) -> Features:
        square, hidden, objectness, small = self._read(pixels)
        large = self._base_projection_head(self._base(square).features.reshape(1, GRID * GRID, -1))[0][0]
        descriptors = unit(np.hstack([large, SMALL_BACKBONE_WEIGHT * small]))
        return Features(
            pixels, hidden, objectness, Description.of(descriptors, probability(objectness).ravel(), square)
        )

    def outline(self, features: Features, logits: Array, select: Callable[[Features], Array]) -> Array:
        shape = (features.pixels.shape[0], features.pixels.shape[1])
        first = resize(self.draw(features, logits), shape).copy()
        box = mask_to_box(first > 0)
        if box is None:
            return first
        window = _widened(box.top, box.bottom, shape[0]), _widened(box.left, box.right, shape[1])
        # Mirrored, so that the second look differs from the first even where the object fills the photo.
        closer = self.encode(np.fliplr(features.pixels[window]).copy())
        prior = np.fliplr(probability((first + resize(logits, shape))[window] / 2)).copy()
        before = log_odds(resize(prior, (GRID, GRID)), 0.003)
        second = self.draw(closer, before + SECOND_PASS_WEIGHT * (select(closer).clip(-6, 6) - before))
        first[window] += SECOND_PASS_WEIGHT * (np.fliplr(resize(second, prior.shape)) - first[window])
        return first


def _square(pixels: Pixels) -> Pixels:
    return np.ascontiguousarray(resize(pixels, (GRID * STRIDE, GRID * STRIDE)))


def _widened(start: int, stop: int, length: int) -> slice:
    margin = round(max(MARGIN * (stop - start), (SMALLEST_WINDOW * length - (stop - start)) / 2))
    return slice(max(0, start - margin), stop + margin)
