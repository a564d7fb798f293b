"""Train the heads that choose a group's object and find it in each photo, through the code that runs them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.pool import AsyncResult
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from cosal.consensus.candidates import CHANNELS, Trait
from cosal.consensus.evidence import Evidence, Verdict
from cosal.consensus.features import to_patches
from cosal.consensus.group import Group
from cosal.consensus.projection import Projection
from cosal.core.types import Array
from cosal.core.workers import usable_cores
from cosal.networks.pytorch.bundle import HEADS
from cosal.networks.sizes import MASK_GRID, OBJECTS
from training.catalogue import Described
from training.episodes import TINY, Episode, Episodes, Shown
from training.loop import Schedule, Terms, backward, mask_loss, train
from training.processes import FORK

PAINTED = 2  # So many photos of an episode also train the co-saliency head.
BACKGROUND = 2048

Losses = dict[str, list[Tensor]]

_learn: Callable[[int, int], Terms]  # A pool pickles its function, so its processes find this closure by name.


def train_choice(
    scenes: Sequence[Described],
    projection: Projection,
    background: Array,
    schedule: Schedule,
    checkpoint: Path,
    seed: int,
) -> None:
    """Train on the processor, an episode a core: working out the cues takes longer than these small heads do.

    Each step's episodes start while the last one's end, so that no core waits. Their weights are thus one step old.
    """
    global _learn
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    torch.manual_seed(seed)
    heads = nn.ModuleDict({name: HEADS[name]() for name in ("concept_head", "candidate_head", "cosaliency_head")})
    parameters, episodes = list(heads.parameters()), Episodes(scenes)
    sizes = [each.numel() for each in parameters]
    weights, found = (torch.zeros(2, *rows, sum(sizes)).share_memory_() for rows in ([], [schedule.batch]))

    def _learn(step: int, slot: int) -> Terms:
        nn.utils.vector_to_parameters(weights[step % 2], parameters)
        random = np.random.default_rng([seed, step, slot])
        terms = backward(episode_losses(heads, episodes.draw(random), projection, background, random))
        for row, each in zip(found[step % 2, slot].split(sizes), parameters, strict=True):
            row[:] = 0 if each.grad is None else each.grad.flatten()
        heads.zero_grad()
        return {name: each.item() for name, each in terms.items()}

    def started(step: int) -> AsyncResult:
        weights[step % 2] = nn.utils.parameters_to_vector(parameters).detach()
        return pool.starmap_async(_learn_by_name, [(step, slot) for slot in range(schedule.batch)], 1)

    def gradients(remaining: range) -> Iterator[Terms]:
        upcoming = started(remaining.start)
        for step in remaining:
            running, upcoming = upcoming, started(step + 1)
            terms = running.get()
            for each, row in zip(parameters, found[step % 2].mean(0).split(sizes), strict=True):
                each.grad = row.view(each.shape)
            names = sorted(set().union(*terms))
            yield {name: torch.tensor([each.get(name, 0.0) for each in terms]).mean() for name in names}

    with FORK.Pool(usable_cores()) as pool:
        train(heads, gradients, schedule.steps, 4e-3, checkpoint)


def _learn_by_name(step: int, slot: int) -> Terms:
    return _learn(step, slot)


def episode_losses(
    heads: nn.ModuleDict, episode: Episode, projection: Projection, background: Array, random: Generator
) -> Terms:
    terms: Losses = defaultdict(list)
    group = _group_of(episode, projection)
    concept = group.labelled_concept()
    if concept is None:
        concept = _choose(heads.concept_head, episode, group, background, terms, random)
    if concept is not None:
        evidence, verdicts, qualities = _run_rounds(heads.candidate_head, episode, group, concept, terms, random)
        shown = [place for place, each in enumerate(episode.photos) if each.wanted.any() and place not in group.known]
        painted = []
        for place in random.permutation(shown)[:PAINTED]:
            photo = episode.photos[place]
            cues = evidence.dense_cues(photo.scene.whole_features(), verdicts[place], place, projection)
            painted.append((*cues, _cover(photo, photo.wanted), _cover(photo, photo.unknown), qualities[place]))
        _paint(heads.cosaliency_head, painted, terms)
    return {name: torch.stack(each).sum() for name, each in terms.items()}


def draw_background(scenes: Sequence[Described], seed: int) -> Array:
    """Return the semantic descriptors of things in all kinds of photos, by which a concept is rare or frequent."""
    random, plain = np.random.default_rng(seed), [each for each in scenes if each.sample.kind in ("coco", "duts")]
    rows = []
    for index in random.choice(len(plain), BACKGROUND):
        candidates = plain[index].features.candidates
        odds = (candidates.trait(Trait.OBJECTNESS) + 0.1) * np.sqrt(candidates.areas, dtype=np.float64)
        rows.append(candidates.descriptors[random.choice(len(odds), p=odds / odds.sum()), CHANNELS[0]])
    return np.stack(rows)


def _group_of(episode: Episode, projection: Projection) -> Group:
    photos = [each.scene.features for each in episode.photos]
    covers = {}
    for place in episode.labelled:
        photo = episode.photos[place]
        photos[place], covers[place] = photo.scene.whole_features(), to_patches(_cover(photo, photo.wanted))
    return Group.of(photos, covers, projection)


def _choose(
    head: nn.Module, episode: Episode, group: Group, background: Array, terms: Losses, random: Generator
) -> Array | None:
    """Score the choice of a concept, and return a right one: the later heads learn to follow it, not to doubt it."""
    matches, [cues] = group.concepts(background)
    scores, verdict = head(*(torch.from_numpy(each)[None] for each in cues))
    members = [place for place, each in enumerate(episode.photos) if each.wanted.any()]
    terms["shared"].append(0.5 * _entropy(verdict[0, 0], np.float32(bool(members))))
    if not members:
        return None
    rightness = np.mean([_rightness(episode.photos[place])[matches[:, place]] for place in members], axis=0)
    if rightness.max() < 0.25:
        return None
    logits = scores[0, :, 0].log_softmax(0)
    credit = torch.from_numpy(np.clip(rightness / rightness.max(), 1e-3, 1) ** 3).float()
    terms["concept"].append(-0.5 * (logits + credit.log()).logsumexp(0))
    ranks = logits.detach().numpy() + random.gumbel(size=len(matches))
    return matches[np.where(rightness > 0.55 * rightness.max(), ranks, -np.inf).argmax()]


def _rightness(photo: Shown) -> Array:
    """Return how well each candidate stands for the wanted class. A whole object does so better than a part."""
    wholeness = np.pad(photo.scene.ious[:, photo.wanted].max(axis=1), (0, len(photo.scene.shares) - OBJECTS))
    return _membership(photo) * (0.7 + 0.3 * wholeness)


def _run_rounds(
    head: nn.Module, episode: Episode, group: Group, concept: Array, terms: Losses, random: Generator
) -> tuple[Evidence, list[Verdict], Tensor]:
    """Return the last round's evidence, its verdicts, and its logits of each photo's Jaccard."""
    photos, evidence, rounds = episode.photos, group.seeded(concept), random.choice([2, 2, 2, 3])
    is_open = ~group.gallery.labelled
    present = np.array([each.wanted.any() for each in photos])
    is_sure = is_open & (present | [episode.kind == "coco" or not each.unknown.any() for each in photos])
    membership = np.stack(list(map(_membership, photos)))
    known = np.stack([each.scene.shares @ each.unknown < 0.5 for each in photos]) | (membership > 0.5)
    known = known * (is_open & present)[:, None] / np.float32(len(photos))
    instances, counted = (np.stack(each) for each in zip(*map(_instances, photos), strict=True))
    # A candidate counts by how much of the object it could add or spoil.
    areas = np.stack([each.scene.features.candidates.areas for each in photos])
    stakes = np.sqrt(np.minimum(1, areas / ((areas * membership).max(axis=1, keepdims=True) + 1e-3))) + 0.2
    compared = [group.gallery.similarities(each.candidates.descriptors) for each in group.photos]
    for index in range(rounds):
        cues = [
            evidence.candidate_cues(each.candidates, each.inside, own, compared[own])
            for own, each in enumerate(group.photos)
        ]
        scores, logits = head(*(torch.from_numpy(np.stack(column)) for column in zip(*cues, strict=True)))
        terms["membership"].append(0.15 * _entropy(scores[..., 0], membership, known * stakes) / rounds)
        terms["instances"].append(
            0.3 * _entropy(scores[:, :OBJECTS, 1], instances, known[:, :OBJECTS] * counted) / rounds
        )
        terms["presence"].append(1.5 * _entropy(logits[:, 0], present, is_sure * (2 - present) / len(photos)) / rounds)
        verdicts = list(map(Verdict.of, scores.detach().numpy(), logits.detach().numpy(), strict=True))
        if index + 1 < rounds:
            evidence = group.revised(evidence, verdicts)
    return evidence, verdicts, logits[:, 1]


def _paint(head: nn.Module, painted: list[tuple], terms: Losses) -> None:
    *arrays, qualities = zip(*painted, strict=True)
    patches, cells, targets, unknown = (torch.from_numpy(np.stack(column)) for column in arrays)
    logits = head(patches, cells).flatten(1)
    targets, known = targets.flatten(1), (1 - unknown + targets).clamp(max=1).flatten(1)
    found, wanted = (logits > 0) & (known > 0.5), targets > 0.4
    jaccard = (found & wanted).sum(1) / (found | wanted).sum(1).clamp(min=1)
    terms["mask"].append(mask_loss(logits, targets, known).sum() / PAINTED)
    terms["quality"].append(0.3 * _entropy(torch.stack(qualities), jaccard.numpy()))


def _membership(photo: Shown) -> Array:
    return np.clip(1.4 * (photo.scene.shares @ photo.wanted) - 0.2, 0, 1)


def _instances(photo: Shown) -> tuple[Array, Array]:
    """Return whether each object matches a wanted thing, and whether it counts at all."""
    ious, is_tiny = photo.scene.ious, photo.scene.sample.covers.mean(axis=(1, 2)) < 255 * TINY
    best, best_tiny = (ious[:, each].max(axis=1, initial=0) for each in (photo.wanted, photo.wanted & is_tiny))
    return np.clip(5 * best - 2, 0, 1), (best_tiny < 0.3).astype(np.float32)


def _cover(photo: Shown, things: Array) -> Array:
    return photo.scene.sample.covers[things].reshape(-1, MASK_GRID, MASK_GRID).max(axis=0, initial=0) / np.float32(255)


def _entropy(logits: Tensor, targets: Array, weights: Array | float = 1.0) -> Tensor:
    targets, weights = (torch.tensor(np.asarray(each, np.float32)) for each in (targets, weights))
    return (functional.binary_cross_entropy_with_logits(logits, targets, reduction="none") * weights).sum()
