"""Draw plain solid things. They belong to no class, so only their outlines and shading say that they are objects."""

import cv2
import numpy as np
from numpy.random import Generator

from cosal.core.maps import mask_to_box, resize
from cosal.core.types import Pixels
from training.scene import Scene, Thing

SIZE = 160


def drawn_things(random: Generator, texture: Pixels, count: int) -> list[Scene]:
    """Return cut-outs of one kind: the same shape, in one colour or in several."""
    corners, name = random.choice([3, 4, 4, 5, 6, 40, 40, 40]), f"drawn-{random.integers(1 << 30)}"
    angles = (np.arange(corners) + random.uniform(-0.15, 0.15, corners)) * 2 * np.pi / corners
    radii = 0.48 * SIZE * np.array([1, random.uniform(0.45, 1)])
    grain = (resize(np.ascontiguousarray(texture), (SIZE, SIZE)) - texture.mean(axis=(0, 1))) * random.random() ** 2
    colours = random.beta(0.6, 0.6, (random.choice([1, count]), 3)) * 225 + 20
    is_rounded, rim, things = corners > 6, random.uniform(0.1, 0.55), []
    for index in range(count):
        turn = np.exp(1j * random.uniform(0, 2 * np.pi))
        points = (radii[0] * np.cos(angles) + 1j * radii[1] * np.sin(angles)) * turn + SIZE / 2 * (1 + 1j)
        outline = np.column_stack([points.real, points.imag]).astype(np.int32)
        mask = cv2.fillPoly(np.zeros((SIZE, SIZE), np.uint8), [outline], 1)
        depth = cv2.distanceTransform(mask, cv2.DIST_L2, 5)
        height = np.sqrt(1 - (1 - np.minimum(1, depth / (depth.max() if is_rounded else 7))) ** 2)
        from_light = np.hypot(*(np.indices(mask.shape) / SIZE - random.uniform(0.3, 0.6, (2, 1, 1))))
        shade = (1 - rim + rim * height) * (1.1 - 0.5 * from_light)
        gleam = 200 * random.random() ** 2 * np.exp(-np.square(from_light / random.uniform(0.03, 0.15)))
        pixels = (colours[index % len(colours)] + grain) * shade[..., None] + gleam[..., None]
        scene = Scene(pixels.clip(0, 255).astype(np.uint8), (Thing(mask > 0, name),))
        things.append(scene.cropped(mask_to_box(mask > 0).window))
    return things
