"""Fit the projections under which patches are matched. They use no masks."""

import numpy as np
import torch

from cosal.consensus.description import GRID
from cosal.core.types import Array
from cosal.core.workers import Workers
from cosal.networks.backbone import BASE, Backbone
from cosal.networks.placement import Placement
from cosal.networks.pytorch.decoder import Decoder, ProjectionHead
from training.corpus import Sample


def fit_projection_heads(decoder: Decoder, samples: list[Sample]) -> None:
    plain = [sample for sample in samples if sample.kind == "plain"]
    _fit(decoder.projection_head, [sample.features()[-1] for sample in plain[::8]], every=7)
    base = Backbone(GRID, Placement(), variant=BASE)
    features = Workers().map("", lambda sample: base(sample.pixels()).features[-1], plain[::25])
    _fit(decoder.base_projection_head, list(features), every=2)


def _fit(projection_head: ProjectionHead, photos: list[Array], every: int) -> None:
    """Fit principal axes, scaled halfway to white: full whitening amplifies noise."""
    patches = np.vstack([grid.reshape(GRID * GRID, -1)[index % every :: every] for index, grid in enumerate(photos)])
    variances, axes = np.linalg.eigh(np.cov(patches.T))
    weight = (axes * variances**-0.25).T[::-1][: projection_head.whiten.out_features].copy()
    projection_head.whiten.load_state_dict(
        {"weight": torch.tensor(weight), "bias": torch.tensor(-weight @ patches.mean(0))}
    )
