"""The learner fits one class to some of a sample's photos."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cosal.consensus.boxes import WHOLE, object_in
from cosal.consensus.candidates import PROJECTED, Candidates, Trait
from cosal.consensus.class_model import LITTLE_SHARED_BELOW, ClassModel
from cosal.consensus.concepts import OBJECT_BONUS
from cosal.consensus.encoder import Encoder
from cosal.consensus.features import LABEL
from cosal.consensus.finder import Finder
from cosal.consensus.group import Group
from cosal.consensus.judge import Judge
from cosal.consensus.model import Model
from cosal.consensus.projection import packaged_projection
from cosal.consensus.references import References, reference_options
from cosal.consensus.seeker import ClassSeeker
from cosal.consensus.tile_choice import choose_tiles, cover_in, label_in
from cosal.consensus.tiles import Encoding
from cosal.core.maps import jaccard, resize_mask
from cosal.core.method import labelled_first
from cosal.core.records import Label
from cosal.core.types import Array, Mask
from cosal.core.workers import Workers
from cosal.networks.sizes import SIDE

MOST_OUTLINED = 6  # So many labels say how wide the edges lie.
EDGE_SHIFTS = np.linspace(-3, 3, 13).tolist()


class Learned(NamedTuple):
    model: ClassModel
    photos: list[int]
    """These are its gallery's photos, by their places in the sample."""


@dataclass(frozen=True)
class Learner:
    encoder: Encoder
    judge: Judge
    sample: Sequence[Encoding]
    """A large one lies on disk, so each photo is fetched only while it is needed."""
    rounds: int
    workers: Workers

    @cached_property
    def candidates(self) -> list[Candidates]:
        return [each.whole.features.candidates for each in self.sample]

    def learn(self, photos: Sequence[int], labels: Mapping[int, Mask], room: int) -> Learned | None:
        """Return the model of at most `room` of these photos, or None if there is nothing to compare."""
        encodings = [self.sample[each] for each in photos]
        masks = {
            index: self._meant(encodings[index], labels[each]) for index, each in enumerate(photos) if each in labels
        }
        tiles = choose_tiles(encodings, masks)
        covers = {index: cover_in(tiles[index], encodings[index], mask) for index, mask in masks.items()}
        shows_object = {index: bool(cover.any()) for index, cover in covers.items()}

        def fitted(references: References) -> Learned | None:
            known = {place: covers[index] for place, index in enumerate(references.indices) if index in covers}
            group = Group.of([tiles[index].features for index in references.indices], known, packaged_projection())
            if (choice := self.judge.choose(group)) is None:
                return None
            evidence = self.judge.settle(group, choice[0], self.rounds, self.workers)
            model = ClassModel(evidence, references.duplicate_threshold, choice[1])
            return Learned(model, [photos[index] for index in references.indices])

        learned = None
        for references in reference_options([tile.features.candidates for tile in tiles], shows_object, room):
            if learned is None or learned.model.shared < LITTLE_SHARED_BELOW:
                learned = fitted(references)
        return learned

    def masks(self, labels: Mapping[int, Label], name: str | None, room: int) -> dict[int, Mask]:
        """Return the masks of one class, or of all, in as many labelled photos as a gallery takes."""
        photos, shows = list(labels), [name in i.categories if name else i.shows_object for i in labels.values()]
        chosen = [photos[each] for each in labelled_first(shows, room)[: min(room, sum(shows) + room // 4)]]
        return {photo: labels[photo].mask(self.sample[photo].shape, name) for photo in chosen}

    def described(self, labels: Mapping[int, Mask]) -> Array:
        """Return the descriptor of what each label shows, if it shows anything."""
        rows = []
        for encoding, label in ((self.sample[each], label) for each, label in labels.items() if label.any()):
            [tile] = choose_tiles([encoding], {0: (label := self._meant(encoding, label))})
            rows.append(
                tile.features.labelled(cover_in(tile, encoding, label), packaged_projection())[0].descriptors[LABEL]
            )
        return np.array(rows)

    def nearest(self, descriptors: Array, among: Sequence[int], count: int) -> list[int]:
        """Return those of some photos that have the best matches for the descriptors' mean."""
        wanted = descriptors[:, :PROJECTED].mean(axis=0) / 2

        def match(photo: Candidates) -> float:
            return np.max(photo.descriptors[:, :PROJECTED] @ wanted + OBJECT_BONUS * photo.trait(Trait.OBJECTNESS))

        return sorted(among, key=lambda each: -match(self.candidates[each]))[:count]

    def count_found(self, model: ClassModel, photos: Sequence[int]) -> int:
        """Count the photos in which a class is present."""
        seekers = ((ClassSeeker(self.judge, model, [tile]), tile) for tile in (self.sample[i].whole for i in photos))
        return sum(seeker.verdict(tile).presence >= seeker.least_presence for seeker, tile in seekers)

    def with_edges_of(self, model: ClassModel, labels: Mapping[int, Mask]) -> ClassModel:
        """Return a model whose edges lie as wide or as tight as those of the labels."""
        gains = -0.005 * np.square(EDGE_SHIFTS)
        for photo in [each for each, label in labels.items() if label.any() and not label.all()][:MOST_OUTLINED]:
            [tile] = choose_tiles([encoding := self.sample[photo]], {0: labels[photo]})
            finder = Finder(self.encoder, self.judge, Model.of([model]), Encoding(tile))
            label = resize_mask(label_in(tile, encoding, labels[photo]), (SIDE, SIDE))
            logits = finder.look(tile, finder.sightings(tile)).logits
            gains += [jaccard(logits > -shift, label) for shift in EDGE_SHIFTS]
        return replace(model, edge_shift=EDGE_SHIFTS[gains.argmax()])

    def _meant(self, encoding: Encoding, label: Mask) -> Mask:
        """A label that covers all of its photo says only that this is a picture of the thing."""
        whole = encoding.whole
        if not label.all():
            return label
        mask = self.encoder.draw(whole.pixels, whole.features, object_in(whole.features, WHOLE)) > 0
        return mask if mask.any() else label
