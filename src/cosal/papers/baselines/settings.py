"""These are the settings of the baselines."""

from pydantic import Field

from cosal.core.method import Settings
from cosal.papers.saef.settings import ProposalSettings


class BaselineSettings(Settings):
    grabcut: bool = False
    """It says whether GrabCut makes the mask. Otherwise the map is cut at Otsu's level."""


class FusionSettings(BaselineSettings, ProposalSettings):
    pass


class DffSettings(BaselineSettings):
    factors: int = Field(1, ge=1, le=16)
    """Of several, the one that is weakest along the photos' borders is taken."""
