"""The command shows messages and progress on stderr, and results on stdout."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rich import progress as bars
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

if TYPE_CHECKING:
    from cosal.core.workers import Progress
    from cosal.formats.manifest import Skipped
    from cosal.metrics import Scores
    from cosal.metrics.detection import InstanceEvaluation
    from cosal.runs.jobs import Summary

HEADINGS = {
    "s_measure": "S",
    "max_f": "maxF",
    "adaptive_f": "adpF",
    "max_e": "maxE",
    "mae": "MAE",
    "ap": "AP",
    "paper_f": "F",
    "jaccard": "J",
    "pixel_accuracy": "acc",
    "corloc": "CorLoc",
}
INSTANCE_HEADINGS = {"ap": "AP", "ap50": "AP50", "precision": "precision", "recall": "recall", "f1": "F1"}

MOST_REMARKS, MOST_CLASSES = 10, 30

messages = Console(stderr=True, highlight=False, soft_wrap=True)


def say(text: str, style: str = "") -> None:
    """Print one line, in which users' names stay text."""
    messages.print(Text(_printable(text), style))


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def show_log_messages() -> None:
    logger = logging.getLogger("cosal")
    logger.handlers, logger.propagate = [_Messages()], False
    logger.setLevel(logging.INFO)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


@contextmanager
def progress_bars(overall: str) -> Iterator[Progress]:
    """Show one bar for the stage called `overall`, and one for whichever other stage is under way."""
    columns = (
        bars.TextColumn("{task.description:>14}"),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        "left",
    )
    # Photos finish a group at a time, so their rate is taken over a long period.
    shown = bars.Progress(
        *columns, console=messages, transient=True, disable=not messages.is_terminal, speed_estimate_period=3600
    )
    whole, part = shown.add_task("starting", total=None), shown.add_task("", visible=False)

    def report(stage: str, done: int, total: int) -> None:
        task = whole if stage == overall else part
        if done < shown.tasks[task].completed or stage != shown.tasks[task].description:
            shown.reset(task, total=total, description=stage, visible=True)
        shown.update(task, completed=done)

    with shown:
        yield report


def show_skipped(photo: Skipped) -> None:
    say(f"skipped {photo.path}: {photo.reason}", "yellow")


def show_summary(summary: Summary, output: Path) -> None:
    noted = defaultdict(list)
    for image in summary.images:
        if image.note:
            noted[image.group, image.note].append(image.path)
    notes = [
        f"{paths[0]}{f' and {len(paths) - 1} more of its group' * (len(paths) > 1)}: {note}"
        for (_, note), paths in noted.items()
    ]
    kept = [f"kept {path}, which you have changed: delete it to get the new one" for path in summary.kept]
    for remarks in (notes, kept):
        for remark in remarks[:MOST_REMARKS]:
            say(remark)
        if len(remarks) > MOST_REMARKS:
            say(f"and {len(remarks) - MOST_REMARKS} more like these")
    for warning in summary.warnings:
        say(warning, "yellow")
    if len(summary.classes) > 1:
        _show_classes(summary)
    absent, marked = sum(not image.present for image in summary.images), {image.path for image in summary.images}
    behind = sum(photo.path in marked for photo in summary.skipped)
    counts = {
        "without the object": absent,
        "with outputs missing or out of date": behind or None,
        "skipped": len(summary.skipped) - behind or (None if behind else 0),
        "finished before": summary.finished_before or None,
    }
    listed = ", ".join(f"{number} {title}" for title, number in counts.items() if number is not None)
    say(f"{count(len(summary.images), 'photo')} in {count(summary.groups, 'group')} written to {output}: {listed}")


def _show_classes(summary: Summary) -> None:
    photos = Counter(name for image in summary.images for name in {each.category for each in image.instances})
    names = sorted(summary.classes, key=lambda name: -photos[name])
    more = f" and {len(names) - MOST_CLASSES} more" * (len(names) > MOST_CLASSES)
    say(f"found {', '.join(f'{name} in {count(photos[name], "photo")}' for name in names[:MOST_CLASSES])}{more}")


def show_scores(title: str, rows: Mapping[str, Scores]) -> None:
    _show_table(title, HEADINGS, [(name or ".", scores.images, scores) for name, scores in rows.items()])


def show_instance_scores(runs: Mapping[str, InstanceEvaluation]) -> None:
    for name, each in runs.items():
        if each.ignores_classes:
            say(f"{name} has none of the truth's class names, so classes are ignored")
    for title, kind in (("boxes", "box"), ("masks", "mask")):
        if rows := [(name, each.images, scores) for name, each in runs.items() if (scores := getattr(each, kind))]:
            _show_table(title, INSTANCE_HEADINGS, rows)


def _show_table(title: str, headings: Mapping[str, str], rows: Sequence[tuple[str, int, object]]) -> None:
    numbers = (Column(heading, justify="right", no_wrap=True) for heading in ("images", *headings.values()))
    table = Table(Column(title, overflow="fold"), *numbers, box=SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name, images, scores in rows:
        table.add_row(Text(_printable(name)), str(images), *(f"{getattr(scores, each):.3f}" for each in headings))
    console = Console()
    console.width = max(console.width, 100) if console.is_terminal else 200
    console.print(table)


def _printable(text: str) -> str:
    """Escape what a file's name may hold: line breaks, terminal codes, or bytes that are not text."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
