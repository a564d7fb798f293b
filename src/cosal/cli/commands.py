"""The commands. Each imports what it needs when it runs, so that `--help` starts at once."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from cosal.cli.display import count, progress_bars, say, show_log_messages, show_scores
from cosal.errors import CosalError, UsageError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


Output = Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="The folder to write to.")]
MethodName = Annotated[
    str | None, typer.Option("--method", metavar="NAME", help="consensus (the default), saef or saef-stcnn.")
]
Weights = Annotated[
    Path | None,
    typer.Option(metavar="DIR", envvar="COSAL_WEIGHTS", help="A folder of weights, in place of the hub's cache."),
]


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


@app.command()
def run(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Folders of photos, or photos.")],
    output: Output,
    method: MethodName = None,
    quality: Annotated[str, typer.Option(metavar="fast|best", help="best takes more time over each photo.")] = "fast",
    assume_present: Annotated[
        bool, typer.Option("--assume-present", help="Mark an object in every photo, as the saef methods always do.")
    ] = False,
    save: Annotated[str, typer.Option(metavar="KIND,...", help="Any of maps and masks.")] = "maps,masks",
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One of the method's settings.")
    ] = None,
    proposals: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Your own saliency maps for saef to fuse, laid out like the input."),
    ] = None,
    device: Annotated[str, typer.Option(metavar="auto|cpu|cuda|mps", help="Where the networks run.")] = "auto",
    weights: Weights = None,
) -> None:
    """Mark the common object. Each folder of photos is one group."""
    from cosal import jobs
    from cosal.api import DEFAULT_METHOD, Detector
    from cosal.methods.registry import parse_settings

    method = method or DEFAULT_METHOD
    flags: dict[str, Any] = {"quality": quality} if quality != "fast" else {}
    if assume_present and "assume_present" in type(parse_settings(method, {})).model_fields:
        flags["assume_present"] = True
    values = parse_settings(method, flags | _parse_pairs(settings or [])).model_dump()
    detector = Detector(method, device=device, weights=weights, **values)
    with progress_bars(jobs.ALL_PHOTOS) as progress:
        summary = jobs.run(
            inputs,
            output,
            detector,
            save=[kind.strip() for kind in save.split(",") if kind.strip()],
            proposals={str(folder): folder for folder in proposals or []},
            progress=progress,
            on_skip=lambda photo: say(f"skipped {photo.path}: {photo.reason}", "yellow"),
        )
    for image in summary.images:
        if image.note:
            say(f"{image.path}: {image.note}")
    absent = sum(not image.present for image in summary.images)
    say(
        f"{count(len(summary.images), 'photo')} in {count(summary.groups, 'group')} written to {output}: "
        f"{absent} without the object, {len(summary.skipped)} skipped"
    )
    if summary.skipped:
        raise typer.Exit(1)


@app.command("eval")
def evaluate(
    predictions: Annotated[Path, typer.Argument(help="A folder of maps, or a run's output folder.")],
    truth: Annotated[Path, typer.Argument(help="A folder of true masks, laid out in the same way.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object in place of the tables.")] = False,
    compare: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="More predictions, for the last table and the plot.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw precision-recall curves: .png, .svg or .pdf.")
    ] = None,
) -> None:
    """Score predictions against true masks."""
    from cosal import evaluation
    from cosal.outputs.curves import check_plot_path, plot_precision_recall

    if plot:
        check_plot_path(plot)
    with progress_bars("scoring") as progress:
        first = evaluation.evaluate(predictions, truth, progress=progress)
        others = {str(folder): evaluation.evaluate(folder, truth, progress=progress) for folder in compare or []}
    overall = {str(predictions): first.overall} | {name: other.overall for name, other in others.items()}
    if plot:
        plot_precision_recall(overall, plot)
    if as_json:
        compared = {"compared": {name: other.as_dict() for name, other in others.items()}} if others else {}
        print(json.dumps(first.as_dict() | compared))
        return
    if len(first.groups) > 1:
        show_scores("group", first.groups)
    show_scores("overall", overall)


@app.command()
def demo(output: Output = Path("cosal-demo"), method: MethodName = None, weights: Weights = None) -> None:
    """Make a small group of photos, and mark their common object."""
    from cosal.demo import DESCRIPTION, write_demo

    photos = write_demo(output)
    say(f"Made {DESCRIPTION} They are in {photos}.")
    run([photos], output, method, weights=weights)


@app.command()
def download(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="dinov2, dinov2-base, resnet50 or vgg16. By default all."),
    ] = None,
    weights: Weights = None,
) -> None:
    """Fetch pretrained weights for offline use, and print where they are."""
    from cosal.networks.weights import PRETRAINED, download

    if unknown := [name for name in names or [] if name not in PRETRAINED]:
        raise UsageError(f"unknown weights {unknown[0]!r}: choose from {', '.join(PRETRAINED)}")
    for name in names or PRETRAINED:
        print(download(PRETRAINED[name], weights))


def _parse_pairs(pairs: list[str]) -> dict[str, Any]:
    if malformed := [pair for pair in pairs if "=" not in pair]:
        raise UsageError(f"--set takes KEY=VALUE, not {malformed[0]!r}")
    return {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs)}


def main() -> None:
    """Exit with 0 when all is done, 1 when some of it failed, and 2 when the call was wrong."""
    show_log_messages()
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="cosal", standalone_mode=False))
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
