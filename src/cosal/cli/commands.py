"""Each command imports what it needs when it runs, so that `--help` starts at once."""

import json
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from cosal.cli import options as o
from cosal.cli.display import (
    progress_bars,
    say,
    show_instance_scores,
    show_log_messages,
    show_scores,
    show_skipped,
    show_summary,
)
from cosal.core.errors import CosalError, UsageError
from cosal.formats.registry import DEFAULT_KINDS

INTERRUPTED = 130
DEFAULT_SAVE = ",".join(DEFAULT_KINDS)

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
command = partial(app.command, cls=o.NothingDropped)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("cosal"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Give it photos that share an object, and it marks that object in each one."""


@command()
def run(
    inputs: o.Inputs,
    output: o.Output,
    all_classes: o.AllClasses = False,
    discover: o.Discover = False,
    method: o.MethodName = None,
    quality: o.Quality = None,
    assume_present: o.AssumePresent = False,
    settings: o.Settings = None,
    labels: o.Labels = None,
    label_class: o.LabelClass = None,
    example: o.Example = None,
    proposals: o.Proposals = None,
    model: o.Model = None,
    save: o.Save = DEFAULT_SAVE,
    cutout_format: o.CutoutFormat = None,
    background: o.Background = None,
    crop: o.Crop = None,
    size: o.Size = None,
    best_only: o.BestOnly = None,
    grow: o.Grow = None,
    invert: o.Invert = None,
    coco: o.Coco = None,
    yolo: o.Yolo = None,
    split: o.Split = None,
    min_score: o.MinScore = None,
    stages: o.Stages = None,
    device: o.Device = "auto",
    weights: o.Weights = None,
    cluster: o.Cluster = None,
) -> None:
    """Mark the common object. Each folder of photos is one group. Run it again to resume."""
    from cosal import api
    from cosal.runs.marking import ALL_PHOTOS

    if model and method not in (None, api.DEFAULT_METHOD):
        raise UsageError(f"a saved model brings its own method, so --method {method} cannot apply")
    values = o.method_settings(method, quality, assume_present, settings)
    if model:
        predictor: api.Model | api.Detector = api.load(model, device=device, weights=weights, **values)
    else:
        predictor = api.Detector(method or api.DEFAULT_METHOD, device=device, weights=weights, **values)
    with progress_bars(ALL_PHOTOS) as progress:
        summary = api.run(
            inputs,
            output,
            predictor,
            save=save,
            labels=labels,
            label_class=label_class or (),
            example=example or (),
            all_classes=all_classes,
            discover=discover,
            proposals={str(folder): folder for folder in proposals or []},
            cluster=cluster,
            progress=progress,
            on_skip=show_skipped,
            **o.format_options(locals()),
        )
    show_summary(summary, output)
    raise typer.Exit(bool(summary.skipped))


@command()
def export(
    output: o.Finished,
    save: o.Save,
    cutout_format: o.CutoutFormat = None,
    background: o.Background = None,
    crop: o.Crop = None,
    size: o.Size = None,
    best_only: o.BestOnly = None,
    grow: o.Grow = None,
    invert: o.Invert = None,
    coco: o.Coco = None,
    yolo: o.Yolo = None,
    split: o.Split = None,
    min_score: o.MinScore = None,
    stages: o.Stages = None,
) -> None:
    """Add formats to a finished run, without detecting again."""
    from cosal import api

    with progress_bars("writing") as progress:
        summary = api.export(output, save, progress=progress, on_skip=show_skipped, **o.format_options(locals()))
    show_summary(summary, output)
    raise typer.Exit(bool(summary.skipped))


@command()
def rename(
    output: o.Finished,
    kinds: Annotated[list[str], typer.Argument(metavar="KIND...", help="One kind to rename, or several to merge.")],
    name: Annotated[str, typer.Argument(help="The new name. If a kind has it already, they are merged into that.")],
) -> None:
    """Name or merge the kinds that --discover found. The names hold when you run it again with more photos."""
    from cosal import api

    with progress_bars("writing") as progress:
        summary = api.rename(output, dict.fromkeys(kinds, name), progress=progress, on_skip=show_skipped)
    show_summary(summary, output)
    raise typer.Exit(bool(summary.skipped))


@command()
def fit(
    inputs: o.Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The .safetensors file to write.")],
    quality: o.Quality = None,
    settings: o.Settings = None,
    labels: o.Labels = None,
    label_class: o.LabelClass = None,
    example: o.Example = None,
    all_classes: o.AllClasses = False,
    discover: o.Discover = False,
    device: o.Device = "auto",
    weights: o.Weights = None,
) -> None:
    """Learn each folder's object, for `cosal run --model` to mark in other photos."""
    from cosal.api import Detector
    from cosal.formats.models import check_model_path

    check_model_path(output)
    detector = Detector(device=device, weights=weights, **o.method_settings(None, quality, False, settings))
    with warnings.catch_warnings(record=True) as skipped, progress_bars("reading") as progress:
        photos = inputs[0] if len(inputs) == 1 else inputs
        model = detector.fit(
            photos,
            labels,
            label_class=label_class or (),
            example=example or (),
            all_classes=all_classes,
            discover=discover,
            progress=progress,
        )
        model.save(output)
    for warning in skipped:
        say(str(warning.message), "yellow")
    say(f"model written to {output}{': ' * bool(model.classes)}{', '.join(model.classes)}")
    raise typer.Exit(any(str(warning.message).startswith("skipped") for warning in skipped))


@command()
def review(
    output: o.Finished,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="By default, any free one.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")] = False,
    device: o.Device = "auto",
    weights: o.Weights = None,
) -> None:
    """Check a run in the browser, fix a photo, and let its group follow."""
    from cosal.review.server import serve

    def announce(address: str) -> None:
        print(address, flush=True)
        say("Corrections are saved as you make them. Ctrl-C stops the review.")
        if not no_browser:
            typer.launch(address)

    serve(output, port, device, weights, announce)


@command("eval")
def evaluate(
    predictions: Annotated[Path, typer.Argument(help="A folder of maps, or a run's output folder.")],
    truth: Annotated[Path, typer.Argument(help="A folder of true masks, laid out in the same way; or a COCO file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object in place of the tables.")] = False,
    compare: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="More predictions, for the last table and the plot.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw precision-recall curves: .png, .svg or .pdf.")
    ] = None,
) -> None:
    """Score predictions against true masks, or a run's instances against a COCO file."""
    from cosal import api
    from cosal.metrics.curves import check_plot_path, plot_precision_recall

    if plot and truth.is_file():
        raise UsageError("--plot draws the curves of maps, so it needs a folder of true masks")
    if plot:
        check_plot_path(plot)
    with progress_bars("scoring") as progress:
        first: Any = api.evaluate(predictions, truth, progress=progress)
        others: dict[str, Any] = {str(each): api.evaluate(each, truth, progress=progress) for each in compare or []}
    every = {str(predictions): first} | others
    if plot:
        plot_precision_recall({name: each.overall for name, each in every.items()}, plot)
    if as_json:
        compared = {"compared": {name: other.as_dict() for name, other in others.items()}} if others else {}
        print(json.dumps(first.as_dict() | compared))
    elif truth.is_file():
        show_instance_scores(every)
    else:
        if len(first.groups) > 1:
            show_scores("group", first.groups)
        show_scores("overall", {name: each.overall for name, each in every.items()})


@command()
def demo(output: o.Output = Path("cosal-demo"), method: o.MethodName = None, weights: o.Weights = None) -> None:
    """Make a small group of photos, and mark their common object."""
    from cosal.cli.demo import DESCRIPTION, write_demo
    from cosal.runs.methods import DEFAULT_METHOD, LoadedMethod

    LoadedMethod(method or DEFAULT_METHOD)  # A wrong method is refused before anything is written.
    photos = write_demo(output)
    say(f"Made {DESCRIPTION} They are in {photos}, and {output / 'report.html'} will show the result.")
    run([photos], output, method=method, weights=weights)


@command()
def download(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="dinov2, sam, resnet50 or vgg16. By default all."),
    ] = None,
    weights: o.Weights = None,
) -> None:
    """Fetch pretrained weights for offline use, and print where they are."""
    from cosal.networks.weights import PRETRAINED, download

    if unknown := [name for name in names or [] if name not in PRETRAINED]:
        raise UsageError(f"unknown weights {unknown[0]!r}: choose from {', '.join(PRETRAINED)}")
    for name in names or PRETRAINED:
        print(download(PRETRAINED[name], weights))


def main() -> None:
    """Exit with 0 when all is done, 1 when some of it failed, and 2 when the call was wrong."""
    show_log_messages()
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="cosal", standalone_mode=False)
        if status == INTERRUPTED:
            say("stopped: the same command goes on from here")
        sys.exit(int(status or 0))
    except CosalError as error:
        _fail(str(error), 2)
    except OSError as error:
        _fail(str(error), 1)
    except Exception as error:
        # Typer's own usage errors. Their class is Click's in some versions, and a private copy in others.
        if not hasattr(error, "format_message"):
            raise
        _fail(error.format_message(), 2)


def _fail(message: str, status: int) -> None:
    say(f"error: {message}", "red")
    sys.exit(status)
