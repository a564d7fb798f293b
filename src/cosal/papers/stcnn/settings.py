"""These are the settings of `saef-stcnn`."""

from typing import Literal

from pydantic import Field

from cosal.papers.saef.settings import SaefSettings


class StcnnSettings(SaefSettings):
    trunk: Literal["dinov2", "vgg16", "vgg16-fcn"] = "dinov2"
    """It is a frozen trunk under small heads, or the paper's two VGG-16 FCNs, fine-tuned whole."""
    attention_share: float = Field(0.5, ge=0, le=1)
    """So much of the `attention` proposal, if it is in use, joins SAEF's map as the first map. The paper's is 0."""
    global_stream: bool = True
    """It says whether f_g is trained."""
    self_paced_stream: bool = True
    """It says whether f_l is trained. With neither stream, the first map goes straight to the edge stages."""
    epochs: int | None = Field(None, ge=1)
    """By default it is the paper's 60 for the FCNs, and for heads 20 or enough for 100 steps."""
    learning_rate: float | None = Field(None, gt=0)
    """By default it is the paper's 1e-5 for the FCNs, and 0.03 for heads."""
    gamma: float = Field(0.04, gt=0)
    """This is the pace of Eq. 17."""
    product_power: float = Field(0.5, gt=0)
    """The streams' product is raised to this. The paper's 1 turns two undecided streams into a "no"."""
    saef_share: float = Field(0.3, ge=0, le=1)
    """So much of the first map, whose edges are finer than the streams', is mixed back in. The paper's is 0."""
    crf: bool = True
    grabcut: bool = True
