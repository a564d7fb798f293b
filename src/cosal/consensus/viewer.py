"""What the networks make of one photo by itself: its description before the group has a say, and its outline after."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cosal.consensus.description import GRID, Description, unit
from cosal.core.maps import log_odds, mask_to_box, probability, resize
from cosal.core.types import Array, Pixels
from cosal.networks.backbone import BASE, Backbone
from cosal.networks.decoding import STRIDE, load_base_describer, load_outliner, load_reader
from cosal.networks.placement import Placement

SKIPPED_PATCHES = 176
SMALL_BACKBONE_WEIGHT = 0.7
MARGIN, SMALLEST_WINDOW = 0.12, 0.3  # Of the object's size, and of the photo's.
CLOSE_SAY = 0.7


@dataclass(frozen=True, eq=False)
class View:
    pixels: Pixels
    hidden: Array
    objectness: Array
    """Logits, rows x columns."""
    description: Description


class Viewer:
    """`--quality fast`: one pass of the small backbone."""

    working_side = 640

    def __init__(self, placement: Placement, skipped: int = SKIPPED_PATCHES) -> None:
        self._backbone = Backbone(GRID, placement, skipped)
        self._reader = load_reader(GRID, placement)
        self._outliner = load_outliner(GRID, placement)

    def view(self, pixels: Pixels) -> View:
        square, hidden, objectness, descriptors = self._read(pixels)
        return View(square, hidden, objectness, Description.of(descriptors, probability(objectness).ravel(), square))

    def compact_view(self, pixels: Pixels) -> View:
        """Return a view that takes a third of the memory: its features have 16 bits, and its pixels are not copied."""
        view = self.view(pixels)
        description = replace(view.description, descriptors=view.description.descriptors.astype(np.float16))
        return View(pixels, view.hidden.astype(np.float16), view.objectness, description)

    def outline(self, view: View, logits: Array, select: Callable[[View], Array]) -> Array:
        """Patch logits in; pixel logits out. `select` gives the patch logits of another view of this photo."""
        return self.draw(view, logits)

    def draw(self, view: View, logits: Array) -> Array:
        hidden = view.hidden.astype(np.float32, copy=False)
        return self._outliner(_square(view.pixels)[None], hidden, logits[None, None])[0][0, 0]

    def _read(self, pixels: Pixels) -> tuple[Pixels, Array, Array, Array]:
        square = _square(pixels)
        hidden, objectness, descriptors = self._reader(self._backbone(square).features[None])
        return square, hidden, objectness[0, 0], descriptors[0]


class CloseViewer(Viewer):
    """`--quality best`: a larger backbone joins in the matching, and the object gets a second, closer look."""

    working_side = 1024

    def __init__(self, placement: Placement) -> None:
        super().__init__(placement, skipped=0)
        self._base = Backbone(GRID, placement, variant=BASE)
        self._base_describer = load_base_describer(GRID, placement)

    def view(self, pixels: Pixels) -> View:
        square, hidden, objectness, small = self._read(pixels)
        large = self._base_describer(self._base(square).features.reshape(1, GRID * GRID, -1))[0][0]
        descriptors = unit(np.hstack([large, SMALL_BACKBONE_WEIGHT * small]))
        return View(pixels, hidden, objectness, Description.of(descriptors, probability(objectness).ravel(), square))

    def outline(self, view: View, logits: Array, select: Callable[[View], Array]) -> Array:
        shape = (view.pixels.shape[0], view.pixels.shape[1])
        first = resize(self.draw(view, logits), shape).copy()
        box = mask_to_box(first > 0)
        if box is None:
            return first
        window = _widened(box.top, box.bottom, shape[0]), _widened(box.left, box.right, shape[1])
        # Mirrored, so that the second look differs from the first even where the object fills the photo.
        closer = self.view(np.fliplr(view.pixels[window]).copy())
        belief = np.fliplr(probability((first + resize(logits, shape))[window] / 2)).copy()
        before = log_odds(resize(belief, (GRID, GRID)), 0.003)
        second = self.draw(closer, before + CLOSE_SAY * (select(closer).clip(-6, 6) - before))
        first[window] += CLOSE_SAY * (np.fliplr(resize(second, belief.shape)) - first[window])
        return first


def _square(pixels: Pixels) -> Pixels:
    return np.ascontiguousarray(resize(pixels, (GRID * STRIDE, GRID * STRIDE)))


def _widened(start: int, stop: int, length: int) -> slice:
    margin = round(max(MARGIN * (stop - start), (SMALLEST_WINDOW * length - (stop - start)) / 2))
    return slice(max(0, start - margin), stop + margin)
