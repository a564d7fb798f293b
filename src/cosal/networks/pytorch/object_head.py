"""The object head proposes every object in one photo, of whatever class.

The peaks of a centredness map become queries (as in CenterNet, Zhou et al. 2019). Each draws a mask, pools the features
under it and draws it again (as in K-Net, Zhang et al. 2021).
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cosal.networks.pytorch.layers import Attention, Context, feed_forward
from cosal.networks.sizes import FEATURE_LAYERS, FEATURE_WIDTH, GRID, HIDDEN, MASK_GRID, QUERIES

KEY_WIDTH = 48
STAGES = 3
PEAK_WINDOWS = (3, 3), (1, 3), (3, 1)


class Proposed(NamedTuple):
    hidden: Tensor
    """It is batch x patches x channels, for the mask decoder."""
    saliency: Tensor
    centredness: Tensor
    seeds: Tensor
    """These are the queries' patches."""
    boxes: list[Tensor]
    """Each stage gives batch x queries x 4: the centre's x and y, and the logarithms of half the sides, in patches."""
    masks: list[Tensor]
    """Each stage gives logits, batch x queries x cells. Only the last is on the masks' grid."""
    scores: Tensor
    """These are logits of the IoU to expect if the query is on an object, and of the IoU to expect at all."""


class Pooling(nn.Module):
    """It tells each query what lies under its mask and around it, and what the other queries hold."""

    def __init__(self) -> None:
        super().__init__()
        self.read = nn.Linear(2 * HIDDEN, HIDDEN)
        self.shape = nn.Sequential(nn.Linear(10, 64), nn.SiLU(), nn.Linear(64, HIDDEN))
        self.attention, self.transform = Attention(HIDDEN, 1), feed_forward(HIDDEN)

    def forward(self, queries: Tensor, hidden: Tensor, logits: Tensor, boxes: Tensor) -> Tensor:
        inside, places = logits.float().sigmoid(), _patch_centres(logits)
        around = _within(torch.cat([boxes[..., :2], boxes[..., 2:] + 0.3], 2), GRID).exp() * (1 - inside)
        area = inside.sum(2, keepdim=True) + 0.1
        pooled = torch.cat([inside / area, around / (around.sum(2, keepdim=True) + 0.1)], 1) @ hidden
        with torch.autocast(logits.device.type, enabled=False):
            centre, square = (inside / area @ torch.cat([places, places * places], 1)).chunk(2, 2)
        spread = ((square - centre * centre).relu() + 0.1).log() / 2
        sureness = (inside * inside).sum(2, keepdim=True) / area
        offset = ((centre - boxes[..., :2]) / boxes[..., 2:].exp()).clamp(-2, 2)
        shape = [offset, spread - boxes[..., 2:], boxes[..., 2:] / 2, centre / GRID, area.log() / 3, 4 * sureness - 3]
        queries = queries + self.read(torch.cat(pooled.chunk(2, 1), 2)) + self.shape(torch.cat(shape, 2))
        overlap = (inside / area) @ inside.transpose(1, 2)
        queries = queries + self.attention(queries, overlap[..., None])
        return queries + self.transform(queries)


class ObjectHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Linear(len(FEATURE_LAYERS) * FEATURE_WIDTH, HIDDEN)
        self.blocks = nn.Sequential(*(Context(HIDDEN, 64, dilation) for dilation in (1, 2, 4, 1)), nn.LayerNorm(HIDDEN))
        self.maps = nn.Sequential(nn.Linear(HIDDEN, 128), nn.SiLU(), nn.Linear(128, 5))
        self.keys, self.fine_keys = nn.Linear(HIDDEN, KEY_WIDTH), nn.Linear(HIDDEN, 4 * KEY_WIDTH)
        self.start = feed_forward(HIDDEN)
        self.poolings = nn.ModuleList(Pooling() for _ in range(STAGES))
        self.draw = nn.ModuleList(feed_forward(HIDDEN, KEY_WIDTH + 5) for _ in range(STAGES))
        self.score = feed_forward(HIDDEN, 2)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Map batch x layers x rows x columns x channels to the hidden state, saliency, masks and scores."""
        proposed = self.propose(features)
        return proposed.hidden, proposed.saliency, proposed.masks[-1], proposed.scores

    def propose(self, features: Tensor, favoured: Tensor | float = 0.0) -> Proposed:
        """Return all that training scores. It adds `favoured` to the patches' ranks, so that each object is seen."""
        hidden = self.blocks(self.stem(features.permute(0, 2, 3, 1, 4).flatten(3).flatten(1, 2)))
        dense = self.maps(hidden).float()
        centredness = dense[..., 0].detach().unflatten(1, (1, GRID, GRID))
        # An object that touches a larger one may peak along one axis only.
        highest = (functional.max_pool2d(centredness, size, 1, (size[0] // 2, size[1] // 2)) for size in PEAK_WINDOWS)
        ranks = centredness + torch.stack([centredness >= each for each in highest]).float().sum(0)
        seeds = (ranks.flatten(1) + favoured).topk(QUERIES).indices
        queries = hidden.gather(1, seeds[..., None].expand(-1, -1, HIDDEN))
        queries = queries + self.start(queries)
        box = functional.pad(_patch_centres(dense)[seeds], (0, 2), value=1.0)
        keys, fine_keys, boxes, masks = self.keys(hidden), _subdivided(self.fine_keys(hidden)), [], []
        for stage, (draw, pooling) in enumerate(zip(self.draw, self.poolings, strict=True), 1):
            kernel, bias, move, growth = draw(queries).split([KEY_WIDTH, 1, 2, 2], 2)
            sides = (box[..., 2:].detach() + growth).clamp(-1.5, 3.0)
            box = torch.cat([box[..., :2].detach() + move * sides.detach().exp() / 2, sides], 2)
            cells, grid = (fine_keys, MASK_GRID) if stage == STAGES else (keys, GRID)
            logits = kernel @ cells.transpose(1, 2) + bias + _within(box.detach(), grid)
            boxes.append(box)
            masks.append(logits)
            if stage == STAGES:
                logits = functional.avg_pool2d(logits.unflatten(2, (grid, grid)), 2).flatten(2)
            queries = pooling(queries, hidden, logits.detach(), box.detach())
        saliency = _subdivided(dense[..., 1:])[..., 0]
        return Proposed(hidden, saliency, dense[..., 0], seeds, boxes, masks, self.score(queries).float())


def _patch_centres(like: Tensor) -> Tensor:
    """Return patches x 2: each one's x and y, in patches from the photo's centre."""
    steps = torch.arange(GRID, device=like.device) + 0.5 - GRID / 2
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), 2).flatten(0, 1)


def _within(boxes: Tensor, grid: int) -> Tensor:
    """Return logits to add to each cell: about 0 inside a box, and falling outside it."""
    steps = (torch.arange(grid, device=boxes.device) + 0.5) * (GRID / grid) - GRID / 2
    halves = boxes[..., 2:, None].exp()
    outside = ((steps - boxes[..., :2, None]).abs() - halves) / (0.1 * halves + 0.15)
    columns, rows = (-(outside + 0.5).clamp(0, 12)).unbind(2)
    return (rows[..., None] + columns[..., None, :]).flatten(2)


def _subdivided(values: Tensor) -> Tensor:
    """Turn batch x patches x 4 n into batch x cells x n."""
    return values.reshape(len(values), GRID, GRID, 2, 2, -1).transpose(2, 3).flatten(1, 4)
