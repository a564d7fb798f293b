"""Run FASS from end to end."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cosal.core.maps import log_odds, probability, resize
from cosal.core.method import Hints, Photo, Prediction
from cosal.core.types import Array, Map, Mask
from cosal.core.workers import Workers
from cosal.networks.placement import Placement
from cosal.networks.sizes import GRID, MASK_GRID
from cosal.papers.edges.crf import dense_crf
from cosal.papers.fass.candidates import choose_candidates
from cosal.papers.fass.encoding import FassEncoder, FassEncoding
from cosal.papers.fass.settings import FassSettings
from cosal.papers.fass.solver import Nodes, solve

ONE_SIDED = "the labels show only object or only background, so this is the first map"


@dataclass(frozen=True, eq=False)
class FassModel:
    saliency: dict[bytes, Array]
    """It has a value for each superpixel, by each photo's digest. It is empty if there was nothing to spread."""
    view_weights: dict[str, float]

    @property
    def details(self) -> dict[str, dict[str, float]]:
        return {"view_weights": self.view_weights}


class Fass:
    working_side = 512

    def __init__(self, settings: FassSettings, placement: Placement) -> None:
        self.settings = settings
        self._encoder = FassEncoder(settings, placement)

    def encode(self, photo: Photo) -> FassEncoding:
        return self._encoder(photo)

    def fit(self, encodings: Sequence[FassEncoding], hints: Hints, workers: Workers) -> FassModel:
        truths = {
            index: _superpixel_labels(encodings[index], label.mask(encodings[index].photo.pixels.shape[:2]))
            for index, label in hints.labels.items()
        }
        if len({side for truth in truths.values() for side in truth.tolist()}) < 2:
            return FassModel({}, {})
        if len(truths) == len(encodings):
            return FassModel({encodings[i].photo.digest: truth.astype(np.float32) for i, truth in truths.items()}, {})
        chosen = choose_candidates(encodings, truths, self.settings)

        def gather(arrays: Sequence[Array]) -> Array:
            return np.concatenate([array[rows] for array, rows in zip(arrays, chosen, strict=True)])

        names = self.settings.views
        owners = np.repeat(np.arange(len(chosen)), [rows.sum() for rows in chosen])
        nodes = Nodes(
            [gather([each.views[name] for each in encodings]) for name in names],
            owners,
            np.isin(owners, list(truths)),
            gather([truths.get(index, each.saliency) for index, each in enumerate(encodings)]),
            gather([each.saliency for each in encodings]),
        )
        solved, weights = solve(nodes, self.settings, workers)
        saliency = {each.photo.digest: np.zeros(each.superpixels.count, np.float32) for each in encodings}
        for index, values in enumerate(saliency.values()):
            values[chosen[index]] = solved[owners == index]
        return FassModel(saliency, dict(zip(names, weights.tolist(), strict=True)) if self.settings.multi_view else {})

    def predict(self, model: FassModel, encoding: FassEncoding) -> Prediction:
        details = {"stages": {"first map": encoding.first_map}}
        if not model.saliency:
            return Prediction(encoding.first_map, 0.0, details=details, note=ONE_SIDED)
        values, regions = model.saliency[encoding.photo.digest], encoding.superpixels
        details["stages"]["propagated"] = values[regions.labels]
        # How far the nodes are from undecided. The paper defines no confidence.
        confidence = float(np.square(values) @ regions.sizes / max(values @ regions.sizes, 1e-9))
        return Prediction(self._paint(values, encoding), min(confidence, 1), details=details)

    def _paint(self, values: Array, encoding: FassEncoding) -> Map:
        saliency = values[encoding.superpixels.labels]
        if self.settings.painting == "outline":
            logits = log_odds(resize(resize(saliency, (GRID, GRID)), (MASK_GRID, MASK_GRID)), 0.01)
            saliency = probability(self._encoder.encoder.draw(encoding.photo.pixels, encoding.seen, logits))
        if self.settings.crf:
            pixels = encoding.photo.pixels
            saliency = dense_crf(pixels, resize(saliency, (pixels.shape[0], pixels.shape[1])))
        return saliency


def _superpixel_labels(encoding: FassEncoding, label: Mask) -> Array:
    """An object too small to fill half of any superpixel gets the one that it fills most."""
    regions = encoding.superpixels
    shares = regions.mean(resize(label.astype(np.float32), (regions.labels.shape[0], regions.labels.shape[1])))
    return shares >= np.clip(shares.max(), 1e-6, 0.5)
