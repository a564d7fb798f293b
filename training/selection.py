"""Train the co-saliency head on groups, through the same rounds that the method runs."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from cosal.consensus.agreement import Agreement, HeadInputs, HeadOutputs
from cosal.consensus.description import GRID
from cosal.consensus.gallery import SAME_PHOTO, Gallery
from cosal.consensus.seeds import find_seeds
from cosal.networks.pytorch.decoder import CosaliencyHead
from training.catalogue import Catalogue
from training.episodes import Episode, draw_episode
from training.loop import mask_loss, train

PHOTOS_A_STEP = 16


def train_selection(catalogue: Catalogue, steps: int, work: Path, seed: int) -> CosaliencyHead:
    torch.manual_seed(seed)
    cosaliency_head = CosaliencyHead()

    def losses(random: Generator) -> dict[str, Tensor]:
        episodes: list[Episode] = []
        while sum(len(episode.photos) for episode in episodes) < PHOTOS_A_STEP:
            episodes.append(draw_episode(catalogue, random))
        return run_rounds(cosaliency_head, episodes, rounds=2 + (random.random() < 0.15))

    train(cosaliency_head, losses, steps, 4e-3, work / "selection.pt", seed)
    return cosaliency_head


@torch.inference_mode()
def validate_selection(cosaliency_head: CosaliencyHead, catalogue: Catalogue) -> dict[str, float]:
    random = np.random.default_rng(0)
    batches = [
        run_rounds(cosaliency_head, [draw_episode(catalogue, random) for _ in range(4)], rounds=2) for _ in range(40)
    ]
    return {name: round(float(np.mean([batch[name].item() for batch in batches])), 3) for name in batches[0]}


def run_rounds(cosaliency_head: CosaliencyHead, episodes: list[Episode], rounds: int) -> dict[str, Tensor]:
    """Return the losses, averaged over rounds."""
    agreements, input_makers = zip(*map(_start, episodes), strict=True)
    targets = torch.from_numpy(np.vstack([episode.targets for episode in episodes])).view(-1, 1, GRID, GRID)
    known = torch.from_numpy(np.vstack([episode.known for episode in episodes])).view_as(targets)
    present = targets.sum((1, 2, 3)) > 0.5
    sure = present | ((1 - known).sum((1, 2, 3)) < 1)
    terms = []
    for index in range(rounds):
        all_inputs = [
            make_inputs(agreement).arrays
            for group, agreement in zip(input_makers, agreements, strict=True)
            for make_inputs in group
        ]
        cues, members, affinity = (torch.from_numpy(np.stack(column)) for column in zip(*all_inputs, strict=True))
        with torch.autocast("cpu", torch.bfloat16):
            outputs = cosaliency_head(cues.contiguous(memory_format=torch.channels_last), members, affinity)
        logits, verdicts = (output.float() for output in outputs)
        found, wanted = (logits > 0) & (known > 0.5), targets > 0.5
        jaccard = (found & wanted).sum((1, 2, 3)) / (found | wanted).sum((1, 2, 3)).clamp(min=1)
        terms.append(
            {
                "mask": mask_loss(logits[present], targets[present], known[present]),
                "presence": 0.4 * functional.binary_cross_entropy_with_logits(verdicts[sure, 0], present[sure].float()),
                "quality": 0.2 * functional.binary_cross_entropy_with_logits(verdicts[present, 1], jaccard[present]),
            }
        )
        if index + 1 < rounds:
            all_outputs = map(HeadOutputs, logits.detach().numpy(), *verdicts.detach().sigmoid().numpy().T)
            agreements = [
                agreement.revised(np.stack([next(all_outputs).weights(photo) for photo in episode.photos]))
                for episode, agreement in zip(episodes, agreements, strict=True)
            ]
    return {name: torch.stack([term[name] for term in terms]).mean() for name in terms[0]}


def _start(episode: Episode) -> tuple[Agreement, list[Callable[[Agreement], HeadInputs]]]:
    """Seeds are sought only on the target: the co-saliency head learns to follow them, not to second-guess them."""
    shares = np.stack([photo.part_means(target) for photo, target in zip(episode.photos, episode.targets, strict=True)])
    gallery = Gallery.of(episode.photos)
    seeds = find_seeds(gallery, allowed=shares >= min(0.5, shares.max()))
    # With plain whitening: trained under each group's own, the co-saliency head does worse in clutter.
    agreement = Agreement.start(gallery, seeds, np.eye(gallery.parts.shape[2], dtype=np.float32))
    return agreement, [agreement.input_maker(photo, gallery.place_of(photo, SAME_PHOTO)) for photo in episode.photos]
