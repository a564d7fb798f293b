"""Tell a saved model's arrays from damaged ones, by what holds for every fit."""

from collections.abc import Mapping

import numpy as np

from cosal.consensus.correction import LANDMARKS
from cosal.consensus.description import COLOUR_BINS, GRID, PARTS
from cosal.core.types import Array
from cosal.networks.sizes import CUES

TOLERANCE = 1e-3  # Far above float32's rounding.


def check_arrays(arrays: Mapping[str, Array]) -> None:
    """Raise ValueError, with the cause, unless `Model.to_arrays` could have given these arrays."""
    _require(np.ndim(arrays.get("gallery.parts", 0)) == 3, "it has no reference photos")
    photos, _, channels = arrays["gallery.parts"].shape
    _require(photos >= 2 and channels > 0, "it has too few reference photos")
    shapes: dict[str, tuple[int, ...]] = {
        **dict.fromkeys(["same_shot", "has_strays", "edge_shift", "rounds"], (1,)),
        **dict.fromkeys(["seeds", "latest", "gallery.areas", "gallery.objectness"], (photos, PARTS)),
        "gallery.parts": (photos, PARTS, channels),
        "gallery.colours": (photos, PARTS, COLOUR_BINS),
        "lens": (channels, channels),
    }
    if has_correction := any(name.startswith("correction.") for name in arrays):
        shapes |= {
            "correction.descriptors": (LANDMARKS, channels),
            "correction.colours": (LANDMARKS, COLOUR_BINS),
            "correction.weights": (LANDMARKS + CUES + 2,),
            "correction.least_say": (1,),
        }
    for name, shape in shapes.items():
        _require(name in arrays, f"{name} is missing")
        _require(arrays[name].shape == shape, f"{name} has the shape {arrays[name].shape}, not {shape}")
        _require(np.isfinite(arrays[name]).all(), f"{name} is not finite")
    with np.errstate(over="ignore"):  # Garbage may be huge.
        _check_gallery(arrays)
        _check_agreement(arrays)
        if has_correction:
            _check_correction(arrays)


def _check_gallery(arrays: Mapping[str, Array]) -> None:
    areas, colours, objectness = (arrays[f"gallery.{name}"] for name in ("areas", "colours", "objectness"))
    _require(areas.min() >= 0 and _near(areas.sum(axis=1), GRID**2), "the parts do not cover their photos")
    # A part that no patch joined is all zeros.
    _require(_near(_lengths(arrays["gallery.parts"]), areas > 0), "the features are not of unit length")
    _require(_are_shares(colours) and _near(colours.sum(axis=2), areas > 0), "the colour shares do not sum to 1")
    _require(_are_shares(objectness) and objectness.any(axis=1).all(), "the objectness is blank or out of range")


def _check_agreement(arrays: Mapping[str, Array]) -> None:
    whitening, seeds, latest, rounds = (arrays[name] for name in ("lens", "seeds", "latest", "rounds"))
    _require(_near(whitening, whitening.T), "the whitening matrix is not symmetric")
    _require(np.linalg.eigvalsh(whitening)[0] > TOLERANCE, "the whitening matrix is singular")
    _require(_are_shares(seeds) and seeds.any(), "the seeds are blank or out of range")
    is_seeded = seeds.max(axis=1) > 0.5
    _require(_are_shares(latest) and latest[is_seeded].any(axis=1).all(), "the masks are blank or out of range")
    _require(rounds > 0 or np.array_equal(latest, arrays["gallery.objectness"]), "the count of rounds is wrong")
    _require(0 < arrays["same_shot"] <= 1, "the threshold for near duplicates is out of range")


def _check_correction(arrays: Mapping[str, Array]) -> None:
    for name in ("descriptors", "colours"):
        _require(_near(_lengths(arrays[f"correction.{name}"]), 1), f"the labels' {name} are not of unit length")
    # Only a cue that is zero throughout gets no weight.
    _require(np.count_nonzero(arrays["correction.weights"]) >= LANDMARKS, "the labels' weights are blank")
    _require(_are_shares(arrays["correction.least_say"]), "the labels' least weight is out of range")


def _require(holds: object, cause: str) -> None:
    if not holds:
        raise ValueError(cause)


def _near(values: Array, expected: Array | int) -> bool:
    return bool(np.abs(values - expected).max() <= TOLERANCE)


def _are_shares(values: Array) -> bool:
    return bool(values.min() >= -TOLERANCE and values.max() <= 1 + TOLERANCE)


def _lengths(vectors: Array) -> Array:
    return np.linalg.norm(vectors, axis=-1)
