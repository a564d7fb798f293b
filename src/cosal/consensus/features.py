"""Features are all that the networks make of one photo by itself."""

from typing import NamedTuple

import numpy as np

from cosal.consensus.candidates import (
    Candidates,
    choose_objects,
    colour_bins,
    colour_shares,
    find_regions,
    shares_inside,
)
from cosal.consensus.projection import Projection
from cosal.core.maps import probability
from cosal.core.types import Array, Pixels
from cosal.networks.sizes import GRID, MASK_GRID, OBJECTS

LABEL = OBJECTS - 1  # A label takes the worst object's place among the candidates.
REGION_AXES = 64


class Features(NamedTuple):
    """The large arrays have 16 bits, because a group's sample is held in memory."""

    patches: Array
    """These are the backbone's last features, patches x channels."""
    colours: Array
    hidden: Array
    """This is the object head's state, rows x columns x channels."""
    saliency: Array
    masks: Array
    """These and the saliency are logits on the masks' grid."""
    covers: Array
    """They are candidates x patches: the share of each patch that each covers."""
    inside: Array
    """It is candidates x candidates: the share of each that lies in each other."""
    candidates: Candidates

    @classmethod
    def of(cls, pixels: Pixels, patches: Array, proposed: list[Array], projection: Projection) -> Features:
        """Gather a photo's features from its patches and from the object head's outputs for them."""
        hidden, saliency, masks, scores = proposed
        masks, saliency = masks.reshape(-1, MASK_GRID, MASK_GRID), saliency.reshape(MASK_GRID, MASK_GRID)
        covers, scores, colours = to_patches(probability(masks)), probability(scores), colour_bins(pixels)
        chosen = choose_objects(covers, scores)
        covers = np.vstack([covers[chosen], find_regions(projection.looks(patches, REGION_AXES))])
        shown = patches, to_patches(probability(saliency)), colour_shares(colours)
        return cls(
            patches.astype(np.float16),
            colours,
            hidden.reshape(GRID, GRID, -1).astype(np.float16),
            saliency,
            masks[chosen].astype(np.float16),
            covers.astype(np.float16),
            shares_inside(covers, covers),
            Candidates.of(covers, scores[chosen], *shown, projection),
        )

    def labelled(self, cover: Array, projection: Projection) -> tuple[Candidates, Array]:
        """Return the candidates that a label teaches through, and the share of each that it covers.

        The label itself is one of them, and each region is cut to the side of it that has more of it.
        """
        covers, scores = self.covers.astype(np.float32), self.candidates.traits[:OBJECTS, :2].copy()
        if cover.any():
            cover = cover / cover.max()
            covers[LABEL], scores[LABEL] = cover, 1
            covers[OBJECTS:] *= np.where(shares_inside(covers[OBJECTS:], cover[None]) > 0.5, cover, 1 - cover)
        shown = self.patches.astype(np.float32), to_patches(probability(self.saliency)), colour_shares(self.colours)
        return Candidates.of(covers, scores, *shown, projection), shares_inside(covers, cover[None])[:, 0]


def to_patches(cells: Array) -> Array:
    """Average ... x rows x columns on the masks' grid into ... x patches."""
    rows = cells[..., ::2, :] + cells[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]).reshape(*cells.shape[:-2], GRID * GRID) / 4
