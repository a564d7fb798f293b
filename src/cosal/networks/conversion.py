"""Convert DINOv2's published weights to those of our definition."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cosal.core.types import Array
from cosal.networks.resampling import resample_square
from cosal.networks.sizes import DEPTH
from cosal.networks.weights import open_weights


def convert_dinov2(file: Path, grid: int) -> Iterator[tuple[str, Array]]:
    """Rename the weights, join query, key and value, and fold each layer scale into the layer before it."""
    with open_weights(file) as opened:
        published = opened.get_tensor
        position = published("embeddings.position_embeddings")
        class_token = published("embeddings.cls_token") + position[:, :1]
        trained = round((position.shape[1] - 1) ** 0.5)
        square = resample_square(position[0, 1:].reshape(trained, trained, -1), grid)
        yield "position", square.reshape(1, grid * grid, -1)
        yield "extra_tokens", np.concatenate([class_token, published("embeddings.register_tokens")], axis=1)
        for kind in ("weight", "bias"):
            yield f"embed.{kind}", published(f"embeddings.patch_embeddings.projection.{kind}")
            yield f"norm.{kind}", published(f"layernorm.{kind}")
            for index in range(DEPTH):
                source, target = f"encoder.layer.{index}", f"blocks.{index}"
                parts = [published(f"{source}.attention.attention.{part}.{kind}") for part in ("query", "key", "value")]
                yield f"{target}.qkv.{kind}", np.concatenate(parts)
                for ours, theirs in (("norm1", "norm1"), ("norm2", "norm2"), ("expand", "mlp.fc1")):
                    yield f"{target}.{ours}.{kind}", published(f"{source}.{theirs}.{kind}")
                for number, ours, theirs in ((1, "mix", "attention.output.dense"), (2, "contract", "mlp.fc2")):
                    scale = published(f"{source}.layer_scale{number}.lambda1")
                    values = published(f"{source}.{theirs}.{kind}")
                    values *= scale[:, None] if kind == "weight" else scale
                    yield f"{target}.{ours}.{kind}", values
