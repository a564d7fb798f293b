"""Encode one photo for FASS: a first saliency map, superpixels, and each view of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from cosal.consensus.encoder import Encoder
from cosal.consensus.features import Features
from cosal.consensus.projection import packaged_projection
from cosal.core.maps import probability, resize
from cosal.core.method import Photo
from cosal.core.types import Array, Map
from cosal.networks.placement import Placement
from cosal.networks.sizes import GRID
from cosal.papers.fass.settings import FassSettings, ViewName
from cosal.papers.networks.vgg import Vgg16Ends, load_vgg16
from cosal.papers.regions.partition import Regions
from cosal.papers.regions.pooling import mean_pool
from cosal.papers.regions.superpixels import analysis_shape, slic
from cosal.papers.regions.texture import Appearance, local_binary_patterns

VGG_SHAPE = (256, 256)


@dataclass(frozen=True, eq=False)
class FassEncoding:
    photo: Photo
    seen: Features
    """These come from the default method's networks, which give the first map and draw the edges."""
    first_map: Map
    superpixels: Regions
    saliency: Array
    """This is the first map's mean in each superpixel."""
    views: dict[ViewName, Array]
    """Each is superpixels x features."""


class FassEncoder:
    def __init__(self, settings: FassSettings, placement: Placement) -> None:
        self.settings = settings
        self.encoder = Encoder(placement)
        if {"shallow", "deep"} & set(settings.views):
            self._vgg = load_vgg16(Vgg16Ends, placement)

    def __call__(self, photo: Photo) -> FassEncoding:
        seen, shape = self.encoder.encode(photo.pixels), analysis_shape(photo.pixels.shape)
        own = list(photo.proposals.values())
        first_map = own[0] if own else probability(self.encoder.draw(photo.pixels, seen, seen.saliency))
        pixels = resize(photo.pixels, shape)
        regions, appearance = slic(pixels, self.settings.superpixels), Appearance.of(pixels)
        described = appearance.describe(regions)
        convolutions = cache(lambda: self._vgg(resize(photo.pixels, VGG_SHAPE)[None]))
        builders: dict[ViewName, Callable[[], Array]] = {
            "rgb": lambda: described[:, 0:3],
            "lab": lambda: described[:, 3:6],
            "hsv": lambda: described[:, 6:9],
            "texture": lambda: described[:, 9:24],
            "texture_histogram": lambda: described[:, 24:39],
            "lbp": lambda: regions.histogram(local_binary_patterns(pixels), 256) / regions.sizes[:, None],
            "shallow": lambda: mean_pool(regions, convolutions()[0][0]),
            "deep": lambda: mean_pool(regions, convolutions()[1][0]),
            "dinov2": lambda: mean_pool(regions, packaged_projection().looks(seen.patches).reshape(GRID, GRID, -1)),
        }
        views = {name: builders[name]().astype(np.float32) for name in self.settings.views}
        return FassEncoding(photo, seen, first_map, regions, regions.mean(resize(first_map, shape)), views)
