"""Implement cluster-based co-saliency (Fu, Cao and Tu, TIP 2013)."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.cluster.vq import vq
from scipy.spatial.distance import cdist

from cosal.core.maps import resize
from cosal.core.method import Photo
from cosal.core.types import Array
from cosal.papers.baselines.base import Baseline
from cosal.papers.regions.superpixels import to_lab

SIDE, OWN_CLUSTERS, MOST_CLUSTERED = 200, 6, 20_000
FROM_CENTRE = np.hypot(*(np.indices((SIDE, SIDE)) - (SIDE - 1) / 2)).ravel()


@dataclass(frozen=True, eq=False)
class CbcsEncoding:
    photo: Photo
    colours: Array
    """It is pixels x 3."""
    own_map: Array


class Cbcs(Baseline):
    def encode(self, photo: Photo) -> CbcsEncoding:
        colours = to_lab(resize(photo.pixels, (SIDE, SIDE))).reshape(-1, 3)
        return CbcsEncoding(photo, colours, cluster_saliency([colours], OWN_CLUSTERS)[0])

    def maps(self, encodings: Sequence[CbcsEncoding]) -> list[Array]:
        shared = cluster_saliency([each.colours for each in encodings], int(np.clip(2 * len(encodings), 10, 30)))
        return [each.own_map * found for each, found in zip(encodings, shared, strict=True)]


def cluster_saliency(photos: Sequence[Array], count: int) -> list[Array]:
    """Multiply each cluster's contrast, its nearness to the centre and how evenly the photos share it."""
    chosen = np.random.default_rng(0).permutation(SIDE * SIDE)[: MOST_CLUSTERED // len(photos) + 1]
    cv2.setRNGSeed(0)
    stop = cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 30, 0.1
    centres = cv2.kmeans(np.vstack([each[chosen] for each in photos]), count, None, stop, 1, cv2.KMEANS_PP_CENTERS)[2]
    clusters = [vq(each, centres)[0] for each in photos]
    counts = np.stack([np.bincount(each, minlength=count) for each in clusters])
    sizes = np.maximum(counts.sum(axis=0), 1)
    distances = sum(np.bincount(each, FROM_CENTRE, count) for each in clusters) / sizes
    cues = (
        cdist(centres, centres) @ (sizes / sizes.sum()),
        np.exp(-(distances**2) / (2 * SIDE**2)),
        1 / (1 + (counts / sizes).std(axis=0)),
    )
    saliency = np.prod([np.exp(-2 * ((cue - cue.max()) / max(float(np.ptp(cue)), 1e-9)) ** 2) for cue in cues], axis=0)
    return [cv2.blur(saliency[each].reshape(SIDE, SIDE), (3, 3)) for each in clusters]
