"""Muon (Jordan et al. 2024) steps along orthogonalised momentum.

PyTorch's own takes no convolutions, and works in 16 bits, which most processors only emulate, very slowly.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM, DECAY = 0.95, 0.05
NEWTON_SCHULZ = 3.4445, -4.775, 2.0315


class Muon(torch.optim.Optimizer):
    def __init__(self, kernels: Iterable[Tensor]) -> None:
        super().__init__(kernels, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:
        [group], by_shape = self.param_groups, defaultdict(list)
        for kernel in group["params"]:
            by_shape[kernel.shape].append(kernel)
        for shape, kernels in by_shape.items():
            gradients, state = torch.stack([each.grad for each in kernels]).flatten(2), self.state[kernels[0]]
            state["momentum"] = gradients.lerp(state.get("momentum", 0 * gradients), MOMENTUM)
            updates = _orthogonalised(gradients.lerp(state["momentum"], MOMENTUM))
            size = 0.2 * max(updates.shape[1:]) ** 0.5  # As large as Adam's steps, so that one rate serves both.
            for kernel, update in zip(kernels, updates, strict=True):
                kernel.mul_(1 - group["lr"] * DECAY).sub_(update.reshape(shape), alpha=group["lr"] * size)


def _orthogonalised(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    linear, cubic, quintic = NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear)
    return matrices
