"""Work out all that SAEF needs to know about one photo by itself."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from cosal.core.maps import min_max, resize
from cosal.core.method import Photo
from cosal.core.types import Array, Map
from cosal.networks.backbone import Backbone
from cosal.networks.placement import Placement
from cosal.papers import proposals
from cosal.papers.networks.resnet import load_resnet50
from cosal.papers.regions.objects import ObjectProposals, propose_objects
from cosal.papers.regions.partition import Regions
from cosal.papers.regions.pooling import max_pool, mean_pool
from cosal.papers.regions.projection import Projection
from cosal.papers.regions.superpixels import analysis_shape, coarse_segments, nest, parents, slic
from cosal.papers.regions.texture import Appearance
from cosal.papers.saef.likelihood import location_prior, object_saliency, transferred_objectness
from cosal.papers.saef.settings import ProposalName, SaefSettings

PATCH_GRID = 32


@dataclass(frozen=True, eq=False)
class SaefEncoding:
    photo: Photo
    superpixels: Regions
    features: Array
    """They are superpixels x channels, none of them negative."""
    proposal_names: tuple[str, ...]
    proposals: Array
    """It is height x width x proposals, at the superpixels' size."""
    objects: ObjectProposals
    saliency: Array
    """This is the first factor of Eq. 5, for each superpixel."""
    patches: Array | None
    """These are a frozen network's features, for STCNN: rows x columns x channels."""


class SaefEncoder:
    def __init__(self, settings: SaefSettings, placement: Placement, needs_patches: bool = False) -> None:
        self.settings = settings
        uses = settings.features, settings.objectness, *settings.proposals
        self._has_backbone = needs_patches or "dinov2" in uses or "attention" in uses
        if self._has_backbone:
            self._backbone = Backbone(PATCH_GRID, placement)
        self._resnet = load_resnet50(placement) if settings.features == "resnet50" else None

    def __call__(self, photo: Photo) -> SaefEncoding:
        settings = self.settings
        shape = analysis_shape(photo.pixels.shape)
        pixels = resize(photo.pixels, shape)
        appearance = Appearance.of(pixels)
        compact, segments = slic(pixels, settings.superpixels), coarse_segments(pixels)
        superpixels = nest(pixels, segments, compact, settings.superpixels)
        patches = cache(lambda: self._backbone(photo.pixels))

        if self._resnet:
            features = np.hstack([max_pool(superpixels, layer[0]) for layer in self._resnet(pixels[None])])
        else:
            signed = mean_pool(superpixels, patches().features[-1])
            features = np.maximum(np.hstack([signed, -signed]), 0)

        builders: dict[ProposalName, Callable[[], Map]] = {
            "rrwr": lambda: proposals.rrwr(pixels, compact),
            "gp": lambda: proposals.gp(pixels, compact),
            "mb_plus": lambda: proposals.mb_plus(pixels),
            "mst": lambda: proposals.mst(pixels),
            "milp": lambda: proposals.milp(pixels, appearance),
            "attention": cache(lambda: proposals.attention(patches(), appearance.lab, superpixels)),
        }
        maps = [builders[name]() for name in settings.proposals]
        maps += [min_max(resize(own, shape)) for own in photo.proposals.values()]

        views = [
            superpixels.mean(appearance.lab),
            superpixels.mean(appearance.responses),
            Projection.fit([features], 32)(features),
        ]
        objects = propose_objects(superpixels, views, settings.object_proposals)
        if settings.objectness == "attention":
            objects = objects.weighted_by(superpixels.mean(builders["attention"]()), superpixels)
        location = location_prior(segments)[parents(superpixels, segments)]
        return SaefEncoding(
            photo,
            superpixels,
            features,
            (*settings.proposals, *photo.proposals),
            np.dstack(maps),
            objects,
            object_saliency(transferred_objectness(objects), location, settings.location_weight),
            patches().features[-1].astype(np.float16) if self._has_backbone else None,
        )
