"""Run SAEF from end to end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cosal.core.maps import otsu_level, sharpen
from cosal.core.method import Hints, Photo, Prediction
from cosal.core.types import Array, Map
from cosal.core.workers import Workers
from cosal.networks.placement import Placement
from cosal.papers.networks.autoencoder import Autoencoder
from cosal.papers.saef.encoding import SaefEncoder, SaefEncoding
from cosal.papers.saef.finishing import finish
from cosal.papers.saef.fusion import fuse, smoothness_laplacian, solve_weights
from cosal.papers.saef.likelihood import ForegroundModel, co_saliency_prior, likelihood_cost, region_scores
from cosal.papers.saef.reconstruction import error_ratios, image_scores, pool, reconstruction_cost
from cosal.papers.saef.settings import SaefSettings


@dataclass(frozen=True, eq=False)
class SaefModel:
    channel_peaks: Array
    """This is each feature's largest value in the group. Dividing by it gives all layers a say."""
    autoencoders: list[Autoencoder]
    foreground: ForegroundModel | None


class Saef:
    working_side = 512

    def __init__(self, settings: SaefSettings, placement: Placement, needs_patches: bool = False) -> None:
        self.settings = settings
        self._encoder = SaefEncoder(settings, placement, needs_patches)

    def encode(self, photo: Photo) -> SaefEncoding:
        return self._encoder(photo)

    def fit(self, encodings: Sequence[SaefEncoding], hints: Hints, workers: Workers) -> SaefModel:
        settings = self.settings
        peaks = np.max([encoding.features.max(axis=0) for encoding in encodings], axis=0).clip(min=1e-6)

        def train(encoding: SaefEncoding) -> Autoencoder:
            examples = pool(encoding.objects.members, encoding.features / peaks)
            odds = np.square(encoding.objects.objectness) if settings.objectness == "attention" else None
            return Autoencoder(examples, settings.autoencoder_steps, settings.seed, odds)

        autoencoders = list(workers.map("autoencoders", train, encodings)) if settings.reconstruction else []
        foreground = None
        if settings.lambda1:
            features = [encoding.features / peaks for encoding in encodings]
            foreground = ForegroundModel.fit(features, [each.saliency for each in encodings], settings.seed)
        return SaefModel(peaks, autoencoders, foreground)

    def predict(self, model: SaefModel, encoding: SaefEncoding) -> Prediction:
        fused, details = self.fuse(model, encoding)
        return finish(fused, encoding, self.settings, details)

    def fuse(self, model: SaefModel, encoding: SaefEncoding) -> tuple[Map, dict[str, Any]]:
        """Return the fused map before any edge stage, and what went into it."""
        settings, superpixels = self.settings, encoding.superpixels
        features = encoding.features / model.channel_peaks
        maps = np.moveaxis(encoding.proposals, 2, 0)
        means = superpixels.mean(encoding.proposals)
        costs = np.zeros(means.shape)
        if model.autoencoders:
            foregrounds = (means >= [otsu_level(proposal) for proposal in maps]).T
            ratios = error_ratios(foregrounds, features, model.autoencoders)
            costs += reconstruction_cost(image_scores(ratios, settings.temperature), superpixels.count)
        if model.foreground:
            prior = co_saliency_prior(encoding.saliency, model.foreground.correspondence(features, encoding.saliency))
            costs += settings.lambda1 * likelihood_cost(region_scores(prior, means))
        laplacian = smoothness_laplacian(superpixels, features)
        weights = solve_weights(costs, laplacian, settings.lambda2, settings.lambda3)
        fused = fuse(superpixels, weights, encoding.proposals)
        if settings.contrast:
            fused = sharpen(fused, settings.contrast)
        shares = np.average(weights, axis=0, weights=superpixels.sizes).tolist()
        return fused, {
            "stages": {**dict(zip(encoding.proposal_names, maps, strict=True)), "saef": fused},
            "weights": dict(zip(encoding.proposal_names, shares, strict=True)),
        }
