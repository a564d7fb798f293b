"""Outline the object in a box that a user drew."""

import numpy as np

from cosal.consensus.candidates import Trait
from cosal.consensus.closer import MARGIN, SMALL, around, holds
from cosal.consensus.encoder import Encoder
from cosal.consensus.features import Features
from cosal.consensus.looks import Proposal, box_ious
from cosal.core.instances import BareBox, Instance, union
from cosal.core.maps import resize
from cosal.core.records import Label
from cosal.core.types import Array, Box, Pixels
from cosal.networks.sizes import MASK_GRID, OBJECTS, SIDE

WHOLE = np.array([[0.0, 0.0], [1.0, 1.0]])
SURE = 4.0  # In logits.


def outline_boxes(encoder: Encoder, pixels: Pixels, label: Label) -> Label:
    """Return the label with an outline inside each bare box. The boxes stay as they were drawn."""
    shape, outlined = label.instances[0].shape, dict[Instance, Instance]()
    views: list[tuple[Array, Pixels, Features]] = []
    for each in sorted((each for each in label.instances if isinstance(each, BareBox)), key=lambda each: -each.area):
        corners = np.reshape(each.box, (2, 2)) / shape[::-1]
        size = np.diff(corners, axis=0).prod()
        # Neighbours share a view, as long as they are not small in it.
        usable = (
            view for view in views if holds(view[0], corners) and size >= SMALL**2 * np.diff(view[0], axis=0).prod()
        )
        if (view := next(usable, None)) is None:
            window = around(corners, 2 * MARGIN, smallest=0)
            crop = pixels[in_pixels(window, pixels.shape[1::-1]).window]
            views.append(view := (window, crop, encoder.encode(crop)))
        window, crop, features = view
        inner = (corners - window[0]) / (window[1] - window[0])
        logits = encoder.draw(crop, features, object_in(features, inner))
        mask = resize(logits[in_pixels(inner, (SIDE, SIDE)).window], each.box.shape) > 0
        outlined[each] = Instance.within(each.box, mask if mask.any() else each.crop, shape, each.category)
    instances = [outlined.get(each, each) for each in label.instances]
    return Label.of(union(instances, shape), instances)


def object_in(features: Features, corners: Array) -> Array:
    """Return the logits of the object whose bounds fit a box best, which is given in shares of the photo's sides."""
    grid, candidates = Box(0, 0, MASK_GRID, MASK_GRID), features.candidates
    options = np.concatenate([features.masks, features.saliency[None]], dtype=np.float32)
    bounds = np.array([Proposal(1, each, grid).corners for each in options])
    trust = np.append(candidates.trait(Trait.IOU)[:OBJECTS], np.float32(0.5))
    fits = box_ious(bounds, MASK_GRID * corners.reshape(1, 4))[:, 0]
    logits, window = np.full(grid.shape, -SURE, np.float32), in_pixels(corners, grid.shape).window
    logits[window] = options[np.argmax(fits**2 * trust)][window]
    return logits


def in_pixels(corners: Array, sides: tuple[int, ...]) -> Box:
    start, stop = np.floor(corners[0] * sides + 1e-6), np.ceil(corners[1] * sides - 1e-6)
    return Box(*np.concatenate([start, np.maximum(stop, start + 1)]).astype(int).tolist())
