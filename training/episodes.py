"""Draw groups to train on: one class in real scenes, an event, a shoot, or photos that share nothing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from cosal.consensus.candidates import Trait
from cosal.consensus.group import LARGEST_EPISODE
from cosal.consensus.projection import unit
from cosal.core.types import Array
from cosal.networks.sizes import OBJECTS, REGIONS
from training.catalogue import Described

SIZES = (2, 3, 4, 5, 6, 8, 10, 12, 12, LARGEST_EPISODE)
KINDS = {"coco": 0.33, "duts": 0.13, "event": 0.12, "unrelated": 0.17}
KINDS |= {"shoot": 0.04, "product": 0.04, "hidden": 0.04, "team": 0.05, "views": 0.03, "spread": 0.05}
SERIES = ("shoot", "product", "hidden", "team", "views", "spread")
LEAST_PHOTOS = 20  # A COCO class with fewer would be learned by heart.
TINY = 0.002  # Smaller things count neither way.


class Shown(NamedTuple):
    """This is one photo of a group. Each of its things is wanted, unwanted, or not known to be either."""

    scene: Described
    wanted: Array
    unknown: Array


@dataclass(frozen=True)
class Episode:
    kind: str
    photos: list[Shown]
    labelled: list[int]


class Episodes:
    def __init__(self, scenes: Sequence[Described]) -> None:
        self.series: dict[str, dict[str, list[Described]]] = {kind: defaultdict(list) for kind in SERIES}
        self.areas = {scene: scene.sample.covers.mean(axis=(1, 2)) / 255 for scene in scenes}
        self.coco = [scene for scene in scenes if scene.sample.kind in ("coco", "closer")]
        self.duts = [scene for scene in scenes if scene.sample.kind == "duts" and scene.known.all()]
        self.staged = [scene for scene in scenes if scene.sample.kind in ("shoot", "product", "team", "pair")]
        coco_classes, duts_classes, real = defaultdict(list), defaultdict(list), set(self.coco)
        for scene in scenes:
            sample, categories = scene.sample, np.array(scene.sample.categories)
            if sample.kind in SERIES:
                self.series[sample.kind][sample.series] += [scene] * bool(scene.known.all())
                continue
            for category in sorted(set(categories[scene.known])):
                if (area := self.areas[scene][categories == category].sum()) > 0.007:
                    (coco_classes if scene in real else duts_classes)[category].append((scene, area))
        counts = {name: sum(scene.sample.kind == "coco" for scene, _ in each) for name, each in coco_classes.items()}
        self.classes = {
            "coco": {name: each for name, each in coco_classes.items() if counts[name] >= LEAST_PHOTOS},
            "duts": {name: each for name, each in duts_classes.items() if name not in counts and len(each) >= 8},
        }
        self.led = [scene for scene in self.coco + self.duts if scene.known[:1].any() and self.areas[scene][0] > 0.03]
        self.leads = np.array([scene.sample.categories[0] * scene.sample.is_coco for scene in self.led])
        contexts = np.stack([scene.features.candidates.context for scene in self.led])
        looks = np.hstack([[scene.descriptors[0] for scene in self.led], 1.5 * unit(contexts - contexts.mean(0))])
        self.looks = {lead: looks[self.leads == lead] for lead in set(self.leads)}

    def draw(self, random: Generator) -> Episode:
        kind, size = str(random.choice(list(KINDS), p=list(KINDS.values()))), int(random.choice(SIZES))
        if kind == "unrelated":
            return Episode(kind, self._unrelated(random, min(size, random.choice([2, 2, *SIZES]))), [])
        is_labelled = kind == "spread" or random.random() < 0.33
        strangers = min(random.binomial(size, 0.2) * (random.random() < 0.55), size // 3)
        if is_labelled and random.random() < 0.3:  # Labels also search photos most of which lack the object.
            strangers = max(0, min(random.binomial(size, 0.7), size - 2))
        if kind in SERIES:
            photos = self._series(random, kind)
        else:
            photos = (
                self._event(random, size) if kind == "event" else self._class(random, kind, size - strangers, strangers)
            )
        if is_labelled and kind == "coco" and random.random() < 0.3:
            photos = _with_companion(random, photos)
        if sum(each.wanted.any() for each in photos) < 2:
            return self.draw(random)
        if random.random() < 0.25:
            photos = [_dimmed(random, each) for each in photos]
        if random.random() < (0.06 if kind in ("coco", "spread") else 0.3):
            keep_parts = random.random() < 0.55
            photos = [_unproposed(each, keep_parts) for each in photos]
            photos = list(map(_unsalient, photos)) if kind in ("duts", "event") and not keep_parts else photos
        members = [place for place, each in enumerate(photos) if each.wanted.any()]
        labelled = members[: min(random.integers(1, 5), len(members) - 1)] * is_labelled
        empty = [place for place in range(len(photos)) if place not in members][:1] * (random.random() < 0.4)
        return Episode(kind, photos, labelled + empty)

    def _series(self, random: Generator, kind: str) -> list[Shown]:
        series = _one_of(random, [each for each in self.series[kind].values() if len(each) > 1])
        scenes = [series[index] for index in random.permutation(len(series))[: random.choice([2, 3, 4, 5, 5, 5, 5])]]
        photos = [Shown(each, np.array(each.sample.subjects, bool), ~each.known) for each in scenes]
        stranger = _one_of(random, _one_of(random, [self.duts, self.staged]))
        if random.random() < 0.35 and set(stranger.sample.categories).isdisjoint(scenes[0].sample.categories):
            photos.append(Shown(stranger, np.zeros_like(stranger.known), ~stranger.known))
        return photos

    def _event(self, random: Generator, size: int) -> list[Shown]:
        """Draw like objects in like places. They are meant, and not the small things that always come with them."""
        first = _one_of(random, np.flatnonzero((self.leads == "") == (random.random() < 0.6)))
        peers, looks = np.flatnonzero(self.leads == self.leads[first]), self.looks[self.leads[first]]
        scenes = [self.led[each] for each in peers[np.argsort(looks @ -looks[peers == first][0])[:size]]]
        named = [np.array(each.sample.categories) == each.sample.categories[0] for each in scenes]
        return [Shown(each, wanted, ~each.known) for each, wanted in zip(scenes, named, strict=True)]

    def _class(self, random: Generator, kind: str, members: int, strangers: int) -> list[Shown]:
        classes = self.classes[kind]
        odds = np.array([min(len(each), 150) ** (0.3 if kind == "coco" else 0.6) for each in classes.values()])
        category = str(random.choice(list(classes), p=odds / odds.sum()))
        scenes, areas = zip(*classes[category], strict=True)
        odds = np.minimum(1, np.array(areas) / random.choice([0.01, 0.01, 0.03, 0.1])) ** 2
        odds *= [{"closer": 0.2, "pair": 2}.get(each.sample.kind, 1) for each in scenes]
        chosen = [scenes[i] for i in random.choice(len(scenes), min(members, len(scenes)), False, odds / odds.sum())]
        examples = np.stack([each.descriptors[each.sample.categories.index(category)] for each in chosen])
        usual = np.median((examples @ examples.T)[np.triu_indices(len(chosen), 1)])

        def shown(scene: Described) -> Shown:
            is_named = np.array([each == category for each in scene.sample.categories], bool)
            if kind == "coco" and scene.sample.kind in ("coco", "closer"):
                return Shown(scene, is_named, ~scene.known)
            # A DUTS class names the photo, whose mask may show something else, such as whoever wears the skirt.
            similarity = scene.descriptors @ examples.mean(axis=0) / max(usual, 0.2)
            wanted = is_named & (similarity > 0.5)
            return Shown(scene, wanted, ~scene.known | (~wanted & (is_named | (similarity > 0.7))))

        for _ in range(strangers):
            pool = self.coco if random.random() < (0.8 if kind == "coco" else 0.1) else self.duts
            drawn = [_one_of(random, pool) for _ in range(random.choice([1, 1, 8]))]
            # The best of several is the hard kind: as near as it gets to the class, or to what comes with the class.
            lure = examples.mean(axis=0) if random.random() < 0.6 else _one_of(random, chosen[0].descriptors)
            drawn = [each for each in drawn if category not in each.sample.categories and each not in chosen]
            chosen += sorted(drawn, key=lambda each: (each.descriptors @ lure).max(initial=0))[-1:]
        return list(map(shown, chosen))

    def _unrelated(self, random: Generator, size: int) -> list[Shown]:
        """Draw photos in which no class, and no likeness of their objects, is at all frequent."""
        pool, chosen, counts = _one_of(random, [self.coco, self.duts, self.staged, self.led]), [], Counter[str]()
        tries = random.choice([1, 1, 6, 30])
        while len(chosen) < size:
            # In the best of several, the place is alike too.
            drawn = [_one_of(random, pool) for _ in range(tries)]
            scene = max(drawn, key=lambda each: _place(each) @ _place(chosen[0])) if chosen else drawn[0]
            names = {each for each, area in zip(scene.sample.categories, self.areas[scene], strict=True) if area > TINY}
            alike = sum((scene.descriptors[:1] @ each.descriptors[:1].T).max(initial=0) > 1.1 for each in chosen)
            if max([alike, *(counts[name] for name in names)]) < max(1, size // 3):
                chosen.append(scene)
                counts.update(names)
        return [Shown(each, np.zeros_like(each.known), ~each.known) for each in chosen]


def _one_of[Option](random: Generator, options: Sequence[Option]) -> Option:
    return options[random.integers(len(options))]


def _place(scene: Described) -> Array:
    return unit(scene.features.candidates.context)


def _with_companion(random: Generator, photos: list[Shown]) -> list[Shown]:
    """Want another class of the first photo, as well or instead. Only a label can ask for that."""
    scene, wanted, unknown = photos[0]
    others = np.array(scene.sample.categories)[~wanted & ~unknown]
    if not len(others):
        return photos
    companion, as_well = _one_of(random, others[:4]), random.random() < 0.6
    return [
        each._replace(wanted=(each.wanted & as_well) | (np.array(each.scene.sample.categories, str) == companion))
        for each in photos
    ]


def _dimmed(random: Generator, photo: Shown) -> Shown:
    """Make the wanted things less like objects, as those of an unknown class are."""
    traits = photo.scene.features.candidates.traits.copy()
    traits[:OBJECTS, Trait.OBJECTNESS] *= np.where(_on_wanted(photo), random.uniform(0.15, 0.9), 1)
    return _with_traits(photo, traits)


def _unproposed(photo: Shown, keep_parts: bool) -> Shown:
    """Leave the wanted things only their regions, or their parts too, as a building has."""
    scene, features, on_wanted = photo.scene, photo.scene.features, _on_wanted(photo)
    if keep_parts:
        on_wanted &= scene.ious[:, photo.wanted].max(axis=1, initial=0) > 0.4
    if on_wanted.all():
        return photo
    rows, candidates = np.arange(OBJECTS + REGIONS), features.candidates
    rows[:OBJECTS][on_wanted] = np.resize(np.flatnonzero(~on_wanted)[::-1], on_wanted.sum())
    features = features._replace(
        masks=features.masks[rows[:OBJECTS]],
        covers=features.covers[rows],
        inside=features.inside[rows][:, rows],
        candidates=candidates._replace(descriptors=candidates.descriptors[rows], traits=candidates.traits[rows]),
    )
    scene = replace(scene, features=features, ious=scene.ious[rows[:OBJECTS]], shares=scene.shares[rows])
    return photo._replace(scene=scene)


def _unsalient(photo: Shown) -> Shown:
    """Let nothing stand out, as in a photo of a tree."""
    features = photo.scene.features
    traits = features.candidates.traits.copy()
    traits[:, [Trait.SALIENCY, Trait.SHARE_OF_SALIENCY]] = 0
    return _with_traits(photo, traits, saliency=np.full_like(features.saliency, -10))


def _on_wanted(photo: Shown) -> Array:
    return photo.scene.shares[:OBJECTS] @ photo.wanted > 0.3


def _with_traits(photo: Shown, traits: Array, **changed: Array) -> Shown:
    features = photo.scene.features
    features = features._replace(candidates=features.candidates._replace(traits=traits), **changed)
    return photo._replace(scene=replace(photo.scene, features=features))
