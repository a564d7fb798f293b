"""SAEF trains this stacked autoencoder on each photo's object proposals."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from cosal.core.types import Array

WIDTHS = (64, 32, 16, 8, 4)
BATCH = 64
LEARNING_RATE = 3e-3


class Autoencoder(nn.Module):
    """It is small enough that a GPU would not help, so it stays on the CPU."""

    def __init__(self, examples: Array, steps: int, seed: int, weights: Array | None = None) -> None:
        """Train on examples x features in [0, 1], by cross-entropy. `weights` say how often each is drawn."""
        super().__init__()
        targets = torch.from_numpy(examples)
        generator = torch.Generator().manual_seed(seed)
        widths = (targets.shape[1], *WIDTHS, *WIDTHS[-2::-1], targets.shape[1])
        layers = [part for sizes in pairwise(widths) for part in (nn.Linear(*sizes), nn.Tanh())]
        self.layers = nn.Sequential(*layers[:-1])
        for layer in layers[::2]:  # PyTorch's own generator is shared between threads, so it cannot be seeded.
            nn.init.xavier_uniform_(layer.get_parameter("weight"), generator=generator)
            nn.init.zeros_(layer.get_parameter("bias"))
        odds = torch.ones(len(targets)) if weights is None else torch.from_numpy(weights) + 1e-6
        batches = torch.multinomial(odds, steps * BATCH, replacement=True, generator=generator).view(steps, BATCH)
        self.centre = odds @ targets / odds.sum()
        self.offset = self.centre.logit(1e-4)  # Untrained, it answers with the mean example.
        optimizer = torch.optim.Adam(self.parameters(), LEARNING_RATE, fused=True)
        with torch.enable_grad():
            for rows in batches:
                batch = targets[rows]
                functional.binary_cross_entropy_with_logits(self(batch), batch).backward()
                optimizer.step()
                optimizer.zero_grad()

    def forward(self, vectors: Tensor) -> Tensor:
        return self.layers(vectors - self.centre) + self.offset

    @torch.inference_mode()
    def squared_errors(self, vectors: Array) -> Array:
        """Return the squared length of each vector's reconstruction error."""
        inputs = torch.from_numpy(vectors)
        return (self(inputs).sigmoid() - inputs).square().sum(dim=-1).numpy()
