"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cosal.core.errors import UsageError

_GUIDANCE, _FORMATS, _MACHINE = "What you know already", "Formats", "Where it runs"

Inputs = Annotated[list[Path], Argument(metavar="INPUT...", help="Folders of photos, or photos.")]
Finished = Annotated[Path, Argument(metavar="OUT", help="The folder that a run wrote to.")]
Output = Annotated[Path, Option("--output", "-o", metavar="OUT", help="The folder to write to.")]
MethodName = Annotated[
    str | None,
    Option(
        "--method",
        metavar="NAME",
        help="consensus (the default), saef, saef-stcnn, fass, mean, sacs, cbcs, ddt or dff.",
    ),
]
Quality = Annotated[str | None, Option(metavar="fast|best", help="best takes more time over each photo.")]
AssumePresent = Annotated[bool, Option("--assume-present", help="Mark an object in every photo.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="One of the method's settings.")]


def _option(panel: str, metavar: str | None, text: str, *names: str, **more: Any) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel, **more)


Labels = Annotated[
    Path | None,
    _option(_GUIDANCE, "DIR", "Masks or LabelMe files for some photos, laid out like the input; or a COCO file."),
]
LabelClass = Annotated[
    list[str] | None,
    _option(_GUIDANCE, "CLASS", "The object's name, number or #rrggbb in labels with several classes."),
]
Proposals = Annotated[list[Path] | None, _option(_GUIDANCE, "DIR", "Your own saliency maps, laid out like the input.")]
Model = Annotated[Path | None, _option(_GUIDANCE, "FILE", "Mark the object that `cosal fit` learned.")]

Save = Annotated[
    str, _option(_FORMATS, "KIND,...", "maps, masks, report, cutouts, overlays, coco, yolo, labelme, csv, colmap.")
]
CutoutFormat = Annotated[str | None, _option(_FORMATS, "png|webp", "The cut-outs' format.")]
Background = Annotated[str | None, _option(_FORMATS, "COLOUR", "Lay cut-outs on a colour, such as white or #f0f0f0.")]
Crop = Annotated[float | None, _option(_FORMATS, "MARGIN", "Crop cut-outs to the object, plus this share of its size.")]
Yolo = Annotated[str | None, _option(_FORMATS, "boxes|segments", "What YOLO labels hold.")]
Stages = Annotated[bool | None, _option(_FORMATS, None, "Show each stage's map and weight in the report.", "--stages")]

Device = Annotated[str, _option(_MACHINE, "auto|cpu|cuda|mps", "Where the networks run.")]
Weights = Annotated[
    Path | None, _option(_MACHINE, "DIR", "A folder of weights, in place of the hub's cache.", envvar="COSAL_WEIGHTS")
]
Cluster = Annotated[str | None, _option(_MACHINE, "ADDRESS", "Spread the work over a Ray cluster.")]


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False}


def method_settings(
    method: str | None, quality: str | None, assume_present: bool, pairs: list[str] | None
) -> dict[str, Any]:
    """The checked values of those settings that the user named."""
    from cosal.api import DEFAULT_METHOD
    from cosal.runs.methods import parse_settings

    if malformed := [pair for pair in pairs or [] if "=" not in pair]:
        raise UsageError(f"--set takes KEY=VALUE, not {malformed[0]!r}")
    method = method or DEFAULT_METHOD
    known = type(parse_settings(method, {})).model_fields
    # A method without these settings is as fast as it gets, and always marks something.
    flags = given(
        quality=None if quality == "fast" and "quality" not in known else quality,
        assume_present=assume_present and "assume_present" in known,
    )
    values = flags | {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs or [])}
    return parse_settings(method, values).model_dump(exclude_unset=True)
