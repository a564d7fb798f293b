"""Every method has the same three steps: encode a photo, fit the group, and predict a photo."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict

from cosal.core.errors import UsageError
from cosal.core.instances import Instance
from cosal.core.records import Group, Label
from cosal.core.types import Map, Mask, Pixels
from cosal.core.workers import Workers


@dataclass(frozen=True, eq=False)
class Photo:
    """A method gets each photo at its working size and without a name, so no result can depend on one."""

    pixels: Pixels
    proposals: Mapping[str, Map] = field(default_factory=dict)
    """These are the user's own saliency maps, at the size of `pixels`."""

    @cached_property
    def digest(self) -> bytes:
        """Return a hash of the content, which orders a group and seeds the work on this photo."""
        digest = hashlib.sha256(repr(self.pixels.shape).encode())
        for array in (self.pixels, *self.proposals.values()):
            digest.update(np.ascontiguousarray(array).data)
        return digest.digest()


@dataclass(frozen=True, eq=False)
class Prediction:
    """A prediction is a method's answer for one photo, at the method's working size."""

    map: Map
    confidence: float
    mask: Mask | None = None
    """Only a method whose mask is not its map cut at one half gives one."""
    details: Mapping[str, Any] = field(default_factory=dict)
    note: str | None = None
    instances: Sequence[Instance] = ()
    """They share out the mask, the best first, and what none covers is dropped. Without any, its components count."""


@dataclass(frozen=True)
class Hints:
    """Hints are all that the user has said about the photos of one fit. They go by each photo's index."""

    labels: Mapping[int, Label] = field(default_factory=dict)
    by_class: bool = False
    """If so, each class that a label names or a photo is filed under is learned apart, under its name."""
    filed_under: Mapping[int, Collection[str]] = field(default_factory=dict)
    discover: bool = False
    """If so, the photos are sorted into the kinds of object that recur."""


def _split_commas(value: object) -> object:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


COMMA_SEPARATED = BeforeValidator(_split_commas)


def labelled_first(shows_object: Sequence[bool | None], room: int) -> list[int]:
    """Return the order in which to take photos, by what their labels show. Empty labels get a quarter of the room."""
    shown, empty, unknown = ([i for i, each in enumerate(shows_object) if each is kind] for kind in (True, False, None))
    share = max(1, room // 4)
    return shown + empty[:share] + unknown + empty[share:]


class Settings(BaseModel):
    """Each method's settings derive from this. Their fields are what `--set` reaches."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    largest_group: ClassVar[int | None] = 250
    """Larger groups are refused before any work."""

    learns_classes: ClassVar[bool] = False
    """If not, the method heeds only the labels among its hints, and takes all that they show for one object."""

    least_short_side: ClassVar[int] = 0
    """A long photo keeps this many pixels on its short side, even if it then exceeds the method's working side."""

    @property
    def sample_size(self) -> int | None:
        """Return the most photos that `fit` needs, or None if its model serves only the photos that it was given."""
        return None

    def check_proposals(self, names: Sequence[str]) -> None:
        """Refuse the user's own saliency maps, or the lack of them, where the method cannot work so."""
        if names:
            raise UsageError("this method takes no proposals")

    def check_labels(self, group: Group) -> None:
        """Refuse a group that lacks labels which the method needs."""


class Method[Encoding, Model](Protocol):
    """A method finds the common object. It is built from its settings and a `Placement`.

    `encode` and `predict` are called from several threads at once. No step reads or writes files, or prints.
    """

    @property
    def working_side(self) -> int:
        """Photos arrive with their longer side reduced to at most this."""

    @property
    def settings(self) -> Settings: ...

    def encode(self, photo: Photo) -> Encoding:
        """Do the costly work that needs one photo only."""

    def fit(self, encodings: Sequence[Encoding], hints: Hints, workers: Workers) -> Model:
        """Find what the group has in common. The encodings are distinct, and ordered by their photos' digests.

        If the model has `details`, they join those of each photo.
        """

    def predict(self, model: Model, encoding: Encoding) -> Prediction:
        """Return one photo's answer."""
