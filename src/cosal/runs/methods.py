"""Find a method by its name. Each is imported only when it is used, because most need an extra."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from cosal.consensus.settings import ConsensusSettings
from cosal.core.errors import UsageError, validating
from cosal.core.extras import Extra, require
from cosal.core.method import Method, Settings
from cosal.core.records import Group, ImageRecord, Label
from cosal.core.types import Array
from cosal.core.workers import Progress, ignore_progress
from cosal.formats.photos import read_photo
from cosal.networks.placement import Placement, checked_device, choose_device
from cosal.papers.baselines.settings import BaselineSettings, DffSettings, FusionSettings
from cosal.papers.fass.settings import FassSettings
from cosal.papers.saef.settings import SaefSettings
from cosal.papers.stcnn.settings import StcnnSettings
from cosal.runs.pipeline import Pipeline
from cosal.runs.search import Search


@dataclass(frozen=True)
class Registered:
    settings: type[Settings]
    implementation: str
    learns_from_labels: bool = False
    storage: str | None = None
    """This makes its model from saved arrays, if its models serve new photos."""
    extra: Extra | None = "papers"

    def restore(self, arrays: Mapping[str, Array]) -> Any:
        return resolve_name(self.storage or "")(arrays)


BOXES_SIDE = 2048  # A photo is read at this size for outlining its label's boxes.
DEFAULT_METHOD = "consensus"
METHODS = {
    "consensus": Registered(
        ConsensusSettings,
        "cosal.consensus.method:Consensus",
        True,
        "cosal.consensus.model:Model.from_arrays",
        None,
    ),
    "saef": Registered(SaefSettings, "cosal.papers.saef.method:Saef"),
    "saef-stcnn": Registered(StcnnSettings, "cosal.papers.stcnn.method:SaefStcnn"),
    "fass": Registered(FassSettings, "cosal.papers.fass.method:Fass", True),
    "mean": Registered(FusionSettings, "cosal.papers.baselines.fusion:Mean"),
    "sacs": Registered(FusionSettings, "cosal.papers.baselines.fusion:Sacs"),
    "cbcs": Registered(BaselineSettings, "cosal.papers.baselines.cbcs:Cbcs"),
    "ddt": Registered(BaselineSettings, "cosal.papers.baselines.factors:Ddt"),
    "dff": Registered(DffSettings, "cosal.papers.baselines.factors:Dff"),
}


def parse_settings(method: str, values: Mapping[str, Any]) -> Settings:
    """Check a method's name and settings. Values may be text, as they are on the command line."""
    if method not in METHODS:
        raise UsageError(f"unknown method {method!r}: choose from {', '.join(METHODS)}")
    kind = METHODS[method].settings
    if unknown := [name for name in values if name not in kind.model_fields]:
        raise UsageError(f"{method} has no setting {unknown[0]!r}: choose from {', '.join(kind.model_fields)}")
    with validating("setting "):
        return kind.model_validate(values)


class LoadedMethod:
    """A method with its settings is checked at once, and its networks are loaded on first use."""

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        *,
        device: str = "auto",
        weights: str | PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        """Choose a method and its settings. `weights` is a folder that `cosal download --weights` filled."""
        self.name, self.settings = method, parse_settings(method, settings)
        self.device, self.weights = checked_device(device), None if weights is None else Path(weights)
        self.learns_from_labels = METHODS[method].learns_from_labels
        if extra := METHODS[method].extra:
            require(extra, f"the method {method}")

    @cached_property
    def placement(self) -> Placement:
        """Choose the device late, because with a cluster it is the workers that need it."""
        return Placement(choose_device(self.device), self.weights)

    @cached_property
    def method(self) -> Method[Any, Any]:
        return resolve_name(METHODS[self.name].implementation)(self.settings, self.placement)

    def pipeline(self, progress: Progress = ignore_progress, **options: Any) -> Pipeline:
        return Pipeline(self.method, self.outlined, progress, **options)

    def outlined(self, record: ImageRecord, label: Label) -> Label:
        """Return a photo's label with its bare boxes outlined, which the default method does for all."""
        if not label.has_boxes:
            return label
        return self._default_method.outline(read_photo(record.source, BOXES_SIDE).pixels, label)

    @cached_property
    def _default_method(self) -> Any:
        is_own = self.name == DEFAULT_METHOD
        return self.method if is_own else LoadedMethod(device=self.device, weights=self.weights).method

    def check(self, groups: Sequence[Group], search: Search = Search()) -> None:  # noqa: B008 (it is frozen)
        """Refuse what would fail later."""
        if search.learns and not self.settings.learns_classes:
            advice = "choose among the labels' classes with --label-class, or " * search.by_labels
            raise UsageError(
                f"{self.name} finds one object a folder, not several classes: {advice}use {DEFAULT_METHOD}"
            )
        limit = self.settings.largest_group
        self.settings.check_proposals(list(groups[0].records[0].proposals))
        for group in groups:
            self.settings.check_labels(group)
            if limit is not None and len(group.records) > limit:
                raise UsageError(
                    f"{self.name} takes at most {limit} photos a group, and "
                    f"{group.title} has {len(group.records)}: split it into folders"
                )
        if not self.learns_from_labels and any(record.label for each in groups for record in each.records):
            message = "%s does not learn from labels: they change only their own photos"
            logging.getLogger(__name__).warning(message, self.name)
