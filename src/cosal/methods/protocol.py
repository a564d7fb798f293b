"""The three steps that every method has."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Protocol, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict

from cosal.errors import UsageError
from cosal.values import Group, Mask, Photo, Prediction
from cosal.workers import Workers

Encoding = TypeVar("Encoding")
Model = TypeVar("Model")


def _split_commas(value: object) -> object:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


COMMA_SEPARATED = BeforeValidator(_split_commas)


def labelled_first(shows_object: Sequence[bool | None], room: int) -> list[int]:
    """The order in which to take photos, given what each one's label shows. Empty labels get a quarter of the room."""
    shown, empty, unknown = ([i for i, each in enumerate(shows_object) if each is kind] for kind in (True, False, None))
    share = max(1, room // 4)
    return shown + empty[:share] + unknown + empty[share:]


class Settings(BaseModel):
    """Base of each method's settings. Its fields are what `--set` reaches."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    largest_group: ClassVar[int | None] = 250
    """Larger groups are refused before any work."""

    @property
    def sample_size(self) -> int | None:
        """The most photos that `fit` needs. None if its model serves only the photos that it was given."""
        return None

    def check_proposals(self, names: Sequence[str]) -> None:
        """Refuse the user's own saliency maps, or the lack of them, where the method cannot work so."""
        if names:
            raise UsageError("this method takes no proposals")

    def check_labels(self, group: Group) -> None:
        """Refuse a group that lacks labels which the method needs."""


class Method(Protocol[Encoding, Model]):
    """A way to find the common object. It is built from its settings and a `Placement`.

    `encode` and `predict` are called from several threads at once. No step reads or writes files, or prints.
    """

    @property
    def working_side(self) -> int:
        """Photos arrive with their longer side reduced to at most this."""

    @property
    def settings(self) -> Settings: ...

    def encode(self, photo: Photo) -> Encoding:
        """The costly work that needs one photo only."""

    def fit(self, encodings: Sequence[Encoding], labels: Mapping[int, Mask], workers: Workers) -> Model:
        """What the group has in common. The encodings are distinct, and ordered by their photos' digests.

        `labels` has a mask at the working size for some of their indices. If the model has `details`, they join
        those of each photo.
        """

    def predict(self, model: Model, encoding: Encoding) -> Prediction:
        """One photo's answer."""
