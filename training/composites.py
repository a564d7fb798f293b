"""Make the scenes to train on: photos as they are, closer views, and composites with objects of many more classes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import cv2
import numpy as np
from numpy.random import Generator

from cosal.core.maps import mask_to_box, resize
from cosal.core.types import Array
from cosal.networks.sizes import SIDE
from training.chance import log_uniform
from training.coco import CocoPhoto
from training.drawings import drawn_things
from training.duts import Duts
from training.scene import Scene, Thing

SERIES_LENGTH = 5
PLAIN_DUTS = 5500
DRAWN_SHARE, PROP_SHARE = 0.25, 0.3

Maker = Callable[[], list[Scene]]


class Composer:
    """Each recipe makes one scene, or one series of scenes that belong together."""

    def __init__(self, duts: Duts, coco: list[CocoPhoto]) -> None:
        self.duts, self.coco = duts, coco
        # Closer views favour rare classes and photos with pixels to spare.
        self._views = [(photo, each) for photo in coco for each in photo.objects if max(photo.size) > SIDE]
        counts = Counter(each["class"] for _, each in self._views)
        odds = np.array([counts[each["class"]] ** -0.8 for _, each in self._views])
        self._view_odds = odds / odds.sum()

    def makers(self, seed: int, scale: float = 1) -> dict[str, list[Maker]]:
        """Return what makes each series, by its kind. `scale` takes a share of them."""
        random = np.random.default_rng(seed)
        plain = random.permutation(len(self.duts.photos))[:PLAIN_DUTS]
        makers: dict[str, list[Maker]] = {
            "coco": [lambda photo=photo: [photo.read().resized()] for photo in random.permutation(self.coco)],
            "duts": [lambda source=source: [self.duts.read(source).resized()] for source in plain],
        }
        recipes = {self.closer: 500, self.pasted: 150, self.mosaic: 100, self.crowd: 1000, self.pair: 800}
        recipes |= {self.shoot: 90, self.team: 90, self.views: 80, self.spread: 50, self.product: 140, self.hidden: 110}
        for number, (recipe, count) in enumerate(recipes.items(), 1):
            makers[recipe.__name__] = [partial(recipe, np.random.default_rng([seed, number, i])) for i in range(count)]
        return {kind: each[: max(1, round(scale * len(each)))] for kind, each in makers.items()}

    def closer(self, random: Generator) -> list[Scene]:
        """Crop a COCO photo around one of its objects, and mirror it."""
        photo, chosen = self._views[random.choice(len(self._views), p=self._view_odds)]
        start, stop = np.reshape(chosen["box"], (2, 2))[:, ::-1]
        size = np.clip((stop - start).max() * random.uniform(1.2, 4) * random.uniform(0.85, 1.15, 2), 0.3, 0.9)
        corner = np.clip(start + random.random(2) * (stop - start - size), 0, 1 - size)
        window = tuple(map(slice, *(np.array([corner, corner + size]) * photo.size).astype(int), strict=True))
        return [photo.read().cropped(window).cropped(np.s_[:, ::-1]).resized()]

    def pasted(self, random: Generator) -> list[Scene]:
        """Paste cut-outs over a photo, some of them more than once."""
        scene = self._any_backdrop(random)
        for _ in range(random.integers(2, 6)):
            cutout, size = self._cutout(random, self._any_class(random)), log_uniform(random, 0.08, 0.55)
            for _ in range(random.integers(2, 4) if size < 0.25 and random.random() < 0.3 else 1):
                scene = _paste(random, scene, cutout, size * random.uniform(0.8, 1.2))
        return [scene]

    def crowd(self, random: Generator) -> list[Scene]:
        """Heap up objects of one class, so that they touch and hide each other."""
        scene = self._any_backdrop(random)
        for _ in range(random.integers(1, 3)):
            size = log_uniform(random, 0.08, 0.45)
            cutouts = self._one_kind(random, random.choice([1, 1, 3]))
            centres = [random.uniform(0.2, 0.8, 2) * SIDE]
            for _ in range(random.integers(2, 3 + min(10, int(1.5 / size)))):
                cutout = cutouts[random.integers(len(cutouts))]
                scene = _paste(random, scene, cutout, size * random.uniform(0.75, 1.25), centre=centres[-1])
                angle, step = random.uniform(0, 2 * np.pi), size * SIDE * random.uniform(0.5, 1.1)
                centres.append(centres[random.integers(len(centres))] + step * np.array([np.cos(angle), np.sin(angle)]))
        return [scene]

    def pair(self, random: Generator) -> list[Scene]:
        """Let large objects overlap. DUTS alone would teach that whatever stands out together is one object."""
        place = self._empty_place(random) if random.random() < 0.75 else self._any_coco(random)
        scene, size, centre = _part_of(random, place, 0.7), random.uniform(0.35, 0.75), random.uniform(0.35, 0.65, 2)
        kinds = [self._one_kind(random, random.choice([1, 2])) for _ in range(random.choice([1, 2, 2]))]
        angle = random.normal(0, 0.7) + np.pi * random.integers(2)
        step = size * random.uniform(0.15, 0.75) * np.array([np.cos(angle), np.sin(angle)])
        for index, offset in enumerate([-0.5, 0.5, 1.5][: random.choice([2, 2, 2, 3])]):
            cutouts, where = kinds[index % len(kinds)], SIDE * (centre + offset * step)
            scene = _paste(random, scene, cutouts[index % len(cutouts)], size * random.uniform(0.7, 1.3), where)
        return [scene]

    def mosaic(self, random: Generator) -> list[Scene]:
        """Lay whole photos side by side, so that small objects keep their natural outlines."""
        rows, columns = ([0, *sorted(_cuts(random)), SIDE] for _ in range(2))
        pixels, things = Scene().pixels, []
        for top, bottom in pairwise(rows):
            for left, right in pairwise(columns):
                tile = self.duts.read(self._any(random)).resized((bottom - top, right - left))
                pixels[top:bottom, left:right], padding = tile.pixels, ((top, SIDE - bottom), (left, SIDE - right))
                things += [replace(each, mask=np.pad(each.mask, padding)) for each in tile.things]
        return [Scene(pixels, tuple(things))]

    def shoot(self, random: Generator) -> list[Scene]:
        """Show one subject many times in one place, from far off to close up."""
        subject = self._cutout(random, self._any_class(random))
        place = self._empty_place(random) if random.random() < 0.7 else self._any_coco(random)
        series = []
        for _ in range(SERIES_LENGTH):
            scene = _part_of(random, place, 0.55)
            if random.random() < 0.25:
                scene = _paste(random, scene, self._cutout(random, [self._any(random)]), random.uniform(0.15, 0.5))
            size = log_uniform(random, 0.35 if place.things else 0.12, 1.3)
            series.append(_paste(random, scene, subject.with_subjects(), size))
        return self._with_prop(random, series)

    def product(self, random: Generator) -> list[Scene]:
        """Show one subject of two parts, as a cup has a saucer, in views that it fills more and more."""
        place, size = self._empty_place(random), random.uniform(0.45, 0.6)
        whole = _paste(
            random, Scene(), self._cutout(random, self._any_class(random)), size, SIDE * np.array([0.5, 0.6])
        )
        [top], offset = self._one_kind(random, 1), size * random.uniform([-0.15, -0.4], [0.15, 0])
        whole = _paste(random, whole, top, size * random.uniform(0.4, 0.9), SIDE * (np.array([0.5, 0.6]) + offset))
        mask = np.any([each.mask for each in whole.things], axis=0)
        subject = replace(whole, things=(Thing(mask, whole.things[0].category, is_subject=True),))
        subject = subject.cropped(mask_to_box(mask).window)
        sizes = np.geomspace(0.35, 1.6, SERIES_LENGTH) * random.uniform(0.8, 1.2, SERIES_LENGTH)
        return [_paste(random, _part_of(random, place, 0.55), subject, each) for each in sizes]

    def hidden(self, random: Generator) -> list[Scene]:
        """Show one subject in several places, and in some of them behind another thing, which is often a long one."""
        subject, series = self._cutout(random, self._any_class(random)).with_subjects(), []
        for index in range(SERIES_LENGTH):
            size, centre = random.uniform(0.4, 0.8), SIDE * random.uniform(0.35, 0.65, 2)
            scene = _paste(random, _part_of(random, self._empty_place(random), 0.7), subject, size, centre)
            if index % 2 == 0:
                front, shape = self._cutout(random, [self._any(random)]), [SIDE, round(SIDE / random.uniform(2, 8))]
                is_long, centre = random.random() < 0.7, centre + random.normal(0, 0.15 * size * SIDE, 2)
                front = front.resized(tuple(random.permutation(shape).tolist())) if is_long else front
                scene = _paste(random, scene, front, size * random.uniform(0.8, 1.5) / (2 - is_long), centre)
            series.append(scene)
        return series

    def team(self, random: Generator) -> list[Scene]:
        """Show objects of one class in one colour, among rivals of that class in other colours."""
        members, colours, place, series = self._any_class(random), _two_colours(random), self._empty_place(random), []
        for index in range(SERIES_LENGTH):
            place = place if random.random() < 0.6 else self._empty_place(random)
            scene, size = _part_of(random, place, 0.7), random.uniform(0.3, 0.7)
            rivals = random.integers(1, 3) if index % 2 else 0
            for is_rival in random.permutation([0] * random.integers(1, 4) + [1] * rivals):
                cutout = _dyed(random, self._cutout(random, members), colours[is_rival])
                scene = _paste(random, scene, cutout if is_rival else cutout.with_subjects(), size)
            series.append(scene)
        return self._with_prop(random, series)

    def views(self, random: Generator) -> list[Scene]:
        """Show parts of one photo, in which all is common and only the salient object is meant."""
        scene = self.duts.read(self._any(random)).with_subjects()
        return [_part_of(random, scene, 0.5) for _ in range(SERIES_LENGTH)]

    def spread(self, random: Generator) -> list[Scene]:
        """Scatter things of several kinds over one place. Only a label can say which kinds are meant."""
        kinds = [self._one_kind(random, random.choice([1, 3])) for _ in range(random.integers(2, 6))]
        meant, place, series = random.integers(1, len(kinds)), self._empty_place(random), []
        for _ in range(SERIES_LENGTH):
            scene, size = _part_of(random, place, 0.6), log_uniform(random, 0.1, 0.3)
            for kind in random.permutation([*range(len(kinds)), *random.integers(len(kinds), size=random.integers(9))]):
                cutout = kinds[kind][random.integers(len(kinds[kind]))]
                cutout = cutout.with_subjects() if kind < meant else cutout
                scene = _paste(random, scene, cutout, size * random.uniform(0.7, 1.3))
            series.append(scene)
        return series

    def _with_prop(self, random: Generator, series: list[Scene]) -> list[Scene]:
        """At times, add one small thing to every scene, as a ball is in every photo of a match."""
        if random.random() > PROP_SHARE:
            return series
        [prop] = self._one_kind(random, 1)
        return [_paste(random, scene, prop, random.uniform(0.08, 0.2)) for scene in series]

    def _one_kind(self, random: Generator, count: int) -> list[Scene]:
        if random.random() < DRAWN_SHARE:
            return drawn_things(random, self._empty_place(random).pixels, count)
        members = self._any_class(random)
        return [self._cutout(random, members) for _ in range(count)]

    def _any_coco(self, random: Generator) -> Scene:
        return self.coco[random.integers(len(self.coco))].read()

    def _any(self, random: Generator) -> int:
        return int(random.integers(len(self.duts.photos)))

    def _any_class(self, random: Generator) -> list[int]:
        sizes = np.sqrt([len(members) for members in self.duts.classes])
        return self.duts.classes[random.choice(len(sizes), p=sizes / sizes.sum())]

    def _any_backdrop(self, random: Generator) -> Scene:
        kind = random.random()
        if kind < 0.3:
            return _part_of(random, self._empty_place(random), 0.7)
        return _part_of(random, self._any_coco(random) if kind < 0.6 else self.duts.read(self._any(random)), 0.75)

    def _cutout(self, random: Generator, sources: list[int]) -> Scene:
        """Return a photo cropped to its largest object. One that the photo's edge cuts off is a last resort."""
        for attempt in range(100):
            scene = self.duts.read(random.choice(sources) if attempt < 50 else self._any(random))
            if scene.things:
                thing = max(scene.things, key=lambda each: np.count_nonzero(each.mask))
                if attempt >= 2 or not (thing.mask[[0, -1]].any() or thing.mask[:, [0, -1]].any()):
                    return replace(scene, things=(thing,)).cropped(mask_to_box(thing.mask).window)
        raise SystemExit("the DUTS masks are empty")

    def _empty_place(self, random: Generator) -> Scene:
        """Return a wide strip of a photo that is free of its object."""
        while True:
            scene = self.duts.read(self._any(random))
            if scene.things and (box := mask_to_box(np.any([each.mask for each in scene.things], axis=0))):
                strips = np.s_[: box.top, :], np.s_[box.bottom :, :], np.s_[:, : box.left], np.s_[:, box.right :]
                strip = max((scene.pixels[each] for each in strips), key=lambda each: min(each.shape[:2]))
                if min(strip.shape[:2]) >= 80:
                    missing = [(0, max(0, 260 - length)) for length in strip.shape[:2]]
                    return Scene(np.pad(strip, [*missing, (0, 0)], mode="symmetric"))


def _cuts(random: Generator) -> list[int]:
    count = random.integers(2, 4)
    return (SIDE * (np.arange(1, count) + random.uniform(-0.25, 0.25, count - 1)) / count).astype(int).tolist()


def _part_of(random: Generator, scene: Scene, least: float) -> Scene:
    size = (np.array(scene.shape) * random.uniform(least, 1, 2)).astype(int)
    corner = random.integers(scene.shape - size + 1)
    return (
        scene.cropped(tuple(map(slice, corner, corner + size, strict=True)))
        .cropped(np.s_[:, :: random.choice([-1, 1])])
        .resized()
    )


def _paste(random: Generator, scene: Scene, cutout: Scene, size: float, centre: Array | None = None) -> Scene:
    """Paste a cut-out whose longer side is `size` of the scene's. What it all but hides is no longer an object."""
    shape = np.array(cutout.shape) * random.uniform(0.85, 1.15, 2)
    height, width = np.maximum(2, shape * size * SIDE / shape.max()).astype(int).tolist()
    layer = np.dstack([cutout.pixels, cutout.things[0].mask * np.uint8(255)])[:, :: random.choice([-1, 1])]
    warp = cv2.getRotationMatrix2D((width / 2, height / 2), random.normal(0, 15), 1)
    margins = np.minimum([0.35 * width, 0.35 * height], 0.4 * SIDE)
    warp[:, 2] += (random.uniform(margins, SIDE - margins) if centre is None else centre) - (width / 2, height / 2)
    placed = cv2.warpAffine(resize(np.ascontiguousarray(layer), (height, width)), warp, (SIDE, SIDE))
    opacity = placed[..., 3].copy()
    alpha = np.minimum(cv2.GaussianBlur(opacity, (3, 3), random.uniform(0.3, 0.9)), opacity) / np.float32(255)
    light = cv2.convertScaleAbs(placed[..., :3], alpha=random.uniform(0.75, 1.15))
    things = [replace(each, mask=each.mask & (opacity <= 127)) for each in scene.things]
    things = [each for each in (*things, replace(cutout.things[0], mask=opacity > 127)) if each.mask.sum() > 60]
    return replace(scene, pixels=cv2.blendLinear(light, scene.pixels, alpha, 1 - alpha), things=tuple(things))


def _two_colours(random: Generator) -> tuple[Array, Array]:
    while True:
        first, second = random.beta(0.4, 0.4, (2, 3)) * 215 + 20
        if np.linalg.norm(first - second) > 150:
            return first, second


def _dyed(random: Generator, cutout: Scene, colour: Array) -> Scene:
    """Colour a wide band, as a shirt would, and keep its shading."""
    grey = cutout.pixels.mean(axis=2, keepdims=True)
    shaded = colour * random.uniform(0.85, 1.1) + 0.5 * (grey - grey.mean())
    rows = np.linspace(0, 1, len(grey))[:, None, None]
    band = np.clip(25 * np.minimum(rows - random.uniform(0, 0.25), random.uniform(0.6, 1.1) - rows), 0, 0.92)
    return replace(cutout, pixels=np.clip(band * shaded + (1 - band) * cutout.pixels, 0, 255).astype(np.uint8))
