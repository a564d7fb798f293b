"""DINOv2 with registers (Oquab et al. 2023; Darcet et al. 2023), at a fixed input size.

Declared here because the `transformers` class takes seconds to import and resizes its position embedding on
every call, which also spoils the exported graph.
"""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from cosal.networks.tensors import standardize
from cosal.networks.weights import DINOV2, locate

PATCH = 14
WIDTH = 384
HEADS = 6
DEPTH = 12
EXTRA_TOKENS = 5  # The class token and four registers.


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(WIDTH, eps=1e-6)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.norm2 = nn.LayerNorm(WIDTH, eps=1e-6)
        self.expand = nn.Linear(WIDTH, 4 * WIDTH)
        self.contract = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The new tokens, and the class token's attention logits, averaged over heads."""
        query, key, value = (
            part.unflatten(-1, (HEADS, -1)).transpose(1, 2)
            for part in self.qkv(self.norm1(tokens)).chunk(3, dim=-1)
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.mix(attended.transpose(1, 2).flatten(2))
        tokens = tokens + self.contract(functional.gelu(self.expand(self.norm2(tokens))))
        return tokens, (query[:, :, :1] * key).sum(dim=-1).mean(dim=1)


class Dinov2(nn.Module):
    """Self-supervised patch features: no labels of any kind went into these weights."""

    def __init__(self, side: int, layers: tuple[int, ...] = (DEPTH,), folder: Path | None = None) -> None:
        """`side` is the input's size, a multiple of 14. `layers` are the blocks to return, counted from 1."""
        super().__init__()
        self.grid = side // PATCH
        self.layers = layers
        with torch.device("meta"):
            self.embed = nn.Conv2d(3, WIDTH, PATCH, PATCH)
            self.position = nn.Parameter(torch.empty(1, self.grid**2, WIDTH))
            self.extra_tokens = nn.Parameter(torch.empty(1, EXTRA_TOKENS, WIDTH))
            self.blocks = nn.ModuleList(Block() for _ in range(DEPTH))
            self.norm = nn.LayerNorm(WIDTH, eps=1e-6)
        published = load_file(locate(DINOV2, folder) / "model.safetensors")
        self.load_state_dict(_convert(published, self.grid), assign=True)
        self.requires_grad_(False).eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """uint8 batch x side x side x 3 in. Out: batch x layers x grid x grid x 384, and the last attention."""
        patches = self.embed(standardize(pixels)).flatten(2).transpose(1, 2) + self.position
        tokens = torch.cat([self.extra_tokens.expand(len(patches), -1, -1), patches], dim=1)
        features = []
        for depth, block in enumerate(self.blocks, 1):
            tokens, attention = block(tokens)
            if depth in self.layers:
                features.append(self.norm(tokens[:, EXTRA_TOKENS:]))
        grid = self.grid, self.grid
        return torch.stack(features, dim=1).unflatten(2, grid), attention[:, EXTRA_TOKENS:].unflatten(1, grid)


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
                [
                    published[f"{source}.attention.attention.{part}.{kind}"]
                    for part in ("query", "key", "value")
                ]
            )
            for ours, theirs in (("norm1", "norm1"), ("norm2", "norm2"), ("expand", "mlp.fc1")):
                state[f"{target}.{ours}.{kind}"] = published[f"{source}.{theirs}.{kind}"]
            for number, ours, theirs in ((1, "mix", "attention.output.dense"), (2, "contract", "mlp.fc2")):
                scale = published[f"{source}.layer_scale{number}.lambda1"]
                values = published[f"{source}.{theirs}.{kind}"]
                state[f"{target}.{ours}.{kind}"] = values * (scale[:, None] if kind == "weight" else scale)
    return state
