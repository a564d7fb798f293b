"""Paste subjects onto backdrops, from scikit-image's sample photos. `SCENES` are the demo's pictures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from skimage import data

from cosal.core.maps import resize
from cosal.core.types import Array, Mask, Pixels, Shape

SHAPE = (360, 480)


@dataclass(frozen=True)
class Subject:
    photo: Callable[[], Array]
    ellipses: tuple[tuple[int, int, int, int], ...]
    """These make its outline in that photo. Each has the centre's x and y, and the two radii."""

    def cutout(self) -> Array:
        pixels = _in_colour(self.photo())
        alpha = np.zeros(pixels.shape[:2], np.uint8)
        for x, y, width, height in self.ellipses:
            cv2.ellipse(alpha, (x, y), (width, height), 0, 0, 360, 255, cv2.FILLED, cv2.LINE_AA)
        left, top, width, height = cv2.boundingRect(alpha)
        return np.dstack([pixels, alpha])[top : top + height, left : left + width]


SUBJECTS = {
    "cup": Subject(data.coffee, ((278, 226, 198, 160), (290, 112, 116, 93))),
    "cat": Subject(data.chelsea, ((200, 150, 163, 146),)),
    "astronaut": Subject(data.astronaut, ((226, 92, 70, 76), (214, 215, 85, 70), (190, 360, 160, 150))),
    "coin": Subject(data.coins, ((334, 44, 28, 27),)),
    "rocket": Subject(data.rocket, ((322, 270, 13, 143), (322, 175, 12, 40))),
}

BACKDROPS: dict[str, tuple[Callable[[], Array], tuple[float, float, float]]] = {
    "grass": (data.grass, (0.65, 1.1, 0.45)),
    "gravel": (data.gravel, (1.0, 0.95, 0.9)),
    "wall": (data.brick, (1.1, 1.25, 1.45)),
    "stars": (lambda: data.hubble_deep_field()[:360, :480], (1, 1, 1)),
    "moon": (data.moon, (1.3, 1.3, 1.3)),
    "dusk": (lambda: data.rocket()[:125, 215:430], (1.3, 1.3, 1.3)),
}

Placed = tuple[str, float, float, float]
"""This is a subject's name, and its centre's x and y and its height as shares of the picture's size."""

SCENES: list[tuple[str, list[Placed]]] = [
    ("grass", [("cat", 0.24, 0.33, 0.42), ("cup", 0.66, 0.62, 0.55)]),
    ("wall", [("astronaut", 0.76, 0.55, 0.72), ("cup", 0.3, 0.6, 0.46)]),
    ("gravel", [("coin", 0.82, 0.24, 0.26), ("cup", 0.42, 0.53, 0.7)]),
    ("dusk", [("rocket", 0.2, 0.52, 0.8), ("cup", 0.62, 0.4, 0.34)]),
    ("stars", [("cup", 0.52, 0.5, 0.62)]),
    ("moon", [("cat", 0.72, 0.68, 0.44), ("cup", 0.32, 0.33, 0.42)]),
]


def compose(backdrop: str, placed: Sequence[Placed], shape: Shape = SHAPE) -> tuple[Pixels, dict[str, Mask]]:
    """Return a picture, and the mask of each of its subjects. Later subjects cover earlier ones."""
    photo, tint = BACKDROPS[backdrop]
    pixels = resize(np.clip(_in_colour(photo()) * tint, 0, 255).astype(np.uint8), shape)
    masks: dict[str, Mask] = {}
    for name, x, y, size in placed:
        cutout = SUBJECTS[name].cutout()
        height = round(size * shape[0])
        cutout = resize(cutout, (height, round(height * cutout.shape[1] / cutout.shape[0])))
        corner = round(x * shape[1] - cutout.shape[1] / 2), round(y * shape[0] - height / 2)
        layer = cv2.warpAffine(cutout, np.column_stack([np.eye(2), corner]), shape[::-1])
        alpha = layer[..., 3] / np.float32(255)
        pixels = cv2.blendLinear(layer[..., :3].copy(), pixels, alpha, 1 - alpha)
        masks = {other: mask & (alpha <= 0.5) for other, mask in masks.items()}
        masks[name] = masks.get(name, False) | (alpha > 0.5)
    return pixels, masks


def _in_colour(image: Array) -> Array:
    return image if image.ndim == 3 else np.dstack([image] * 3)
