"""These saliency proposals each make a map from one photo, without labels. They need the `papers` extra."""

from cosal.core.extras import require

require("papers", __name__)

from cosal.papers.proposals import attention, gp, mb_plus, milp, mst, rrwr  # noqa: E402

__all__ = ["attention", "gp", "mb_plus", "milp", "mst", "rrwr"]
