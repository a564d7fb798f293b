"""One photo as FASS sees it: a first saliency map, superpixels, and each view of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from cosal.maps import probability, resize
from cosal.methods.consensus.description import GRID
from cosal.methods.consensus.viewer import View, Viewer
from cosal.methods.fass.settings import FassSettings, ViewName
from cosal.networks.placement import Placement
from cosal.networks.runtime import TorchNetwork
from cosal.networks.vgg import Vgg16Ends
from cosal.regions.partition import Regions
from cosal.regions.pooling import mean_pool
from cosal.regions.superpixels import analysis_shape, slic
from cosal.regions.texture import Appearance, local_binary_patterns
from cosal.values import Array, Map, Photo

VGG_SHAPE = (256, 256)


@dataclass(frozen=True, eq=False)
class FassEncoding:
    photo: Photo
    seen: View
    """By the default method's networks, which give the first map and draw the edges."""
    first_map: Map
    superpixels: Regions
    saliency: Array
    """The first map's mean in each superpixel."""
    views: dict[ViewName, Array]
    """Superpixels x features."""


class FassEncoder:
    def __init__(self, settings: FassSettings, placement: Placement) -> None:
        self.settings = settings
        self.viewer = Viewer(placement)
        if {"shallow", "deep"} & set(settings.views):
            self._vgg = TorchNetwork(Vgg16Ends(placement.weights), placement.device)

    def __call__(self, photo: Photo) -> FassEncoding:
        seen, shape = self.viewer.view(photo.pixels), analysis_shape(photo.pixels.shape)
        own = list(photo.proposals.values())
        first_map = own[0] if own else probability(self.viewer.draw(seen, seen.objectness))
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
            "dinov2": lambda: mean_pool(regions, seen.description.descriptors.reshape(GRID, GRID, -1)),
        }
        views = {name: builders[name]().astype(np.float32) for name in self.settings.views}
        return FassEncoding(photo, seen, first_map, regions, regions.mean(resize(first_map, shape)), views)
