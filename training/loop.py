"""Both stages of training share this optimiser, loss and resumable loop."""

import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from cosal.core.files import replacing

CHECKPOINT_EVERY = 100


def mask_loss(logits: Tensor, target: Tensor, weight: Tensor | float = 1.0) -> Tensor:
    """Return cross-entropy plus soft Jaccard, so that a small object counts as much as a large one."""
    logits = logits.float()
    entropy = (functional.binary_cross_entropy_with_logits(logits, target, reduction="none") * weight).mean()
    inside = logits.sigmoid()
    overlap = (torch.minimum(inside, target) * weight).mean((1, 2, 3))
    union = (torch.maximum(inside, target) * weight).mean((1, 2, 3))
    return entropy + 1 - ((overlap + 1e-3) / (union + 1e-3)).mean()


def train(
    module: nn.Module,
    losses: Callable[[Generator], dict[str, Tensor]],
    steps: int,
    rate: float,
    checkpoint: Path,
    seed: int,
) -> None:
    """Train with Muon on the inner kernels, which learns several times faster here than Adam alone."""
    module.to(memory_format=torch.channels_last).train()
    kernels, rest = [], []
    for parameter in module.parameters():
        (kernels if parameter.ndim == 4 and min(parameter.shape[:2]) >= 16 else rest).append(parameter)
    # Muon takes matrices only, so it gets views of the kernels.
    matrices = [_as_matrix(kernel.detach()) for kernel in kernels]
    optimizers = [
        torch.optim.Muon(matrices, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, weight_decay=0),
    ]
    parts = [module, *optimizers]
    start = 0
    if checkpoint.exists():
        start, states = torch.load(checkpoint, weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    history, began = defaultdict(list), time.perf_counter()
    for step in range(start + 1, steps + 1):
        torch.manual_seed(seed * steps + step)
        module.zero_grad()
        terms = losses(np.random.default_rng([seed, step]))
        sum(terms.values()).backward()
        nn.utils.clip_grad_norm_(module.parameters(), 2.0)
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = _as_matrix(kernel.grad)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate * min(step / 40, 1, 0.01 + (1 - step / steps) / 0.7)
            optimizer.step()
        for name, term in terms.items():
            history[name].append(term.item())
        if step % CHECKPOINT_EVERY == 0 or step == steps:
            with replacing(checkpoint) as draft:
                torch.save((step, [part.state_dict() for part in parts]), draft)
            means = ", ".join(f"{name} {np.mean(values):.3f}" for name, values in history.items())
            print(f"{checkpoint.stem} {step}/{steps}, {time.perf_counter() - began:.0f} s: {means}", flush=True)
            history.clear()
    module.eval()


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).flatten(1)
