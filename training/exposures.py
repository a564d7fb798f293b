"""Photograph a matte: lay it on a background, and add what a lens, a sensor and JPEG do."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from cosal.core.types import Array, Pixels
from training.chance import log_uniform
from training.mattes import SIZE, Matte

WINDOW = 96


def expose(random: Generator, matte: Matte, backgrounds: Sequence[Pixels], softest: float) -> tuple[Pixels, Array]:
    """Return a window's pixels and true alpha. `softest` is the most that a photo's pixels outnumber its details."""
    zoom = log_uniform(random, 0.75, softest) if random.random() < 0.5 else 1
    layers = _window(random, np.dstack([matte.colours, matte.alpha]), zoom).astype(np.float32) / 255
    colours, alpha = layers[..., :3], layers[..., 3:]
    if not matte.is_photo:
        colours, alpha = _composited(random, colours, alpha, _background(random, colours, backgrounds))
    return _developed(random, colours), np.ascontiguousarray(alpha[..., 0])


def _window(random: Generator, image: Array, zoom: float) -> Array:
    side = min(round(WINDOW / zoom), *image.shape[:2])
    spare = np.subtract(image.shape[:2], side)
    top, left = (spare * (random.beta(3, 3, 2) if len(image) == SIZE else random.random(2))).astype(int)
    window = np.rot90(image[top : top + side, left : left + side], random.integers(4))[:, :: random.choice([-1, 1])]
    return cv2.resize(window, (WINDOW, WINDOW), interpolation=cv2.INTER_CUBIC if zoom > 1 else cv2.INTER_AREA)


def _background(random: Generator, colours: Array, photos: Sequence[Pixels]) -> Array:
    """Return the least like the object of a few: people mostly photograph what stands out."""
    chosen = random.integers(len(photos), size=random.choice([1, 2, 4]))
    windows = [_window(random, photos[each], log_uniform(random, 0.6, 6)) / np.float32(255) for each in chosen]
    return max(windows, key=lambda each: np.abs(each - colours)[::4, ::4].mean())


def _composited(random: Generator, colours: Array, alpha: Array, behind: Array) -> tuple[Array, Array]:
    if random.random() < 0.5:
        behind = cv2.GaussianBlur(behind, (0, 0), log_uniform(random, 0.7, 5))
    if random.random() < 0.3:
        colours = colours[..., random.permutation(3)] * random.uniform(0.6, 1.2, 3).astype(np.float32)
    if random.random() < 0.12:  # An object often has nearly the colour of what lies behind it.
        behind += (colours.mean(axis=(0, 1)) - behind.mean(axis=(0, 1))) * random.uniform(0.3, 0.95)
    if random.random() < 0.3:
        shadow = cv2.warpAffine(alpha, np.c_[np.eye(2), random.normal(0, 4, 2)], alpha.shape[:2], borderMode=1)
        behind *= 1 - random.uniform(0.1, 0.7) * cv2.GaussianBlur(shadow, (0, 0), random.uniform(1, 5))[..., None]
    gamma = random.choice([1.0, 2.0, 2.0, 2.0]).item()  # Light mixes linearly in a camera, and not in an editor.
    layers = np.dstack([colours.clip(0, 1) ** gamma * alpha, alpha])
    if (chance := random.random()) < 0.04:
        kernel = cv2.line(
            np.zeros((15, 15), np.float32), *(7 + np.outer([1, -1], random.integers(-7, 8, 2))).tolist(), 1
        )
        layers = cv2.filter2D(layers, -1, kernel / kernel.sum())
    elif chance < 0.5:
        layers = cv2.GaussianBlur(layers, (0, 0), log_uniform(random, 0.4, 1 if chance > 0.2 else 3))
    alpha = layers[..., 3:]
    return (layers[..., :3] + (1 - alpha) * behind.clip(0, 1) ** gamma).clip(0, 1) ** (1 / gamma), alpha


def _developed(random: Generator, colours: Array) -> Pixels:
    contrast = log_uniform(random, 0.12, 1) if random.random() < 0.15 else 1
    colours = colours * contrast + (1 - contrast) * random.beta(0.5, 0.8)
    if random.random() < 0.2:
        colours += random.uniform(0.2, 1) * (colours - cv2.GaussianBlur(colours, (0, 0), random.uniform(0.7, 2)))
    if random.random() < 0.5:
        grain = random.standard_normal((WINDOW, WINDOW, random.choice([1, 3])), np.float32)
        if random.random() < 0.4:
            grain = 2 * cv2.GaussianBlur(grain, (3, 3), 0.7).reshape(grain.shape)
        colours += grain * log_uniform(random, 0.002, 0.06) * contrast**0.5
    pixels = cv2.convertScaleAbs(colours.clip(0, 1), alpha=255)
    if random.random() < 0.35:
        _, content = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(60, 98))])
        return cv2.imdecode(content, cv2.IMREAD_COLOR_RGB)
    return pixels
