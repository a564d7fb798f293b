"""A scene is a picture with the mask and class of each of its objects."""

from dataclasses import dataclass, field, replace

import numpy as np

from cosal.core.maps import resize, resize_mask
from cosal.core.types import Mask, Pixels, Shape
from cosal.networks.sizes import SIDE


@dataclass(frozen=True)
class Thing:
    mask: Mask
    category: str
    """It is a COCO class, a WordNet id, or the name of a photo that has neither."""
    is_subject: bool = False
    """In a series, the subjects are what its scenes are about."""


@dataclass(frozen=True)
class Scene:
    pixels: Pixels = field(default_factory=lambda: np.zeros((SIDE, SIDE, 3), np.uint8))
    things: tuple[Thing, ...] = ()
    is_coco: bool = False
    """COCO marks all objects of its classes, coarsely. DUTS marks the salient ones of any class, finely."""

    @property
    def shape(self) -> Shape:
        return self.pixels.shape[0], self.pixels.shape[1]

    def cropped(self, window: tuple[slice, slice]) -> Scene:
        things = (replace(each, mask=each.mask[window]) for each in self.things)
        return replace(self, pixels=self.pixels[window], things=tuple(each for each in things if each.mask.any()))

    def resized(self, shape: Shape = (SIDE, SIDE)) -> Scene:
        things = (replace(each, mask=resize_mask(each.mask, shape)) for each in self.things)
        pixels = resize(np.ascontiguousarray(self.pixels), shape)
        return replace(self, pixels=pixels, things=tuple(each for each in things if each.mask.any()))

    def with_subjects(self) -> Scene:
        return replace(self, things=tuple(replace(each, is_subject=True) for each in self.things))
