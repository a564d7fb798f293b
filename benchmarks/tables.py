"""Markdown tables."""

from collections.abc import Iterable, Mapping, Sequence

from cosal.metrics import Scores

HEADINGS = {
    "ap": "AP",
    "paper_f": "Paper F",
    "s_measure": "S",
    "jaccard": "Jaccard",
    "pixel_accuracy": "Pixel accuracy",
    "corloc": "CorLoc",
}


def table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Sequence[object]) -> str:
        return "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |"

    return "\n".join([f"## {title}", "", line(headings), "|" + "---|" * len(headings), *map(line, rows)])


def scores_table(title: str, rows: Mapping[str, Scores], measures: Sequence[str] = tuple(HEADINGS)) -> str:
    cells = ([name, *(getattr(scores, measure) for measure in measures)] for name, scores in rows.items())
    return table(title, ["", *(HEADINGS[measure] for measure in measures)], cells)
