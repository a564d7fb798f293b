"""The three steps that every method has."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from pydantic import BaseModel, ConfigDict

from cosal.errors import UsageError
from cosal.values import Photo, Prediction
from cosal.workers import Workers

Encoding = TypeVar("Encoding")
Model = TypeVar("Model")


class Settings(BaseModel):
    """Base of each method's settings. Its fields are what `--set` reaches."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def check_proposals(self, names: Sequence[str]) -> None:
        """Refuse the user's own saliency maps, or the lack of them, where the method cannot work so."""
        if names:
            raise UsageError("only the saef methods take proposals")


class Method(Protocol[Encoding, Model]):
    """A way to find the common object. It is built from its settings and a `Placement`.

    `encode` and `predict` are called from several threads at once. No step reads or writes files, or prints.
    """

    @property
    def working_side(self) -> int:
        """Photos arrive with their longer side reduced to at most this."""

    @property
    def largest_group(self) -> int | None:
        """Larger groups are refused before any work."""

    def encode(self, photo: Photo) -> Encoding:
        """The costly work that needs one photo only."""

    def fit(self, encodings: Sequence[Encoding], workers: Workers) -> Model:
        """What the group has in common. The encodings are distinct, and ordered by their photos' digests."""

    def predict(self, model: Model, encoding: Encoding) -> Prediction:
        """One photo's answer."""
