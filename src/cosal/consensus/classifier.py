"""The classifier tells classes apart by ridge regression on their galleries, so that an object gets one class."""

from collections.abc import Sequence

import numpy as np

from cosal.consensus.candidates import Candidates, Trait
from cosal.consensus.concepts import promise
from cosal.consensus.evidence import Evidence
from cosal.core.maps import probability
from cosal.core.types import Array

RIDGE = 0.15
MARGIN = 0.05  # A class that scores this much below the best keeps about half of a candidate.
LEAST_SCORE, LEAST_BESIDE_EXPECTED = 0.45, 0.65  # Below these, an object is of none of the classes.


class Classifier:
    def __init__(self, classes: Sequence[Evidence]) -> None:
        """Fit it so that each class's objects score 1 for it, and 0 for the others. Every class weighs alike."""
        moments, means = 0, []
        for evidence in classes:
            candidates = evidence.gallery.candidates
            weights = evidence.weights**3 * (0.1 + candidates.trait(Trait.OBJECTNESS))
            is_example = weights > 0.1 * weights.max()
            rows, weights = candidates.descriptors[is_example], weights[is_example] / weights[is_example].sum()
            moments += (rows.T * weights) @ rows
            means.append(weights @ rows)
        self._matrix = np.linalg.solve(moments + RIDGE * np.eye(len(means[0]), dtype=np.float32), np.transpose(means))

    def shares(self, candidates: Candidates, are_expected: Sequence[bool]) -> Array:
        """Return classes x candidates: about 1 where a class fits best, and falling with its distance from the best.

        A class that the photo is not expected to have must also fit well by itself.
        """
        scores = (candidates.descriptors @ self._matrix).T
        least = LEAST_BESIDE_EXPECTED if any(are_expected) else LEAST_SCORE
        to_beat = np.maximum(scores.max(axis=0), np.where(are_expected, 0, least)[:, None])
        return 2 * probability(((scores - to_beat) / MARGIN).clip(min=-12, dtype=np.float32))

    def ranked(self, candidates: Candidates) -> list[int]:
        """Return the classes that fit some candidate best, by how well they do."""
        scores = candidates.descriptors @ self._matrix
        best = promise(scores.max(axis=1), candidates.standing)
        return list(dict.fromkeys(scores.argmax(axis=1)[np.argsort(-best, kind="stable")].tolist()))
