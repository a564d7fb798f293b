"""Train one stream of STCNN on a group: the inner part of Algorithm 1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from cosal.papers.stcnn.objectives import Targets, refreshed_targets, weighted_error

BATCH = 5
WEIGHT_DECAY = 5e-4


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    seed: int


@torch.enable_grad()
def train_stream(
    network: nn.Module,
    inputs: Sequence[Tensor],
    targets: Targets,
    schedule: Schedule,
    gamma: float | None = None,
    after_epoch: Callable[[int], None] = lambda epoch: None,
) -> Tensor:
    """Return the trained network's maps. With `gamma`, the targets are refreshed after each epoch (f_l)."""
    optimizer = torch.optim.Adam(network.parameters(), schedule.learning_rate, weight_decay=WEIGHT_DECAY, fused=True)
    generator = torch.Generator().manual_seed(schedule.seed)
    count = len(targets.values)

    def predict(photos: Tensor) -> Tensor:
        return network(*(tensor[photos] for tensor in inputs))[:, 0].sigmoid()

    @torch.no_grad()
    def predict_all() -> Tensor:
        return torch.cat([predict(photos) for photos in torch.arange(count).split(BATCH)])

    for epoch in range(1, schedule.epochs + 1):
        for photos in torch.randperm(count, generator=generator).split(BATCH):
            weighted_error(predict(photos), targets.values[photos], targets.weights[photos]).backward()
            optimizer.step()
            optimizer.zero_grad()
        if gamma is not None and epoch < schedule.epochs:
            targets = refreshed_targets(predict_all(), targets, gamma)
        after_epoch(epoch)
    return predict_all()
