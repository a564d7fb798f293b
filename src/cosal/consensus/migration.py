"""Turn a saved model of format 1 into today's arrays. It held each photo as 40 regions, under another projection."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from cosal.consensus.candidates import COLOUR_BINS, Trait
from cosal.consensus.gallery import NEAR_DUPLICATE, SAME_PHOTO
from cosal.consensus.projection import unit
from cosal.core.types import Array
from cosal.networks.sizes import GRID
from cosal.networks.weights import read_weights

INVERSE = Path(__file__).with_name("format-1.safetensors")
"""It maps that format's descriptors back to the backbone's features, with one more row for the bias."""

TOLERANCE = 1e-3  # Far above float32's rounding.


def migrate(arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Return the regions as candidates, with two objects made of them: the common one, and what else is salient."""
    _check(arrays)
    parts, areas, saliency, colours = (
        arrays[f"gallery.{each}"] for each in ("parts", "areas", "objectness", "colours")
    )
    inverse = dict(read_weights(INVERSE))["inverse"].astype(np.float32)
    features = unit(parts[..., 1 - len(inverse) :]) @ inverse[:-1] + inverse[-1]  # `best` put others in front.
    latest, seeds, rounds = arrays["latest"], arrays["seeds"], arrays["rounds"]
    weights, areas = latest if rounds.item() else seeds, areas / GRID**2
    presence = weights.max(axis=1, keepdims=True)
    membership = weights / (presence + 1e-9)
    objects = np.stack([membership**2, (saliency * (1 - membership)) ** 2], axis=1)
    covers = np.hstack([objects, np.eye(areas.shape[1], dtype=np.float32)[None].repeat(len(areas), 0)]) * areas[:, None]
    shares = (covers + 1e-12) / (covers + 1e-12).sum(axis=2, keepdims=True)
    traits = np.zeros((*covers.shape[:2], len(Trait)), np.float32)
    traits[..., Trait.SALIENCY] = (shares @ saliency[..., None])[..., 0]
    traits[..., Trait.SHARE_OF_SALIENCY] = (covers @ saliency[..., None])[..., 0] / np.vecdot(areas, saliency)[:, None]
    traits[..., Trait.SIZE] = covers.sum(axis=2) ** 0.25
    traits[:, :2, [Trait.IOU, Trait.OBJECTNESS]] = 0.4 + 0.5 * traits[:, :2, [Trait.SALIENCY]]
    traits[:, :2, Trait.IS_OBJECT] = 1
    # A labelled photo's seeds were its label, scaled to reach 1.
    is_label = np.isclose(seeds, np.minimum(1, latest / presence.clip(min=0.1)), atol=1e-6).all(axis=1)
    return {
        "features": (shares @ features).astype(np.float16),
        "context": (areas[:, None] @ features)[:, 0],
        "colours": np.sqrt(shares @ colours),
        "traits": traits,
        "weights": np.hstack([presence, np.zeros_like(presence), weights]),
        "labelled": is_label & ("correction.weights" in arrays),
        "rounds": rounds,
        "duplicate_threshold": np.where(arrays["same_shot"] > 0.95, SAME_PHOTO, NEAR_DUPLICATE),
        "shared": np.ones(1),
        "edge_shift": arrays["edge_shift"],
    }


def check_shapes(arrays: Mapping[str, Array], shapes: Mapping[str, tuple[int, ...]]) -> None:
    for name, shape in shapes.items():
        _require(name in arrays, f"{name} is missing")
        _require(arrays[name].shape == shape, f"{name} has the shape {arrays[name].shape}, not {shape}")
        _require(np.isfinite(arrays[name]).all(), f"{name} is not finite")


def _check(arrays: Mapping[str, Array]) -> None:
    """Such a file may have no checksum, so test what held for every fit."""
    parts = arrays["gallery.parts"]
    _require(parts.ndim == 3 and len(parts) >= 2, "it has too few reference photos")
    rows = parts.shape[:2]
    shapes = dict.fromkeys(["seeds", "latest", "gallery.areas", "gallery.objectness"], rows)
    shapes |= {"gallery.parts": parts.shape, "gallery.colours": (*rows, COLOUR_BINS)}
    check_shapes(arrays, shapes | dict.fromkeys(["same_shot", "edge_shift", "rounds"], (1,)))
    seeds, latest, areas, objectness, _, colours = (arrays[name] for name in shapes)
    with np.errstate(over="ignore"):  # Garbage may be huge.
        _require(areas.min() >= 0 and _near(areas.sum(axis=1), GRID**2), "the parts do not cover their photos")
        # A part that no patch joined is all zeros.
        _require(_near(np.linalg.norm(parts, axis=2), areas > 0), "the features are not of unit length")
        _require(_are_shares(colours) and _near(colours.sum(axis=2), areas > 0), "the colour shares do not sum to 1")
    _require(_are_shares(objectness) and objectness.any(axis=1).all(), "the objectness is blank or out of range")
    _require(_are_shares(seeds) and seeds.any(), "the seeds are blank or out of range")
    is_seeded = seeds.max(axis=1) > 0.5
    _require(_are_shares(latest) and latest[is_seeded].any(axis=1).all(), "the masks are blank or out of range")
    _require(arrays["rounds"] > 0 or np.array_equal(latest, objectness), "the count of rounds is wrong")
    _require(0 < arrays["same_shot"] <= 1, "the threshold for near duplicates is out of range")


def _require(holds: object, cause: str) -> None:
    if not holds:
        raise ValueError(cause)


def _near(values: Array, expected: Array | int) -> bool:
    return bool(np.abs(values - expected).max() <= TOLERANCE)


def _are_shares(values: Array) -> bool:
    return bool(values.min() >= -TOLERANCE and values.max() <= 1 + TOLERANCE)
