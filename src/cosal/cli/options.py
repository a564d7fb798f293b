"""Several commands share these options."""

from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand, TyperOption

from cosal.core.errors import UsageError
from cosal.formats.registry import KINDS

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
    _option(_GUIDANCE, "DIR", "Masks, LabelMe or YOLO files for some photos, laid out like the input; or a COCO file."),
]
LabelClass = Annotated[
    list[str] | None,
    _option(_GUIDANCE, "CLASS", "Learn only this of the labels' classes: a name, a number or #rrggbb."),
]
Proposals = Annotated[list[Path] | None, _option(_GUIDANCE, "DIR", "Your own saliency maps, laid out like the input.")]
Model = Annotated[list[Path] | None, _option(_GUIDANCE, "FILE", "Mark the classes that `cosal fit` learned.")]
Example = Annotated[
    list[Path] | None,
    _option(_GUIDANCE, "PATH", "A picture of a thing to find, or a folder of them. It names the class."),
]
AllClasses = Annotated[bool, Option("--all-classes", help="Look for every folder's object in every photo.")]
Discover = Annotated[bool, Option("--discover", help="Find the kinds of object that recur among unsorted photos.")]

Save = Annotated[str, _option(_FORMATS, "KIND,...", f"{', '.join(KINDS)}.")]
CutoutFormat = Annotated[str | None, _option(_FORMATS, "png|webp", "The cut-outs' format.")]
Background = Annotated[str | None, _option(_FORMATS, "COLOUR", "Lay cut-outs on a colour, such as white or #f0f0f0.")]
Crop = Annotated[float | None, _option(_FORMATS, "MARGIN", "Crop cut-outs to the object, plus this share of its size.")]
Size = Annotated[str | None, _option(_FORMATS, "square|N|WxH", "Pad cut-outs to a square, or fit them to this size.")]
BestOnly = Annotated[bool | None, _option(_FORMATS, None, "Keep only the best instance in pictures.", "--best-only")]
Grow = Annotated[int | None, _option(_FORMATS, "PIXELS", "Grow masks and cut-outs. Below 0, it shrinks them.")]
Invert = Annotated[bool | None, _option(_FORMATS, None, "Keep all but the object in masks and cut-outs.", "--invert")]
Coco = Annotated[str | None, _option(_FORMATS, "polygons|rle", "The form of COCO's masks. rle is exact.")]
Split = Annotated[float | None, _option(_FORMATS, "SHARE", "The share of each class that YOLO validates on: 0.2.")]
Yolo = Annotated[str | None, _option(_FORMATS, "boxes|segments", "What YOLO labels hold.")]
MinScore = Annotated[float | None, _option(_FORMATS, "S", "Leave instances with a lower score out of the exports.")]
Stages = Annotated[bool | None, _option(_FORMATS, None, "Show each stage's map and weight in the report.", "--stages")]

Device = Annotated[str, _option(_MACHINE, "auto|cpu|cuda|mps", "Where the networks run.")]
Weights = Annotated[
    Path | None, _option(_MACHINE, "DIR", "A folder of weights, in place of the hub's cache.", envvar="COSAL_WEIGHTS")
]
Cluster = Annotated[str | None, _option(_MACHINE, "ADDRESS", "Spread the work over a Ray cluster.")]


class NothingDropped(TyperCommand):
    """This command refuses an option that takes one value and is given several, where the last would win."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        collecting = copy(self)
        collecting.params = list(map(copy, self.params))
        single = [
            each for each in collecting.params if isinstance(each, TyperOption) and not (each.multiple or each.is_flag)
        ]
        for option in single:
            option.multiple = True
        values, *_ = collecting.make_parser(ctx).parse_args(list(args))
        for option in single:
            _check_single(max(option.opts, key=len), values.get(option.name or "", []))
        return super().parse_args(ctx, args)


def _check_single(name: str, values: Sequence[object]) -> None:
    if len(distinct := list(dict.fromkeys(map(str, values)))) > 1:
        advice = "join them with commas" if name == "--save" else "give one"
        raise UsageError(f"{name} is given more than once, as {' and '.join(distinct)}: {advice}")


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False}


def format_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a command's arguments that are options of the formats, and that the user gave."""
    from cosal.formats.format import Options

    return given(**{name: arguments[name] for name in Options.model_fields})


def method_settings(
    method: str | None, quality: str | None, assume_present: bool, pairs: list[str] | None
) -> dict[str, Any]:
    """Return the checked values of those settings that the user named."""
    from cosal.runs.methods import DEFAULT_METHOD, parse_settings

    if malformed := [pair for pair in pairs or [] if "=" not in pair]:
        raise UsageError(f"--set takes KEY=VALUE, not {malformed[0]!r}")
    method = method or DEFAULT_METHOD
    known = type(parse_settings(method, {})).model_fields
    # A method without these settings is as fast as it gets, and always marks something.
    flags = given(
        quality=None if quality == "fast" and "quality" not in known else quality,
        assume_present=assume_present and "assume_present" in known,
    )
    named = [*flags.items(), *((key.strip(), value) for key, _, value in (pair.partition("=") for pair in pairs or []))]
    settings = parse_settings(method, dict(named))
    for key in dict(named):
        values = [
            getattr(parse_settings(method, dict(named) | {key: value}), key) for name, value in named if name == key
        ]
        _check_single(f"the setting {key}", values)
    return settings.model_dump(exclude_unset=True)
