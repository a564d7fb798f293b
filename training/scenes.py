"""Make composites of DUTS photos, in which the salient object need not be the common one."""

from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator

from cosal.core.maps import mask_to_box, resize
from cosal.core.types import Array, Pixels
from training.duts import Duts

SIDE = 384
SERIES_LENGTH = 6


@dataclass
class Scene:
    pixels: Pixels = field(default_factory=lambda: np.zeros((SIDE, SIDE, 3), np.uint8))
    instances: Array = field(default_factory=lambda: np.zeros((SIDE, SIDE), np.uint8))
    """It is 0 on the background, and n on the object that came from `sources[n - 1]`."""
    sources: list[int] = field(default_factory=list)
    subjects: list[int] = field(default_factory=list)
    """In a series, these are the instances that its scenes share."""

    def add(self, source: int, window: tuple[slice, slice], mask: Array, subject: bool = False) -> None:
        self.sources.append(source)
        self.instances[window][mask > 127] = len(self.sources)
        if subject:
            self.subjects.append(len(self.sources))


class Composer:
    """Each public method makes one scene, or one series of scenes that belong together."""

    def __init__(self, duts: Duts, sources: list[int]) -> None:
        self.duts = duts
        self.sources = sources
        self.classes = duts.by_class(sources)

    def plain(self, source: int) -> list[Scene]:
        scene = Scene()
        self._lay(scene, source, (slice(0, SIDE), slice(0, SIDE)), *self.duts.read(source))
        return [scene]

    def pasted(self, random: Generator) -> list[Scene]:
        """Paste cut-outs over a photo, some of them more than once, some touching its own object."""
        scene = self._backdrop(random, self._any(random), keep_object=random.random() < 0.7)
        for _ in range(random.integers(1, 4)):
            source, size = self._any(random), np.exp(random.uniform(np.log(0.1), np.log(0.65)))
            for _ in range(random.integers(2, 5) if size < 0.25 and random.random() < 0.4 else 1):
                self._paste(random, scene, source, size * random.uniform(0.8, 1.2))
        return [scene]

    def mosaic(self, random: Generator) -> list[Scene]:
        """Lay whole photos side by side, so that small objects keep their natural outlines."""
        tiles = [(0, SIDE, 0, SIDE)]
        for _ in range(random.integers(1, 7)):
            tiles.sort(key=lambda tile: (tile[1] - tile[0]) * (tile[3] - tile[2]) * random.uniform(0.5, 1))
            top, bottom, left, right = tiles.pop()
            share = random.uniform(0.35, 0.65)
            if bottom - top > right - left + random.uniform(-1, 1):
                cut = round(top + share * (bottom - top))
                tiles += [(top, cut, left, right), (cut, bottom, left, right)]
            else:
                cut = round(left + share * (right - left))
                tiles += [(top, bottom, left, cut), (top, bottom, cut, right)]
        scene = Scene()
        for top, bottom, left, right in tiles:
            source = self._any(random)
            self._lay(scene, source, (slice(top, bottom), slice(left, right)), *self.duts.read(source))
        return [scene]

    def shoot(self, random: Generator) -> list[Scene]:
        """Show one subject many times before one backdrop, from far off to close up."""
        subject, place = self._any(random), self._empty_place(random)
        series = [self._backdrop(random, place, keep_object=False) for _ in range(SERIES_LENGTH)]
        for scene in series:
            if random.random() < 0.25:
                self._paste(random, scene, self._any(random), random.uniform(0.15, 0.5))
            size = np.exp(random.uniform(np.log(0.12), np.log(1.5)))
            self._paste(random, scene, subject, size, subject=True)
        return series

    def team(self, random: Generator) -> list[Scene]:
        """Show objects of one class in one colour, among rivals of that class in other colours."""
        members = self._any_class(random)
        colour, rival_colour = _two_colours(random)
        place = self._empty_place(random)
        series = []
        for index in range(SERIES_LENGTH):
            place = place if random.random() < 0.6 else self._empty_place(random)
            scene = self._backdrop(random, place, keep_object=False)
            rivals = random.integers(1, 3) if index % 3 else 0
            size = random.uniform(0.3, 0.7)
            for is_subject in random.permutation([True] * random.integers(1, 3) + [False] * rivals):
                dye = colour if is_subject else rival_colour
                source = int(random.choice(members))
                self._paste(random, scene, source, size * random.uniform(0.8, 1.2), is_subject, dye)
            series.append(scene)
        return series

    def pair(self, random: Generator) -> list[Scene]:
        """Show two classes that keep turning up together and touch, as riders and bicycles do."""
        first, second = self._any_class(random), self._any_class(random)
        series = []
        for _ in range(SERIES_LENGTH):
            hosts, guests = (first, second) if random.random() < 0.5 else (second, first)
            host = int(random.choice(hosts))
            if random.random() < 0.5:
                scene = self._backdrop(random, host, keep_object=True)
            else:
                scene = self._backdrop(random, self._empty_place(random), keep_object=False)
                self._paste(random, scene, host, random.uniform(0.2, 0.75))
            spots = np.argwhere(scene.instances == len(scene.sources))
            size = np.sqrt(len(spots)) / SIDE * random.uniform(0.6, 1.5)
            centre = random.choice(spots)[::-1] + random.normal(0, 0.2 * size * SIDE, 2) if len(spots) else None
            self._paste(random, scene, int(random.choice(guests)), np.clip(size, 0.12, 0.7), centre=centre)
            series.append(scene)
        return series

    def _any_class(self, random: Generator) -> list[int]:
        sizes = np.sqrt([len(members) for members in self.classes])
        return self.classes[random.choice(len(self.classes), p=sizes / sizes.sum())]

    def _any(self, random: Generator) -> int:
        return int(random.choice(self.sources))

    def _empty_place(self, random: Generator) -> int:
        """Return a photo whose own object can be cropped away. Left in, it would be a second common object."""
        while True:
            source = self._any(random)
            if not self._backdrop(random, source, keep_object=False).instances.any():
                return source

    def _lay(self, scene: Scene, source: int, window: tuple[slice, slice], pixels: Pixels, mask: Array) -> None:
        shape = scene.instances[window].shape
        scene.pixels[window] = resize(pixels, shape)
        scene.add(source, window, resize(mask, shape))

    def _backdrop(self, random: Generator, source: int, keep_object: bool) -> Scene:
        """Lay a random crop of a photo, or of the widest strip of it that is free of its object."""
        pixels, mask = self.duts.read(source)
        box = mask_to_box(mask > 127)
        if box and not keep_object:
            strips = np.s_[: box.top, :], np.s_[box.bottom :, :], np.s_[:, : box.left], np.s_[:, box.right :]
            strip = max(strips, key=lambda strip: min(mask[strip].shape))
            if min(mask[strip].shape) >= 60:
                missing = [(0, max(0, 260 - length)) for length in mask[strip].shape]
                pixels = np.pad(pixels[strip], [*missing, (0, 0)], mode="symmetric")
                mask = np.zeros(pixels.shape[:2], np.uint8)
        height, width = (np.array(mask.shape) * random.uniform(0.75, 1)).astype(int)
        top, left = random.integers(mask.shape[0] - height + 1), random.integers(mask.shape[1] - width + 1)
        view = np.s_[top : top + height, left : left + width]
        scene = Scene()
        self._lay(scene, source, (slice(0, SIDE), slice(0, SIDE)), pixels[view], mask[view])
        return scene

    def _paste(
        self,
        random: Generator,
        scene: Scene,
        source: int,
        size: float,
        subject: bool = False,
        dye: Array | None = None,
        centre: Array | None = None,
    ) -> None:
        """Paste a cut-out whose longer side is `size` of the scene's."""
        pixels, mask = self.duts.read(source)
        box = mask_to_box(mask > 127)
        if box is None:
            return
        cutout = np.dstack([pixels, mask])[box.top : box.bottom, box.left : box.right]
        shape = np.array(cutout.shape[:2]) * random.uniform(0.85, 1.15, 2)
        height, width = np.maximum(2, shape * size * SIDE / shape.max()).astype(int).tolist()
        cutout = resize(np.ascontiguousarray(cutout[:, :: random.choice([-1, 1])]), (height, width)).copy()
        if dye is not None:
            cutout[..., :3] = _dyed(random, cutout[..., :3], dye)
        warp = cv2.getRotationMatrix2D((width / 2, height / 2), random.normal(0, 10), 1)
        margins = np.minimum([0.35 * width, 0.35 * height], 0.4 * SIDE)
        centre = random.uniform(margins, SIDE - margins) if centre is None else centre
        warp[:, 2] += centre - (width / 2, height / 2)
        placed = cv2.warpAffine(cutout, warp, (SIDE, SIDE))
        alpha = cv2.GaussianBlur(placed[..., 3], (3, 3), random.uniform(0.3, 0.9)) / np.float32(255)
        alpha = np.minimum(alpha, placed[..., 3] / np.float32(255))
        light = cv2.convertScaleAbs(placed[..., :3], alpha=random.uniform(0.75, 1.15))
        scene.pixels = cv2.blendLinear(light, scene.pixels, alpha, 1 - alpha)
        scene.add(source, (slice(0, SIDE), slice(0, SIDE)), placed[..., 3], subject)


def _two_colours(random: Generator) -> tuple[Array, Array]:
    while True:
        first, second = random.beta(0.4, 0.4, (2, 3)) * 215 + 20
        if np.linalg.norm(first - second) > 150:
            return first, second


def _dyed(random: Generator, pixels: Pixels, colour: Array) -> Array:
    """Colour a wide band, as a shirt would, and keep its shading."""
    grey = pixels.mean(axis=2, keepdims=True)
    shaded = colour * random.uniform(0.85, 1.1) + 0.5 * (grey - grey.mean())
    rows = np.linspace(0, 1, len(pixels))[:, None, None]
    band = np.clip(25 * np.minimum(rows - random.uniform(0, 0.25), random.uniform(0.6, 1.1) - rows), 0, 0.92)
    return np.clip(band * shaded + (1 - band) * pixels, 0, 255)


Recipe = Callable[[Composer, Generator], list[Scene]]

# How many times each is used, for each plain photo.
RECIPES: dict[str, tuple[Recipe, float]] = {
    "pasted": (Composer.pasted, 0.34),
    "mosaic": (Composer.mosaic, 0.17),
    "shoot": (Composer.shoot, 0.012),
    "team": (Composer.team, 0.02),
    "pair": (Composer.pair, 0.035),
}
