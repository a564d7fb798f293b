"""The settings of `saef-stcnn`."""

from typing import Literal

from pydantic import Field

from cosal.methods.saef.settings import SaefSettings


class StcnnSettings(SaefSettings):
    trunk: Literal["dinov2", "vgg16", "vgg16-fcn"] = "dinov2"
    """A frozen trunk under small heads, or the paper's two VGG-16 FCNs, fine-tuned whole."""
    global_stream: bool = True
    """Whether f_g is trained."""
    self_paced_stream: bool = True
    """Whether f_l is trained. With neither stream, SAEF's map goes straight to the edge stages."""
    epochs: int | None = Field(None, ge=1)
    """By default the paper's 60 for the FCNs, and for heads 20 or enough for 200 steps."""
    learning_rate: float | None = Field(None, gt=0)
    """By default the paper's 1e-5 for the FCNs, and 1e-3 for heads."""
    gamma: float = Field(0.04, gt=0)
    """The pace of Eq. 17."""
    crf: bool = True
    grabcut: bool = True
