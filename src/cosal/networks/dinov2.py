"""DINOv2 with registers (Oquab et al. 2023; Darcet et al. 2023), at a fixed input size.

Declared here because the `transformers` class takes seconds to import and resizes its position embedding on
every call, which also spoils the exported graph.
"""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from cosal.networks.backbone import PATCH
from cosal.networks.tensors import standardize

HEAD_WIDTH = 64
DEPTH = 12
THINNING_DEPTH = 4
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
        """The new tokens, and the class token's attention logits, averaged over heads."""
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
    """The extra tokens hold values up to 25 times the patches'. In one 8-bit product they would drown them."""
    return torch.cat([layers(tokens[:, :EXTRA_TOKENS]), layers(tokens[:, EXTRA_TOKENS:])], dim=1)


class Dinov2(nn.Module):
    """Self-supervised patch features: no labels of any kind went into these weights."""

    def __init__(self, folder: Path, side: int, layers: tuple[int, ...] = (DEPTH,), skipped: int = 0) -> None:
        """`side` is the input's size, a multiple of 14. `layers` are the blocks to return, counted from 1.

        `skipped` redundant patches, at most half of them all, are left out of the later blocks.
        """
        super().__init__()
        self.grid = side // PATCH
        self.layers, self.skipped = layers, skipped
        published = load_file(folder / "model.safetensors")
        width = len(published["layernorm.weight"])
        with torch.device("meta"):
            self.embed = nn.Conv2d(3, width, PATCH, PATCH)
            self.position = nn.Parameter(torch.empty(1, self.grid**2, width))
            self.extra_tokens = nn.Parameter(torch.empty(1, EXTRA_TOKENS, width))
            self.blocks = nn.ModuleList(Block(width, index == 0) for index in range(DEPTH))
            self.norm = nn.LayerNorm(width, eps=1e-6)
        self.load_state_dict(_convert(published, self.grid), assign=True)
        rows, columns = torch.arange(self.grid**2) // self.grid, torch.arange(self.grid**2) % self.grid
        self.white, self.black = (
            nn.Buffer(torch.nonzero((rows + columns) % 2 == colour)[:, 0] + EXTRA_TOKENS) for colour in (0, 1)
        )
        self.extra = nn.Buffer(torch.arange(EXTRA_TOKENS))
        self.requires_grad_(False).eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """uint8 batch x side x side x 3 in. Out: batch x layers x grid x grid x channels, and the last attention."""
        patches = self.embed(standardize(pixels)).flatten(2).transpose(1, 2) + self.position
        tokens = torch.cat([self.extra_tokens.expand(len(patches), -1, -1), patches], dim=1)
        features = []
        restore: Callable[[Tensor], Tensor] = nn.Identity()
        for depth, block in enumerate(self.blocks, 1):
            tokens, attention = block(tokens)
            if depth in self.layers:
                features.append(self.norm(restore(tokens)[:, EXTRA_TOKENS:]))
            if depth == THINNING_DEPTH and self.skipped:
                tokens, restore = self._thin(tokens)
        grid = self.grid, self.grid
        attention = restore(attention[..., None])[:, EXTRA_TOKENS:, 0]
        return torch.stack(features, dim=1).unflatten(2, grid), attention.unflatten(1, grid)

    def _thin(self, tokens: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Drop the patches on a chessboard's black squares that are most like one on a white square.

        They are mostly sky and walls. Each later takes its twin's values (after ToMe, Bolya et al. 2023).
        """
        units, (batch, count, _) = functional.normalize(self.norm(tokens), dim=-1), tokens.shape
        likeness, twins = (units[:, self.black] @ units[:, self.white].transpose(1, 2)).max(dim=2)
        kept = likeness.topk(len(self.black) - self.skipped, largest=False).indices
        order = torch.cat([torch.cat([self.extra, self.white]).expand(batch, -1), self.black[kept]], dim=1)
        places = order.new_zeros(batch, count).scatter(1, self.black.expand(batch, -1), twins + EXTRA_TOKENS)
        places = places.scatter(1, order, torch.arange(order.shape[1], device=order.device).expand(batch, -1))
        return _pick(tokens, order), lambda thinned: _pick(thinned, places)


def _pick(tokens: Tensor, places: Tensor) -> Tensor:
    """Each photo's tokens at its own places."""
    starts = tokens.shape[1] * torch.arange(len(tokens), device=tokens.device)
    return tokens.flatten(0, 1).index_select(0, (places + starts[:, None]).flatten()).unflatten(0, places.shape)


def _convert(published: dict[str, Tensor], grid: int) -> dict[str, Tensor]:
    """Rename the weights, join query, key and value, and fold each layer scale into the layer before it."""
    position = published["embeddings.position_embeddings"]
    trained_grid = round((position.shape[1] - 1) ** 0.5)
    square = position[:, 1:].unflatten(1, (trained_grid, trained_grid)).permute(0, 3, 1, 2)
    resized = functional.interpolate(square, (grid, grid), mode="bicubic", antialias=True)
    class_token = published["embeddings.cls_token"] + position[:, :1]
    state = {
        "position": resized.flatten(2).transpose(1, 2).contiguous(),
        "extra_tokens": torch.cat([class_token, published["embeddings.register_tokens"]], dim=1),
    }
    for kind in ("weight", "bias"):
        state[f"embed.{kind}"] = published[f"embeddings.patch_embeddings.projection.{kind}"]
        state[f"norm.{kind}"] = published[f"layernorm.{kind}"]
        for index in range(DEPTH):
            source, target = f"encoder.layer.{index}", f"blocks.{index}"
            state[f"{target}.qkv.{kind}"] = torch.cat(
                [published[f"{source}.attention.attention.{part}.{kind}"] for part in ("query", "key", "value")]
            )
            for ours, theirs in (("norm1", "norm1"), ("norm2", "norm2"), ("expand", "mlp.fc1")):
                state[f"{target}.{ours}.{kind}"] = published[f"{source}.{theirs}.{kind}"]
            for number, ours, theirs in ((1, "mix", "attention.output.dense"), (2, "contract", "mlp.fc2")):
                scale = published[f"{source}.layer_scale{number}.lambda1"]
                values = published[f"{source}.{theirs}.{kind}"]
                state[f"{target}.{ours}.{kind}"] = values * (scale[:, None] if kind == "weight" else scale)
    return state
