"""These are the settings of `fass`."""

from collections.abc import Sequence
from typing import Annotated, Literal, get_args

from pydantic import Field

from cosal.core.errors import UsageError
from cosal.core.method import COMMA_SEPARATED, Settings
from cosal.core.records import Group

ViewName = Literal["rgb", "lab", "hsv", "texture", "texture_histogram", "lbp", "shallow", "deep", "dinov2"]


class FassSettings(Settings):
    views: Annotated[tuple[ViewName, ...], COMMA_SEPARATED] = Field(get_args(ViewName), min_length=1)
    """`dinov2` is ours."""
    superpixels: int = Field(200, ge=10, le=1000)
    threshold: float = Field(0.3, ge=0, le=1)
    """This is the first map's level from which a superpixel is a candidate."""
    recruit: bool = True
    """It says whether superpixels that resemble the labelled object are candidates too."""
    multi_view: bool = True
    """Off, the views are joined into one, with no weights and no selection: the paper's first ablation."""
    graph_learning: bool = True
    """Off, it uses plain nearest neighbours. With `multi_view` off too, this is the paper's second ablation."""
    feature_selection: bool = True
    view_weights: Literal["labels", "smoothness"] = "labels"
    """Views are weighted by how well each predicts the labels, or by Eq. 6."""
    links: Literal["across", "all"] = "across"
    """It says whether a node's neighbours come only from other photos."""
    trust: float | None = Field(None, ge=0)
    """This is the pull of the first map on each unlabelled node. The paper's is 0. By default the labels choose it."""
    painting: Literal["outline", "flat"] = "outline"
    """It says whether the decoder redraws the edges, or each superpixel has one value."""
    crf: bool = False
    neighbours: int = Field(10, ge=1, le=50)
    alpha: float = Field(1.0, ge=0)
    gamma: float = Field(1.0, ge=0)
    delta: float = Field(1.0, gt=0)
    rounds: int = Field(3, ge=1, le=50)

    def check_proposals(self, names: Sequence[str]) -> None:
        if len(names) > 1:
            raise UsageError(f"fass starts from one first map, and {len(names)} were given")

    def check_labels(self, group: Group) -> None:
        if not any(record.label and record.label.shows_object for record in group.records):
            raise UsageError(
                f"fass needs a mask of the object for at least one photo of each group, and {group.title} has none: "
                "give --labels DIR, or use the default method"
            )
