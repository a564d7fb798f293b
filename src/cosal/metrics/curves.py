"""Plot precision against recall."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from cosal.core.errors import UsageError
from cosal.core.extras import require
from cosal.core.files import replacing
from cosal.metrics import Scores

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def check_plot_path(path: Path) -> None:
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise UsageError(f"{path} must end in one of {', '.join(PLOT_SUFFIXES)}")
    require("papers", "--plot")


def plot_precision_recall(curves: Mapping[str, Scores], path: Path) -> None:
    """Draw one curve for each label, with its average precision in the legend."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 4.5), layout="constrained")
    axes = figure.subplots()
    lines = [
        axes.plot(np.r_[0, scores.recall], np.r_[scores.precision[0], scores.precision])[0]
        for scores in curves.values()
    ]
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.01))
    axes.grid(alpha=0.3)
    labels = [f"AP {scores.ap:.3f}  {label}" for label, scores in curves.items()]
    for text in axes.legend(lines, labels, loc="lower left").get_texts():
        text.set_parse_math(False)  # A folder's name may hold dollar signs.
    with replacing(path) as draft:
        figure.savefig(draft, dpi=150)
