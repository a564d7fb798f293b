"""These heads choose what a group shares, and find it in each photo.

They see similarities and no features, so they cannot learn to prefer the classes that they were trained on.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cosal.networks.pytorch.layers import Attention, Context, feed_forward
from cosal.networks.sizes import CANDIDATE_CUES, CELL_CUES, CONCEPT_CUES, GRID, PATCH_CUES, CueCounts

WIDTH, MATCH_WIDTH, POOLS = 64, 32, 4


class SetScorer(nn.Module):
    """It scores a set of rivals, by their own cues, their matches in any number of photos, and each other."""

    def __init__(self, cues: CueCounts, scores: int, verdicts: int) -> None:
        super().__init__()
        self.match = nn.Sequential(
            nn.Linear(cues.match, MATCH_WIDTH), nn.SiLU(), nn.Linear(MATCH_WIDTH, MATCH_WIDTH + POOLS)
        )
        self.stem = nn.Linear(cues.own + 2 * MATCH_WIDTH, WIDTH)
        self.lead = nn.Linear(WIDTH, WIDTH)
        self.transforms = nn.ModuleList(feed_forward(WIDTH) for _ in range(3))
        self.attentions = nn.ModuleList(Attention(WIDTH, cues.pair) for _ in range(2))
        self.score = feed_forward(WIDTH, scores)
        self.verdict = feed_forward(2 * WIDTH, verdicts)

    def forward(self, own: Tensor, matches: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """Map batch x rivals x cues, the same x photos, and the same x rivals, to logits of each rival and of all."""
        values, weights = self.match(4 * matches - 1).split([MATCH_WIDTH, POOLS], 3)
        pooled = (values.unflatten(3, (POOLS, -1)) * weights.softmax(2)[..., None]).sum(2).flatten(2)
        hidden = self.stem(torch.cat([4 * own - 1, pooled, values.mean(2)], 2))
        hidden = hidden + self.transforms[0](hidden)
        hidden = hidden + self.lead(hidden.amax(1, keepdim=True))
        for attention, transform in zip(self.attentions, self.transforms[1:], strict=True):
            hidden = hidden + attention(hidden, pairs)
            hidden = hidden + transform(hidden)
        scores = self.score(hidden)
        leader = scores[..., :1].detach().softmax(1).transpose(1, 2) @ hidden
        return scores, self.verdict(torch.cat([leader[:, 0], hidden.amax(1)], 1))


def concept_head() -> SetScorer:
    """Return the head that ranks the things that a group may be about, and says whether it is about any."""
    return SetScorer(CONCEPT_CUES, 1, 1)


def candidate_head() -> SetScorer:
    """Return the head that says if each candidate lies in the common object, and if it is one whole instance.

    Its verdicts are the object's presence, and the Jaccard to expect.
    """
    return SetScorer(CANDIDATE_CUES, 2, 2)


class CosaliencyHead(nn.Module):
    """It joins the candidates' masks and each patch's similarities into one coarse mask of the common object."""

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Linear(PATCH_CUES + 4 * CELL_CUES, 64), nn.SiLU(), nn.Linear(64, width))
        self.blocks = nn.Sequential(*(Context(width, 32, dilation) for dilation in (1, 3, 6, 1)))
        self.mixture = nn.Linear(width, 4 * (CELL_CUES + 1))

    def forward(self, patches: Tensor, cells: Tensor) -> Tensor:
        """Map batch x cues x rows x columns, on the patches' grid and on the masks', to logits on the latter."""
        cells = 2 * cells - 1
        cues = torch.cat([4 * patches - 1, functional.pixel_unshuffle(cells, 2)], 1).flatten(2).mT
        mixture = self.mixture(self.blocks(self.stem(cues))).mT.unflatten(2, (GRID, GRID))
        bias, gains = functional.pixel_shuffle(mixture, 2).split([1, CELL_CUES], 1)
        return 2 * bias + ((1 + gains) * cells).sum(1, keepdim=True)
