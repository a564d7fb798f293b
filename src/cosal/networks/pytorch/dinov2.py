"""This is DINOv2 with registers (Oquab et al. 2023; Darcet et al. 2023), at a fixed input size.

It is declared here because the `transformers` class takes seconds to import and resizes its position embedding on
every call, which also spoils the exported graph.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from cosal.networks.pytorch.tensors import standardize
from cosal.networks.sizes import DEPTH, PATCH

HEAD_WIDTH = 64
MERGING_DEPTH = 4
EXTRA_TOKENS = 5  # The class token and four registers.


class Block(nn.Module):
    def __init__(self, width: int, is_first: bool) -> None:
        super().__init__()
        self.is_first = is_first
        self.norm1 = nn.LayerNorm(width, eps=1e-6)
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.norm2 = nn.LayerNorm(width, eps=1e-6)
        self.expand = nn.Linear(width, 4 * width)
        self.contract = nn.Linear(4 * width, width)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the new tokens, and the class token's attention logits, averaged over heads."""
        joined = _apart(self._project, tokens) if self.is_first else self._project(tokens)
        query, key, value = (part.unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2) for part in joined.chunk(3, dim=-1))
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.mix(attended.transpose(1, 2).flatten(2))
        return tokens + _apart(self._transform, tokens), (query[:, :, :1] * key).sum(dim=-1).mean(dim=1)

    def _project(self, tokens: Tensor) -> Tensor:
        return self.qkv(self.norm1(tokens))

    def _transform(self, tokens: Tensor) -> Tensor:
        return self.contract(functional.gelu(self.expand(self.norm2(tokens))))


def _apart(layers: Callable[[Tensor], Tensor], tokens: Tensor) -> Tensor:
    """Run the extra tokens apart: up to 25 times as large, they would drown the patches in one 8-bit product."""
    return torch.cat([layers(tokens[:, :EXTRA_TOKENS]), layers(tokens[:, EXTRA_TOKENS:])], dim=1)


class Dinov2(nn.Module):
    """Its patch features are self-supervised: no labels of any kind went into these weights."""

    def __init__(self, width: int, grid: int, layers: tuple[int, ...], merged: int) -> None:
        """`grid` is the number of patches along a side. `layers` are the blocks to return, counted from 1.

        `merged` redundant patches, at most half of them all, are left out of the later blocks.
        """
        super().__init__()
        self.grid, self.layers, self.merged = grid, layers, merged
        with torch.device("meta"):
            self.embed = nn.Conv2d(3, width, PATCH, PATCH)
            self.position = nn.Parameter(torch.empty(1, self.grid**2, width))
            self.extra_tokens = nn.Parameter(torch.empty(1, EXTRA_TOKENS, width))
            self.blocks = nn.ModuleList(Block(width, index == 0) for index in range(DEPTH))
            self.norm = nn.LayerNorm(width, eps=1e-6)
        rows, columns = torch.arange(self.grid**2) // self.grid, torch.arange(self.grid**2) % self.grid
        self.white, self.black = (
            nn.Buffer(torch.nonzero((rows + columns) % 2 == colour)[:, 0] + EXTRA_TOKENS, persistent=False)
            for colour in (0, 1)
        )
        self.extra = nn.Buffer(torch.arange(EXTRA_TOKENS), persistent=False)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Map uint8 batch x side x side x 3 to batch x layers x grid x grid x channels, and the last attention."""
        patches = self.embed(standardize(pixels)).flatten(2).transpose(1, 2) + self.position
        tokens = torch.cat([self.extra_tokens.expand(len(patches), -1, -1), patches], dim=1)
        features = []
        restore: Callable[[Tensor], Tensor] = nn.Identity()
        for depth, block in enumerate(self.blocks, 1):
            tokens, attention = block(tokens)
            if depth in self.layers:
                features.append(self.norm(restore(tokens)[:, EXTRA_TOKENS:]))
            if depth == MERGING_DEPTH and self.merged:
                tokens, restore = self._merge_tokens(tokens)
        grid = self.grid, self.grid
        attention = restore(attention[..., None])[:, EXTRA_TOKENS:, 0]
        return torch.stack(features, dim=1).unflatten(2, grid), attention.unflatten(1, grid)

    def _merge_tokens(self, tokens: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Merge the patches on a chessboard's black squares that are most like one on a white square into it.

        They are mostly sky and walls. Each later takes its twin's values (after ToMe, Bolya et al. 2023).
        """
        units, (batch, count, _) = functional.normalize(self.norm(tokens), dim=-1), tokens.shape
        similarity, twins = (units[:, self.black] @ units[:, self.white].transpose(1, 2)).max(dim=2)
        kept = similarity.topk(len(self.black) - self.merged, largest=False).indices
        order = torch.cat([torch.cat([self.extra, self.white]).expand(batch, -1), self.black[kept]], dim=1)
        places = order.new_zeros(batch, count).scatter(1, self.black.expand(batch, -1), twins + EXTRA_TOKENS)
        places = places.scatter(1, order, torch.arange(order.shape[1], device=order.device).expand(batch, -1))
        return _pick(tokens, order), lambda merged: _pick(merged, places)


def _pick(tokens: Tensor, places: Tensor) -> Tensor:
    """Return each photo's tokens at its own places."""
    starts = tokens.shape[1] * torch.arange(len(tokens), device=tokens.device)
    return tokens.flatten(0, 1).index_select(0, (places + starts[:, None]).flatten()).unflatten(0, places.shape)
