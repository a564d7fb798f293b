"""Labelled photos teach where the group's verdict goes wrong, and by how much."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cosal.consensus.agreement import HeadInputs
from cosal.core.maps import jaccard, probability, resize_mask
from cosal.core.types import Array, Mask

LANDMARKS = 256
MOST_PATCHES = 2500
SIGMA = 0.6  # The cosine distance over which a landmark's weight falls to 1/e.
COLOUR_SHARE = 0.5
LOCAL_FREEDOM, CUE_FREEDOM = 32.0, 0.1  # Prior variances, in squared logits.
LEAST_WEIGHT, UNRELATED, ALIKE = 0.7, 0.45, 0.7
NEWTON_STEPS = 4
SHIFTS = np.linspace(-3, 3, 13)


class Sample(NamedTuple):
    """A sample is a photo as the group judged it. Each array has one row a patch."""

    descriptors: Array
    colours: Array
    cues: Array
    logits: Array

    @classmethod
    def of(cls, inputs: HeadInputs, logits: Array) -> "Sample":
        photo, cues = inputs.photo, inputs.arrays[0].reshape(-1, logits.size)
        rows = np.vstack([cues, logits.ravel() / 8, np.ones(logits.size)], dtype=np.float32).T
        return cls(photo.descriptors, photo.patch_colours(), rows, logits.ravel())


@dataclass(frozen=True, eq=False)
class Correction:
    """A correction is kernel logistic regression on top of the co-saliency head's logits.

    Far from every labelled patch it only reweighs the cues, so labels add to the group's evidence.
    """

    descriptors: Array
    colours: Array
    """These and the descriptors are those of the landmarks, which are labelled patches."""
    weights: Array
    least_weight: Array

    @classmethod
    def fit(cls, samples: Sequence[tuple[Sample, Array]]) -> "Correction":
        """Each sample comes with the share of each patch that its label covers."""
        photos, covers = zip(*samples, strict=True)
        patches, cover = Sample(*map(np.concatenate, zip(*photos, strict=True))), np.concatenate(covers)
        # A sample of the patches will do, if it favours the mistakes and the object and is weighted to make up for it.
        interest = np.abs(cover - probability(patches.logits)) + 0.03 * cover / (cover.mean() + 0.05) + 0.03
        priorities = interest / np.random.default_rng(0).uniform(1e-9, 1, len(cover))
        rows = np.argsort(-priorities)[:MOST_PATCHES]
        cut = priorities[rows[-1]] if len(cover) > MOST_PATCHES else 0
        importance = np.maximum(1, cut / interest[rows]).astype(np.float32)
        sample = Sample(*(column[rows] for column in patches))

        landmarks = sample.descriptors[:LANDMARKS].copy(), sample.colours[:LANDMARKS].copy()
        features = _features(sample, *landmarks)
        prior = np.eye(features.shape[1], dtype=np.float32) / CUE_FREEDOM
        prior[:LANDMARKS, :LANDMARKS] = (features[:LANDMARKS, :LANDMARKS] + 1e-2 * np.eye(LANDMARKS)) / LOCAL_FREEDOM
        weights = fit_logistic(features, sample.logits, cover[rows], importance, prior)
        # Empty labels alone would teach that nothing is the object.
        return cls(*landmarks, weights, np.array([LEAST_WEIGHT * cover.any()], np.float32))

    def __call__(self, photo: Sample) -> Array:
        """Return the logits to add to each patch. They count in full only where a labelled patch is much like it."""
        nearness = ((photo.descriptors @ self.descriptors.T).max(axis=1) - UNRELATED) / (ALIKE - UNRELATED)
        return np.clip(nearness, self.least_weight, 1) * (
            _features(photo, self.descriptors, self.colours) @ self.weights
        )


def best_shift(outlines: Sequence[tuple[Array, Mask]]) -> float:
    """Return what to add to pixel logits so that edges lie as wide or as tight as in the labels that they come with."""
    pairs = [(logits, resize_mask(label, logits.shape)) for logits, label in outlines]
    gains = [
        sum(jaccard(logits > -shift, label) for logits, label in pairs) - 0.005 * shift**2 for shift in SHIFTS.tolist()
    ]
    return float(SHIFTS[np.argmax(gains)])


def _features(patches: Sample, descriptors: Array, colours: Array) -> Array:
    semantic = np.exp((patches.descriptors @ descriptors.T - 1) / SIGMA)
    return np.hstack([semantic * (1 - COLOUR_SHARE + COLOUR_SHARE * (patches.colours @ colours.T)), patches.cues])


def fit_logistic(features: Array, offsets: Array, targets: Array, importance: Array, prior: Array) -> Array:
    """Return the weights that minimise the cross-entropy of `offsets + features @ weights` plus half their norm."""

    def loss(weights: Array) -> float:
        logits = offsets + features @ weights
        return float(importance @ (np.logaddexp(0, logits) - targets * logits) + weights @ prior @ weights / 2)

    weights: Array = np.zeros(features.shape[1], np.float32)
    for _ in range(NEWTON_STEPS):
        believed = probability(offsets + features @ weights)
        gradient = (importance * (believed - targets)) @ features + prior @ weights
        # A confident mistake has almost no curvature, and would send a plain Newton step far too far.
        curvature = importance * np.maximum(believed * (1 - believed), 0.1 * np.abs(believed - targets))
        scaled = features * np.sqrt(curvature)[:, None]
        step = np.linalg.solve(scaled.T @ scaled + prior, gradient)
        weights = min((weights - size * step for size in (1, 0.5, 0.2, 0)), key=loss)
    return weights
