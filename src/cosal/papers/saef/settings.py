"""These are the settings of `saef`."""

from collections.abc import Sequence
from typing import Annotated, Literal, get_args

from pydantic import Field

from cosal.core.errors import UsageError
from cosal.core.method import COMMA_SEPARATED, Settings

ProposalName = Literal["rrwr", "gp", "mb_plus", "mst", "milp", "attention"]


class ProposalSettings(Settings):
    proposals: Annotated[tuple[ProposalName, ...], COMMA_SEPARATED] = get_args(ProposalName)
    """These are the built-in saliency proposals to fuse, beside any of the user's own."""

    def check_proposals(self, names: Sequence[str]) -> None:
        if not names and not self.proposals:
            raise UsageError("there is nothing to fuse: name some built-in proposals, or give your own")
        if taken := set(names) & set(self.proposals):
            raise UsageError(f"your proposal {taken.pop()} has the name of a built-in one that is in use: rename it")


class SaefSettings(ProposalSettings):
    features: Literal["resnet50", "dinov2"] = "dinov2"
    """A superpixel is described by the paper's ResNet-50 hypercolumns, or by DINOv2 patch features."""
    superpixels: int = Field(200, ge=10, le=1000)
    object_proposals: int = Field(350, ge=1, le=2000)
    objectness: Literal["attention", "contrast"] = "attention"
    """Object proposals are ranked by their outline's contrast alone, or by that times the `attention` map inside
    them. With the second, the autoencoders also see the better proposals more often."""
    location_weight: float = Field(0.1, ge=0)
    """This is the weight of Eq. 7 beside Eq. 6. The paper's is 1."""
    reconstruction: bool = True
    """It says whether the autoencoders' term U is in Eq. 1."""
    autoencoder_steps: int = Field(60, ge=1)
    temperature: float = Field(1.0, gt=0)
    """It divides the scores in Eq. 3."""
    lambda1: float = Field(2.0, ge=0)
    """This is the weight of the co-salient object likelihood V."""
    lambda2: float = Field(0.5, ge=0)
    """This is the weight of smoothness B."""
    lambda3: float = Field(0.125, ge=0)
    """This is the weight of the ridge term."""
    contrast: float = Field(14.0, ge=0)
    """This is the slope of a sigmoid around the fused map's Otsu level. 0 leaves the map linear."""
    crf: bool = False
    crf_kernels: Literal["gentle", "dss"] = "gentle"
    """The paper follows DSS."""
    grabcut: bool = False
    """It says whether GrabCut makes the mask. Otherwise the map is cut at Otsu's level."""
    seed: int = Field(0, ge=0, lt=2**31)
