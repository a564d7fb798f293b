"""The heads share these layers."""

from torch import Tensor, nn
from torch.nn import functional

from cosal.networks.sizes import GRID

HEADS = 4


def feed_forward(width: int, outputs: int | None = None) -> nn.Sequential:
    """Return a normalised two-layer perceptron whose outputs start near zero."""
    last = nn.Linear(2 * width, outputs or width)
    last.weight.data *= 0.3
    return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.SiLU(), last)


class Attention(nn.Module):
    """This self-attention also heeds how each pair is related, such as by their overlap."""

    def __init__(self, width: int, relations: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.bias = nn.Linear(relations, HEADS, bias=False)
        self.mix = nn.Linear(width, width)

    def forward(self, tokens: Tensor, relations: Tensor) -> Tensor:
        """`relations` is batch x tokens x tokens x kinds, from 0 to 1."""
        query, key, value = self.project(tokens).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4).unbind()
        logits = query @ key.transpose(2, 3) * query.shape[3] ** -0.5 + 8 * self.bias(relations).permute(0, 3, 1, 2)
        return self.mix((logits.softmax(3) @ value).transpose(1, 2).flatten(2))


class Context(nn.Module):
    """This residual block on batch x patches x channels sees each one's neighbourhood and the whole photo."""

    def __init__(self, width: int, inner: int, dilation: int) -> None:
        super().__init__()
        self.narrow = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, inner), nn.SiLU())
        self.whole = nn.Linear(inner, inner)
        self.near = nn.Conv2d(inner, inner, 3, padding=dilation, dilation=dilation)
        self.widen = nn.Linear(inner, width)

    def forward(self, hidden: Tensor) -> Tensor:
        narrow = self.narrow(hidden)
        near = self.near(narrow.unflatten(1, (GRID, GRID)).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1, 2)
        return hidden + self.widen(functional.silu(near + self.whole(narrow.mean(1, keepdim=True))))
