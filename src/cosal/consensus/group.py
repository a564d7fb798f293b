"""A group is the photos that a model is fitted on, with their labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from cosal.consensus.candidates import Candidates
from cosal.consensus.concepts import concept_cues, follow, propose_concepts
from cosal.consensus.evidence import Evidence, Verdict
from cosal.consensus.features import LABEL, Features
from cosal.consensus.gallery import Gallery
from cosal.consensus.projection import Projection
from cosal.core.types import Array

LARGEST_EPISODE = 16  # The concept head was trained on groups of up to so many photos, and misjudges larger ones.


@dataclass(frozen=True, eq=False)
class Group:
    photos: Sequence[Features]
    gallery: Gallery
    known: Mapping[int, Array]
    """It gives, for the labelled photos, the share of each candidate that the label covers."""

    @classmethod
    def of(cls, photos: Sequence[Features], covers: Mapping[int, Array], projection: Projection) -> Group:
        """`covers` gives, for the labelled photos, the share of each patch that the label covers."""
        taught = {place: photos[place].labelled(cover, projection) for place, cover in covers.items()}
        candidates = [taught[place][0] if place in taught else each.candidates for place, each in enumerate(photos)]
        return cls(photos, Gallery.of(candidates, list(covers)), {place: each[1] for place, each in taught.items()})

    def labelled_concept(self) -> Array | None:
        """Return each photo's match for what the labels show, or None if they show nothing."""
        shown = [place for place, shares in self.known.items() if shares.any()]
        if not shown:
            return None
        pinned = np.where(np.isin(np.arange(len(self.photos)), shown), LABEL, -1)
        return follow(self.gallery, self.gallery.candidates.descriptors[shown, LABEL].mean(axis=0), pinned)[0]

    def concepts(self, background: Array) -> tuple[Array, list[list[Array]]]:
        """Return the concepts to choose among, and the concept head's inputs for them in each part of the group."""
        matches, inside, cues = propose_concepts(self.gallery), np.stack([each.inside for each in self.photos]), []
        for part in np.array_split(np.arange(len(self.photos)), ceil(len(self.photos) / LARGEST_EPISODE)):
            gallery = Gallery(
                Candidates(*(each[part] for each in self.gallery.candidates)), self.gallery.labelled[part]
            )
            cues.append(concept_cues(gallery, matches[:, part], inside[part], background))
        return matches, cues

    def seeded(self, concept: Array) -> Evidence:
        """Return the first round's evidence: whatever lies in each photo's match for the concept."""
        return self._evidence([each.inside[:, match] for each, match in zip(self.photos, concept, strict=True)], 0)

    def revised(self, evidence: Evidence, verdicts: Sequence[Verdict]) -> Evidence:
        return self._evidence([each.weights for each in verdicts], evidence.rounds + 1)

    def _evidence(self, weights: Sequence[Array], rounds: int) -> Evidence:
        return Evidence(self.gallery, np.stack([self.known.get(*each) for each in enumerate(weights)]), rounds)
