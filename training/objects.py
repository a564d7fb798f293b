"""Train the object head to propose every object, and to say what is salient."""

from collections.abc import Iterator, Sequence
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cosal.core.types import Array
from cosal.networks.pytorch.object_head import ObjectHead
from cosal.networks.sizes import GRID, MASK_GRID
from training.corpus import MOST_THINGS, SHARD, Sample
from training.loop import Schedule, Terms, backward, best_device, mask_loss, mixed_precision, train, trained_state
from training.processes import in_parallel

DUTS_TRUST = 0.3  # Its masks join objects that touch.
BACKGROUND_WEIGHT = 0.25  # Much of the background is objects that nobody marked.
APART = {"pair": 5, "hidden": 5, "crowd": 2, "team": 2} | dict.fromkeys(("coco", "closer", "spread", "product"), 1)
"""So often does each kind of scene come up in the last steps."""


class Targets(NamedTuple):
    covers: Array
    """They are things x cells, from 0 to 255, padded with empty things. So are the boxes."""
    boxes: Array
    known: Array
    """It is 0 for a thing whose class is withheld."""
    owners: Array
    """This is each patch's thing, or -1."""
    centredness: Array
    centres: Array
    """It is 1 on each thing's most central patch."""
    has_saliency: Array
    trust: Array


def train_objects(
    samples: Sequence[Sample], withheld: set[str], schedule: Schedule, checkpoint: Path, seed: int
) -> None:
    torch.manual_seed(seed)
    _train(ObjectHead(), samples, withheld, schedule, 3e-3, checkpoint, seed)


def train_apart(
    samples: Sequence[Sample], withheld: set[str], schedule: Schedule, start: Path, checkpoint: Path, seed: int
) -> None:
    """Go on with the queries alone, on the scenes whose masks keep touching objects apart."""
    head = ObjectHead()
    head.load_state_dict(trained_state(start))
    for part in (head.stem, head.blocks, head.maps):
        part.requires_grad_(False)
    chosen = [each for each in samples for _ in range(APART.get(each.kind, 0))]
    _train(head, chosen, withheld, schedule, 1.5e-3, checkpoint, seed)


def _train(
    head: ObjectHead,
    samples: Sequence[Sample],
    withheld: set[str],
    schedule: Schedule,
    rate: float,
    checkpoint: Path,
    seed: int,
) -> None:
    device, (steps, size) = best_device(), schedule
    head.to(device, memory_format=torch.channels_last)

    def stacked(some: Sequence[Sample]) -> list[Tensor]:
        columns = zip(*((each.scales, *targets_of(each, withheld)) for each in some), strict=True)
        return [torch.from_numpy(np.stack(column)) for column in columns]

    def gradients(remaining: range) -> Iterator[Terms]:
        if not remaining:
            return
        parts = in_parallel(stacked, list(batched(samples, 4 * SHARD, strict=False)))
        codes = [torch.as_tensor(each.codes, device=device) for each in samples]
        scales, *targets = map(torch.cat, zip(*([each.to(device) for each in part] for part in parts), strict=True))
        random = np.random.default_rng(seed)
        order = np.concatenate([random.permutation(len(samples)) for _ in range(steps * size // len(samples) + 1)])
        for step in remaining:
            batch = order[(step - 1) * size :][:size]
            rows = torch.as_tensor(batch, device=device)
            features = torch.stack([codes[each] for each in batch]) * scales[rows]
            yield backward(object_losses(head, features, Targets(*(each[rows] for each in targets))))

    train(head, gradients, steps, rate, checkpoint)


def targets_of(sample: Sample, withheld: set[str]) -> Targets:
    covers, boxes = np.zeros((MOST_THINGS, MASK_GRID**2), np.uint8), np.zeros((MOST_THINGS, 4), np.float32)
    known, (heat, claims) = np.ones(MOST_THINGS, np.float32), np.zeros((2, MOST_THINGS, GRID**2), np.float32)
    for index, (cover, category) in enumerate(zip(sample.covers, sample.categories, strict=True)):
        covers[index], known[index] = cover.ravel(), category not in withheld
        solid = (cover > 0.4 * cover.max()).view(np.uint8)
        left, top, width, height = np.array(cv2.boundingRect(solid)) * (GRID / MASK_GRID)
        boxes[index] = left + (width - GRID) / 2, top + (height - GRID) / 2, width / 2, height / 2
        depth = cv2.distanceTransform(np.pad(solid, 1), cv2.DIST_L2, 3)[1:-1, 1:-1] * cover
        depth, share = (cv2.resize(each, (GRID, GRID), interpolation=cv2.INTER_AREA).ravel() for each in (depth, cover))
        heat[index] = depth / max(depth.max(), 1)
        # Where things overlap, the smaller one needs the patch more.
        claims[index] = (share > 0.35 * share.max()) * (heat[index] + 0.2) * max(share.sum(), 1) ** -0.25
    owners, centres = np.where(claims.any(axis=0), claims.argmax(axis=0), -1), np.zeros(GRID**2, np.float32)
    centres[heat.argmax(axis=1)[heat.any(axis=1) & (known > 0)]] = 1
    has_saliency = np.float32(not sample.is_coco and known.all())
    trust = np.float32(DUTS_TRUST if sample.kind in ("duts", "views") else 1)
    return Targets(covers, boxes, known, owners, heat.max(axis=0), centres, has_saliency, trust)


def object_losses(head: ObjectHead, features: Tensor, targets: Targets) -> Terms:
    with mixed_precision():
        proposed = head.propose(features, 40 * targets.centres)
    covers, rows = targets.covers / 255, torch.arange(len(features), device=features.device)[:, None]
    owners = targets.owners.gather(1, proposed.seeds)
    known = torch.where(owners < 0, 1, targets.known[rows, owners])
    # Each thing counts about alike, however many queries are on it.
    weights = (owners >= 0) * known * (owners[:, :, None] == owners[:, None]).sum(2) ** -0.75
    weights = targets.trust[:, None] * weights / (weights.sum(1, keepdim=True) + 1).sqrt()
    weights = weights / weights.sum().clamp(min=1e-3)
    coarse = functional.avg_pool2d(covers.unflatten(2, (MASK_GRID, MASK_GRID)), 2).flatten(2)
    wanted = [coarse[rows, owners]] * (len(proposed.masks) - 1) + [covers[rows, owners]]
    masks = [(weights * mask_loss(*pair)).sum() for pair in zip(proposed.masks, wanted, strict=True)]
    boxes = [(weights * _box_loss(each, targets.boxes[rows, owners])).sum() for each in proposed.boxes]

    found, true = (proposed.masks[-1] > 0).float(), (covers > 0.4).float()
    overlap = found @ true.transpose(1, 2)
    ious = overlap / (found.sum(2)[:, :, None] + true.sum(2)[:, None] - overlap).clamp(min=1)
    best, nearest = ious.max(2)
    known = known * torch.where(best > 0.1, targets.known[rows, nearest], 1)
    errors = functional.binary_cross_entropy_with_logits(
        proposed.scores, best[..., None].expand(-1, -1, 2), reduction="none"
    )
    patch_weights = torch.where(targets.owners < 0, BACKGROUND_WEIGHT, targets.known[rows, targets.owners])
    return {
        "rough masks": sum(masks[:-1]) / 2,
        "masks": 1.5 * masks[-1],
        "boxes": sum(boxes) / 3,
        "iou": (weights * errors[..., 0]).sum(),
        "objectness": (known * errors[..., 1]).mean(),
        "centredness": 4
        * functional.binary_cross_entropy_with_logits(proposed.centredness, targets.centredness, patch_weights),
        "saliency": 1.5 * (targets.has_saliency * mask_loss(proposed.saliency, covers.amax(1))).mean(),
    }


def _box_loss(found: Tensor, true: Tensor) -> Tensor:
    """Return one minus the generalised IoU."""
    halves = found[..., 2:].exp()
    starts = torch.stack([found[..., :2] - halves, true[..., :2] - true[..., 2:]])
    stops = torch.stack([found[..., :2] + halves, true[..., :2] + true[..., 2:]])
    overlap, hull = (stops.amin(0) - starts.amax(0)).relu(), stops.amax(0) - starts.amin(0)
    overlap, hull, areas = (each[..., 0] * each[..., 1] for each in (overlap, hull, stops - starts))
    union = areas.sum(0) - overlap
    return 2 - overlap / union - union / hull
