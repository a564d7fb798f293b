"""Run SAEF followed by STCNN and the edge stages: Algorithm 1."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cosal.core.maps import min_max, resize
from cosal.core.method import Hints, Photo, Prediction
from cosal.core.types import Array, Map
from cosal.core.workers import Workers, threads_a_task
from cosal.networks.placement import Placement
from cosal.networks.weights import VGG16, locate
from cosal.papers.networks.head import Head
from cosal.papers.networks.vgg import Vgg16Fcn, Vgg16Trunk, load_vgg16
from cosal.papers.regions.projection import Projection
from cosal.papers.regions.superpixels import to_lab
from cosal.papers.saef.encoding import SaefEncoding
from cosal.papers.saef.finishing import finish
from cosal.papers.saef.method import Saef
from cosal.papers.stcnn.objectives import balanced_targets, combine, initial_targets
from cosal.papers.stcnn.settings import StcnnSettings
from cosal.papers.stcnn.streams import BATCH, Schedule, train_stream

VGG_SHAPE = (320, 320)
HEAD_SHAPE = (64, 64)
HEAD_CHANNELS = 8
FEWEST_HEAD_STEPS = 100


StcnnModel = dict[bytes, tuple[Map, dict[str, Any]]]
"""It holds each fitted photo's refined map and details, by its digest."""


class SaefStcnn:
    working_side = Saef.working_side

    def __init__(self, settings: StcnnSettings, placement: Placement) -> None:
        self.settings, self._placement = settings, placement
        self._saef = Saef(settings, placement, needs_patches=settings.trunk == "dinov2")
        self._vgg = load_vgg16(Vgg16Trunk, placement) if settings.trunk == "vgg16" else None
        if settings.trunk == "vgg16-fcn":
            locate(VGG16, placement.weights)  # Missing weights should stop a run before its long work.

    def encode(self, photo: Photo) -> SaefEncoding:
        encoding = self._saef.encode(photo)
        if self._vgg:
            return replace(encoding, patches=self._vgg(resize(photo.pixels, VGG_SHAPE)[None])[0][0].astype(np.float16))
        return encoding

    def fit(self, encodings: Sequence[SaefEncoding], hints: Hints, workers: Workers) -> StcnnModel:
        fused = list(
            workers.map("fusing", partial(self._saef.fuse, self._saef.fit(encodings, hints, workers)), encodings)
        )
        refined = self.refine(encodings, [self._first_map(*pair) for pair in fused], workers)
        return {
            encoding.photo.digest: (saliency, {**details, "stages": {**details["stages"], "stcnn": saliency}})
            for encoding, saliency, (_, details) in zip(encodings, refined, fused, strict=True)
        }

    def predict(self, model: StcnnModel, encoding: SaefEncoding) -> Prediction:
        saliency, details = model[encoding.photo.digest]
        return finish(saliency, encoding, self.settings, details)

    def refine(self, encodings: Sequence[SaefEncoding], maps: Sequence[Map], workers: Workers) -> list[Map]:
        """Run STCNN alone: train both streams on any first maps of a group, and multiply them."""
        settings = self.settings
        both = (balanced_targets, None), (initial_targets, settings.gamma)
        streams = list(compress(both, (settings.global_stream, settings.self_paced_stream)))
        if not streams:
            return list(maps)
        fine_tune = settings.trunk == "vgg16-fcn"
        device = self._placement.device if fine_tune else "cpu"  # Heads are tiny, and repeat exactly only there.
        shape = VGG_SHAPE if fine_tune else HEAD_SHAPE
        inputs = [torch.from_numpy(array).to(device) for array in _inputs(encodings, fine_tune)]
        first = torch.from_numpy(np.stack([min_max(resize(saliency, shape)) for saliency in maps])).to(device)
        schedule = self._schedule(len(maps), fine_tune)

        def train(index: int) -> Tensor:
            make_targets, gamma = streams[index]
            network = Vgg16Fcn(self._placement.weights) if fine_tune else Head(HEAD_CHANNELS)

            def report(epoch: int) -> None:
                if fine_tune or index == len(streams) - 1:
                    workers.progress("self-training", epoch, schedule.epochs)

            return train_stream(network.to(device), inputs, make_targets(first), schedule, gamma, report)

        # Two heads train side by side. An FCN fills the cores, and the memory, by itself.
        with threads_a_task(workers.count):
            order = range(len(streams))
            trained = list(map(train, order) if fine_tune else Workers(count=workers.count).map("", train, order))
        product = combine(trained).cpu().numpy() ** (settings.product_power if len(streams) > 1 else 1)
        share = settings.saef_share
        return [
            share * old + (1 - share) * min_max(resize(new, old.shape)) if old.any() else old
            for new, old in zip(product, maps, strict=True)
        ]

    def _first_map(self, fused: Map, details: dict[str, Any]) -> Map:
        return fused + self.settings.attention_share * (details["stages"].get("attention", fused) - fused)

    def _schedule(self, photos: int, fine_tune: bool) -> Schedule:
        epochs = 60 if fine_tune else max(20, math.ceil(FEWEST_HEAD_STEPS / math.ceil(photos / BATCH)))
        rate = 1e-5 if fine_tune else 0.03
        return Schedule(self.settings.epochs or epochs, self.settings.learning_rate or rate, self.settings.seed)


def _inputs(encodings: Sequence[SaefEncoding], fine_tune: bool) -> list[Array]:
    """Return what the streams' networks take, for the whole group."""
    photos = [encoding.photo.pixels for encoding in encodings]
    if fine_tune:
        return [np.stack([resize(pixels, VGG_SHAPE) for pixels in photos])]
    trunks = [encoding.patches for encoding in encodings if encoding.patches is not None]
    projection = Projection.fit(trunks, HEAD_CHANNELS)
    colours = np.stack([to_lab(resize(pixels, HEAD_SHAPE)) for pixels in photos])
    return [np.stack([projection(trunk) for trunk in trunks]), (colours - colours.mean(axis=(0, 1, 2))) / 15]
