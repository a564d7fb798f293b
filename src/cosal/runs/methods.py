"""The methods by name. Each is imported only when it is used, because most need torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from pydantic import ValidationError

from cosal.consensus.settings import ConsensusSettings
from cosal.core.errors import UsageError
from cosal.core.method import Method, Settings
from cosal.core.types import Array
from cosal.networks.placement import Placement
from cosal.papers.baselines.settings import BaselineSettings, DffSettings, FusionSettings
from cosal.papers.fass.settings import FassSettings
from cosal.papers.saef.settings import SaefSettings
from cosal.papers.stcnn.settings import StcnnSettings


@dataclass(frozen=True)
class Registered:
    settings: type[Settings]
    implementation: str
    learns_from_labels: bool = False
    storage: str | None = None
    """What makes its model from saved arrays, if its models serve new photos."""

    def restore(self, arrays: Mapping[str, Array]) -> Any:
        return resolve_name(self.storage or "")(arrays)


METHODS = {
    "consensus": Registered(
        ConsensusSettings,
        "cosal.consensus.method:Consensus",
        True,
        "cosal.consensus.model:Model.from_arrays",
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
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        name = fault["loc"][0]
        if name not in kind.model_fields:
            raise UsageError(f"{method} has no setting {name!r}: choose from {', '.join(kind.model_fields)}") from None
        raise UsageError(f"setting {name} cannot be {fault['input']!r}: {fault['msg']}") from None


def load_method(method: str, settings: Settings, placement: Placement) -> Method[Any, Any]:
    return resolve_name(METHODS[method].implementation)(settings, placement)
