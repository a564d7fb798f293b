"""`cosal.edges.crf` and `cosal.edges.grabcut` fit a map to its photo's outlines. They need the `papers` extra."""

import sys

from cosal.core.extras import require

require("papers", __name__)

from cosal.papers.edges import crf, grabcut  # noqa: E402

# This makes them importable from here, in the way of `os.path`.
sys.modules.update({f"{__name__}.crf": crf, f"{__name__}.grabcut": grabcut})
