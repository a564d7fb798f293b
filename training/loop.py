"""All stages of training share this optimiser, loss and resumable loop."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cosal.core.files import replacing
from cosal.networks.placement import Device, choose_device
from training.muon import Muon

CHECKPOINT_EVERY = 200

Terms = dict[str, Tensor]


class Schedule(NamedTuple):
    steps: int
    batch: int


def best_device() -> Device:
    return choose_device("auto")


def mixed_precision(dtype: torch.dtype = torch.bfloat16) -> torch.autocast:
    """Compute in 16 bits on a GPU. Most processors only emulate them, which is slower than 32."""
    return torch.autocast(best_device(), dtype, enabled=best_device() == "cuda")


def mask_loss(logits: Tensor, target: Tensor, known: Tensor | float = 1.0) -> Tensor:
    """Return cross-entropy plus soft Jaccard along the last axis, so that a small object counts as a large one does."""
    logits = logits.float()
    entropy = (functional.binary_cross_entropy_with_logits(logits, target, reduction="none") * known).mean(-1)
    inside = logits.sigmoid()
    overlap, union = ((combine(inside, target) * known).mean(-1) for combine in (torch.minimum, torch.maximum))
    return entropy / (union.detach() + 0.02).sqrt() + 1 - (overlap + 2e-4) / (union + 2e-4)


def backward(terms: Terms) -> Terms:
    sum(terms.values()).backward()
    return {name: term.detach() for name, term in terms.items()}


def train(
    module: nn.Module, gradients: Callable[[range], Iterator[Terms]], steps: int, rate: float, checkpoint: Path
) -> None:
    """Train with Muon on the inner kernels, which learns several times faster here than Adam alone.

    For each of the steps that it is given, `gradients` fills the module's in and yields the loss's terms.
    """
    kernels, rest = [], []
    for parameter in filter(lambda each: each.requires_grad, module.train().parameters()):
        (kernels if parameter.ndim > 1 and min(parameter.shape[:2]) >= 16 else rest).append(parameter)
    optimizers = [Muon(kernels), torch.optim.AdamW(rest, weight_decay=0)]
    parts, done = [module, *optimizers], 0
    if checkpoint.exists():
        done, states = torch.load(checkpoint, "cpu")
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    remaining, history, began = range(done + 1, steps + 1), defaultdict(list), time.perf_counter()
    for step, terms in zip(remaining, gradients(remaining), strict=True):
        nn.utils.clip_grad_norm_(module.parameters(), 2.0)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate * min(step / 40, 1, 0.01 + (1 - step / steps) / 0.7)
            optimizer.step()
        module.zero_grad()
        for name, term in terms.items():
            history[name].append(term)
        if step % CHECKPOINT_EVERY == 0 or step == steps:
            with replacing(checkpoint) as draft:
                torch.save((step, [part.state_dict() for part in parts]), draft)
            means = ", ".join(f"{name} {torch.stack(values).mean():.3f}" for name, values in history.items())
            print(f"{checkpoint.stem} {step}/{steps}, {time.perf_counter() - began:.0f} s: {means}", flush=True)
            history.clear()


def trained_state(checkpoint: Path) -> dict[str, Tensor]:
    _, (state, *_) = torch.load(checkpoint, "cpu")
    return state
