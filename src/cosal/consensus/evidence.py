"""Work out what a group says about one photo, given a guess at where its object is. Training runs this very code."""

from typing import NamedTuple

import numpy as np

from cosal.consensus.candidates import (
    CHANNELS,
    PROJECTED,
    Candidates,
    Trait,
    normalised,
    paired_similarities,
    similarities,
)
from cosal.consensus.concepts import as_cues, count_cue
from cosal.consensus.features import Features
from cosal.consensus.gallery import Gallery
from cosal.consensus.projection import Projection, unit
from cosal.core.maps import probability
from cosal.core.types import Array
from cosal.networks.sizes import GRID, OBJECTS

MOST_TEACHERS = 4  # Patches and candidates are compared with the candidates of so many labelled photos.


class Verdict(NamedTuple):
    """A verdict is what the candidate head says of one photo, in probabilities."""

    membership: Array
    """It says how far each candidate lies in the common object, supposing that the photo has it."""
    instances: Array
    """It says, on the same supposition, whether each object is a whole instance."""
    presence: float
    quality: float
    """This is the expected Jaccard."""

    @classmethod
    def of(cls, scores: Array, verdicts: Array) -> Verdict:
        membership, instances = probability(scores).T
        return cls(membership, instances[:OBJECTS], *probability(verdicts).tolist())

    @property
    def weights(self) -> Array:
        return self.membership * np.float32(self.presence)

    def contested(self, shares: Array) -> Verdict:
        """Return it with each candidate counting by the share of it that other classes leave to this one."""
        membership = self.membership * shares
        kept = float(membership.max() / self.membership.max())
        return Verdict(membership, self.instances * shares[:OBJECTS], self.presence * kept, self.quality)

    def discounted(self, factor: float) -> Verdict:
        """Return it with the odds of presence divided by a factor."""
        return self._replace(presence=self.presence / (self.presence + (1 - self.presence) * factor))


class Evidence:
    """It follows from weights that say how far each of the gallery's candidates is the common object.

    Arrays with one row more than the gallery has photos leave out photo i in row i, and none in the last.
    """

    def __init__(self, gallery: Gallery, weights: Array, rounds: int = 0) -> None:
        self.gallery, self.weights, self.rounds = gallery, weights, rounds
        candidates, self.presence = gallery.candidates, weights.max(axis=1)
        shares = weights**3 * np.sqrt(candidates.areas) * (0.1 + candidates.trait(Trait.OBJECTNESS))
        shares = shares / (shares.sum(axis=1, keepdims=True) + 1e-12)
        self.traits = (shares[:, None] @ candidates.traits)[:, 0]
        self.prototypes = normalised((shares[:, None] @ candidates.descriptors)[:, 0])
        self.means = normalised(_leaving_each_out(self.presence[:, None] * self.prototypes))
        # Linear discriminants, which damp what the whole group shares, such as "kitchen".
        centre, covariance = gallery.spread
        totals = _leaving_each_out(self.presence[:, None] * (self.prototypes[:, :PROJECTED] - centre))
        totals /= _leaving_each_out(self.presence)[:, None] + 1e-3
        directions = np.linalg.solve(covariance, totals.T).T
        self.directions = directions / (np.einsum("pd,pd->p", directions, totals)[:, None] + 1e-3)
        discriminant = np.einsum("pd,pd->p", self.prototypes[:, :PROJECTED] - centre, self.directions[:-1])
        self.typicality = np.stack([*paired_similarities(self.prototypes, self.means[:-1]), discriminant])
        self.usual = self.typicality @ self.presence / (self.presence.sum() + 1e-6)

    def candidate_cues(self, photo: Candidates, inside: Array, own: int, compared: Array) -> list[Array]:
        """Return the candidate head's inputs, given the gallery's similarities to the photo.

        The photo, at `own` in the gallery, is no evidence for itself.
        """
        others = np.arange(len(self.gallery)) != own
        compared, weights, presence = compared[others], self.weights[others, :, None], self.presence[others]
        by_mean = np.stack(
            [
                *similarities(photo.descriptors, self.means[own, None]),
                self._discriminant(photo.descriptors, own)[:, None],
            ]
        )[..., 0]
        own_cues = [
            *photo.traits.T,
            *by_mean,
            *(by_mean - by_mean.max(axis=1, keepdims=True)),
            *np.clip(by_mean / (2 * self.usual[:, None].clip(min=0.05)), -1, 1.5),
            *self.usual,
            count_cue(others.sum() + 1),
            self.rounds == 0,
            *self._by_labels(photo.descriptors[:, :PROJECTED], own),
        ]
        by_prototype = similarities(photo.descriptors, self.prototypes[others])
        by_photo = [
            *by_prototype,
            by_prototype[0] - by_prototype[0].max(axis=0),
            (compared + weights / (presence[:, None, None] + 1e-3)).max(axis=1).T - 1,
            (compared - weights).max(axis=1).T,
            presence,
            self.gallery.labelled[others],
            *self.typicality[::3, others],
            *self.traits[others][:, [Trait.OBJECTNESS, Trait.SALIENCY, Trait.SHARE_OF_SALIENCY, Trait.SIZE]].T,
            np.abs(photo.trait(Trait.SIZE)[:, None] - self.traits[others, Trait.SIZE]),
        ]
        pairs = [inside, inside.T, *similarities(photo.descriptors, photo.descriptors)]
        return [as_cues(each) for each in (own_cues, by_photo, pairs)]

    def dense_cues(self, photo: Features, verdict: Verdict, own: int, projection: Projection) -> list[Array]:
        """Return the co-saliency head's inputs: cues on the patches' grid, and cues on the masks'."""
        candidates, membership = photo.candidates, verdict.membership
        patches = projection(photo.patches, candidates.context)
        covers, regions = photo.covers.astype(np.float32), slice(OBJECTS, None)
        # The photo's own object and background know their looks better than the other photos do.
        sides = np.stack([membership**3, (1 - membership) ** 3]) * candidates.areas
        prototypes = np.vstack([self.means[own], normalised(sides @ candidates.descriptors)])
        by_prototype = np.vstack([prototypes[:, part] @ patches[:, part].T for part in CHANNELS[:2]])
        by_group = np.stack([by_prototype[0], by_prototype[3], self._discriminant(patches, own)])
        by_colour = np.log(np.square(prototypes[:, CHANNELS[2]]) + 2e-3)
        chosen = unit(membership[None] ** 3)[0] ** 2
        patch_cues = [
            *by_prototype,
            by_group[2],
            *(by_group - by_group.max(axis=1, keepdims=True)),
            *((by_colour[:2] - by_colour[2])[:, photo.colours].mean(axis=2) / 6),
            membership[regions] @ covers[regions],
            *self._by_labels(patches, own),
            *self.usual[[0, 1, 3]],
            *(chosen @ candidates.traits[:, [Trait.OBJECTNESS, Trait.SALIENCY]]),
            verdict.instances.max(),
            verdict.quality,
        ]
        masks, objectness = probability(photo.masks.astype(np.float32)), candidates.traits[:OBJECTS, Trait.OBJECTNESS]
        members = membership[:OBJECTS]
        painted = [
            _painted(masks, each)
            for each in (
                verdict.instances / verdict.instances.max(),
                members,
                members * objectness,
                (1 - members) * objectness,
            )
        ]
        cells = np.stack([*painted, probability(photo.saliency)], dtype=np.float32)
        return [as_cues(patch_cues).T.reshape(-1, GRID, GRID).copy(), cells]

    def _discriminant(self, descriptors: Array, own: int) -> Array:
        """Return scores that are 0 for the gallery's mean, and 1 for its object's."""
        return descriptors[:, :PROJECTED] @ self.directions[own] - self.gallery.spread[0] @ self.directions[own]

    def _by_labels(self, projected: Array, own: int) -> list[Array | float]:
        """Return each row's similarity to the nearest candidate inside a label, the nearest outside, and the gap."""
        labelled = np.flatnonzero(self.gallery.labelled & (self.presence > 0))
        teachers = labelled[labelled != own][:MOST_TEACHERS]
        if not len(teachers):
            return [0.0] * 3
        compared = self.gallery.candidates.descriptors[teachers, :, :PROJECTED].reshape(-1, PROJECTED) @ projected.T / 2
        weights = self.weights[teachers].reshape(-1, 1)
        inside, outside = (compared + (weights - 1)).max(axis=0), (compared - weights).max(axis=0)
        return [inside, outside, 2 * (inside - outside)]


def _painted(masks: Array, values: Array) -> Array:
    """Return each cell's highest product of a mask and its value."""
    return (masks * values[:, None, None]).max(axis=0)


def _leaving_each_out(terms: Array) -> Array:
    total = terms.sum(axis=0, keepdims=True)
    return np.concatenate([total - terms, total])
