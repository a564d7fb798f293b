"""Build object proposals made of superpixels. They stand in for MCG, which has no Python implementation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cosal.core.maps import min_max
from cosal.core.types import Array
from cosal.papers.regions.graphs import merge_tree, tree_members
from cosal.papers.regions.partition import Regions

SMALLEST_SHARE, LARGEST_SHARE = 0.01, 0.8
NEAR_DUPLICATE = 0.95


@dataclass(frozen=True, eq=False)
class ObjectProposals:
    members: Array
    """They are proposals x superpixels, boolean, in order of falling contrast."""
    objectness: Array

    def weighted_by(self, saliency: Array, regions: Regions) -> ObjectProposals:
        """Favour the proposals that are salient throughout. `saliency` has one value a region."""
        inside = self.members @ (saliency * regions.sizes) / (self.members @ regions.sizes)
        return ObjectProposals(self.members, min_max(self.objectness * inside**2))


def propose_objects(regions: Regions, views: Sequence[Array], count: int) -> ObjectProposals:
    """Return up to `count` nodes of one merge tree for each view of the superpixels (regions x features)."""
    candidates = np.vstack([tree_members(merge_tree(regions, view)) for view in views])
    contrast = np.mean([_contrast(regions, view) for view in views], axis=0)
    best = _best_distinct(regions, candidates, contrast, count)
    if len(best) < count:
        best = _best_distinct(regions, np.vstack([best, _touching_unions(regions, best[:40])]), contrast, count)
    return ObjectProposals(best, min_max(objectness(regions, best, contrast)))


def objectness(regions: Regions, members: Array, contrast: Array) -> Array:
    """Return the contrast along the outline x its share off the photo's border x the root of the area's share."""
    cut = members[:, regions.pairs[:, 0]] != members[:, regions.pairs[:, 1]]
    outline = cut @ regions.contacts + members @ regions.borders.sum(axis=0)
    share = members @ regions.sizes / regions.labels.size
    return cut @ (regions.contacts * contrast) / outline * np.sqrt(share)


def _contrast(regions: Regions, view: Array) -> Array:
    distances = np.linalg.norm(view[regions.pairs[:, 0]] - view[regions.pairs[:, 1]], axis=1)
    return distances / max(float(distances.mean()), 1e-6)


def _best_distinct(regions: Regions, candidates: Array, contrast: Array, count: int) -> Array:
    shares = candidates @ regions.sizes / regions.labels.size
    candidates = candidates[(shares >= SMALLEST_SHARE) & (shares <= LARGEST_SHARE)]
    candidates = candidates[np.argsort(-objectness(regions, candidates, contrast), kind="stable")]
    shared = (candidates * regions.sizes.astype(np.float32)) @ candidates.T.astype(np.float32)
    areas = shared.diagonal()
    alike = shared > NEAR_DUPLICATE * (areas[:, None] + areas - shared)
    kept = np.zeros(len(candidates), bool)
    for index in range(len(candidates)):
        kept[index] = not (alike[index] & kept).any()
    return candidates[kept][:count]


def _touching_unions(regions: Regions, members: Array) -> Array:
    weights = members.astype(np.float32)
    touch = (weights @ regions.graph() @ weights.T > 0) & (weights @ weights.T == 0)
    first, second = np.nonzero(np.triu(touch))
    return members[first] | members[second]
