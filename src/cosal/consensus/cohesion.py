"""Judge whether a group shares an object at all. The co-saliency head cannot: it measures photos by the usual one."""

from dataclasses import dataclass

import numpy as np

from cosal.consensus.description import unit
from cosal.consensus.gallery import Gallery
from cosal.core.types import Array

CLOSEST_PAIRS = 0.4  # The share of all pairs that are both members, if a third of the photos are negatives.
CHANCE_SIMILARITY = 0.27
ENOUGH_PHOTOS = 6  # Fewer photos of one class can be as unlike as unrelated ones.


@dataclass(frozen=True)
class Cohesion:
    """Cohesion is how alike the things are that a group's masks cover."""

    similarity: float = 1.0
    """This is the mean cosine of the mask-pooled descriptors, over the closest pairs of photos."""
    photos: int = 1

    @classmethod
    def of(cls, gallery: Gallery, weights: Array) -> "Cohesion":
        """Measure it under `weights`, photos x parts. Photos without any weight are left out."""
        pooled = ((weights * np.sqrt(gallery.areas))[:, None] @ gallery.parts)[weights.any(axis=1), 0]
        if len(pooled) < 2:
            return cls()
        pooled = unit(pooled)
        pairs = np.sort((pooled @ pooled.T)[np.triu_indices(len(pooled), 1)])
        return cls(float(pairs[-max(1, int(CLOSEST_PAIRS * len(pairs))) :].mean()), len(pooled))

    @property
    def shortfall(self) -> float:
        """Return how clearly the photos share nothing, up to 1. It is 0 if they may share an object."""
        least = CHANCE_SIMILARITY * min(1, self.photos / ENOUGH_PHOTOS)
        return float(np.clip(1 - self.similarity / least, 0, 1))

    @property
    def is_weak(self) -> bool:
        """Return whether unrelated photos could well be this alike, as a few more readily are than many."""
        return self.similarity < CHANCE_SIMILARITY * (1 + 1.5 / self.photos)
