"""Turn a source into an 8-bit map or a mask."""

import re
from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from cosal.core.errors import UnreadableImageError
from cosal.core.instances import Instance, connected_instances
from cosal.core.types import Array, Mask, Source
from cosal.formats.class_maps import BLACK, FEW_COLOURS, NOISE, WHITE, ClassMap, Colour, codes_of, is_near, is_ramp
from cosal.formats.classes import BACKGROUND, ClassTable, class_key, is_value
from cosal.formats.images import opened, orientation_of, turned, upright

VOC_FIRST, VOC_VOID = [BLACK, (128, 0, 0)], (224, 224, 192)
DEEP_WHITES = (2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1)
# A colour is a backdrop beyond this share of the frame's edge. White is so usual an object that it needs more.
COLOURED_BACKDROP, WHITE_BACKDROP = 0.6, 0.8
JPEG_DRIFT, OTHER_DRIFT = 0.002, 0.05


class LabelMask(NamedTuple):
    mask: Mask
    instances: list[Instance]
    """A plain mask has none. Where no table names a class, its number or colour does."""
    classes: set[str]
    """It shows these as the object. A plain mask has none."""
    answered: set[str]
    """These are the chosen classes that it has."""
    white: Literal["object", "void", None] = None
    """White is the object of a plain mask, and void where it lies beside class numbers and is not chosen."""
    paint: str | None = None
    """This is the code of its only colour, if that was taken for the object without being chosen."""
    surrounds: bool = False
    """It is true if that colour runs round the frame, so that black may be the object."""


def read_map(source: Source) -> Array:
    """Return a map as height x width, uint8."""
    with opened(source) as image:
        if image.mode.startswith("I;16"):  # A faint map is not a 12-bit one.
            return (np.asarray(turned(image, orientation_of(image))) >> 8).astype(np.uint8)
        image = upright(image)
        alpha = _alpha(image)
        return np.asarray(image.convert("L")) if alpha is None else alpha


def read_mask(source: Source) -> Mask:
    """Return whatever is white, 1, any class number or colour, or not transparent. Black is background."""
    pixels = _read(source, ())
    if pixels.has_void():
        reason = f"it holds class numbers beside {pixels.void[0]}, which may mean object or void: save it as 0 and 255"
        raise UnreadableImageError(source, reason)
    if pixels.is_grey and not pixels.is_deep and not pixels.lossy and (peak := int(pixels.level.max())) > 128:
        return pixels.level > 128 * peak // 255
    return pixels.everything()


def read_label_mask(source: Source, chosen: Collection[str], table: ClassTable, may_be_inverted: bool) -> LabelMask:
    """Return the classes whose keys are `chosen`, or else all.

    Unless it `may_be_inverted`, a black-and-white mask counts as it is, whatever is chosen.
    """
    by_value = set(filter(is_value, chosen))
    pixels = _read(source, by_value)
    if pixels.is_photo():
        raise UnreadableImageError(source, "it looks like a photo, not a mask")
    names = {colour: _names(pixels, colour, table) for colour in (*pixels.classes, BLACK)}
    is_named = any(not is_value(names[colour][0]) for colour in pixels.classes)
    wanted = set(chosen) if is_named else by_value
    is_plain = set(pixels.classes) <= {WHITE} and not is_named and not pixels.is_deep
    if is_plain and (pixels.has_known_background or not (may_be_inverted and pixels.classes)):
        return LabelMask(pixels.everything(), [], set(), set())
    if is_plain:
        wanted.discard("0")  # It may be the name of a class in the other labels.
    picked = [colour for colour in names if _answers(pixels, colour, names[colour], wanted)]
    if is_named and not wanted:
        shown = (colour for colour in names if colour != BLACK or _is_named_object(pixels, names[BLACK]))
        picked = [colour for colour in shown if class_key(names[colour][0]) != BACKGROUND]
    elif not wanted or (is_plain and not picked):
        picked = pixels.classes
    has_void = not wanted and pixels.has_void()
    if has_void:
        picked = [colour for colour in picked if colour != pixels.void or not is_value(names[colour][0])]
    mask = pixels.everything() if picked == pixels.classes else pixels.only(picked)
    # Without names, only an exact map on black says what is a class and what is background.
    are_values = not wanted and not is_named and len(picked) > 1
    is_inexact = pixels.lossy or (pixels.is_grey and WHITE in picked and not pixels.is_deep)  # White may be void.
    if are_values and (is_inexact or mask.all() or any(_is_backdrop(pixels.only([i]), pixels, i) for i in picked)):
        listed = ", ".join(names[colour][0] for colour in picked[:FEW_COLOURS])
        raise UnreadableImageError(source, f"it holds several classes ({listed}): choose with --label-class")
    paint = names[picked[0]][-1] if len(picked) == 1 and not wanted and not is_named else None
    surrounds = bool(paint) and _is_backdrop(mask, pixels, picked[0])
    # White and 1 are plain masks, and a colour without a number may be any brush.
    classes = {names[colour][0] for colour in picked if not is_plain}
    classes = {name for name in classes if len(picked) > 1 or has_void or not re.fullmatch("1|#.{6}", name)}
    answered = {name for name in wanted if any(_answers(pixels, colour, names[colour], {name}) for colour in picked)}
    apart = {colour: mask if len(picked) == 1 else pixels.only([colour]) for colour in picked if not is_plain}
    instances = [each for colour, own in apart.items() for each in _instances(own, names[colour][0])]
    if is_plain:
        return LabelMask(
            mask, instances, classes, answered, "object" if WHITE in picked and not answered else None, paint, surrounds
        )
    is_void = pixels.has_void() and pixels.void not in picked
    return LabelMask(mask, instances, classes, answered, "void" if is_void else None, paint, surrounds)


def _instances(mask: Mask, category: str) -> list[Instance]:
    return [replace(each, category=category) for each in connected_instances(mask)[0]]


def _names(pixels: ClassMap, colour: Colour, table: ClassTable) -> list[str]:
    """Return what a user may call a class, best first."""
    values = pixels.names_of(colour)
    return [table[value] for value in reversed(values) if value in table][:1] + values


def _answers(pixels: ClassMap, colour: Colour, names: list[str], wanted: set[str]) -> bool:
    if wanted.intersection(map(class_key, names)):
        return True
    # Compression moves a colour, so the code that it was painted with must still find it.
    codes = [bytes.fromhex(name[1:]) for name in wanted if name.startswith("#") and is_value(name)]
    codes += [bytes([int(name)] * 3) for name in wanted if pixels.is_grey and name.isdecimal() and int(name) < 256]
    return pixels.lossy and any(is_near(colour, (red, green, blue)) for red, green, blue in codes)


def _is_named_object(pixels: ClassMap, names_of_black: list[str]) -> bool:
    return not is_value(names_of_black[0]) and not pixels.level.all()


def _is_backdrop(mask: Mask, pixels: ClassMap, colour: Colour) -> bool:
    """Return whether the only colour runs round the frame, so that the object is more likely the black."""
    if pixels.has_known_background or pixels.is_deep or (max(colour) <= 2 * NOISE and pixels.is_grey):
        return False
    share = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean()
    return bool(share > WHITE_BACKDROP and mask.mean() < 0.998 if colour == WHITE else share > COLOURED_BACKDROP)


def _read(source: Source, chosen: Collection[str]) -> ClassMap:
    if isinstance(source, np.ndarray) and (numbers := _deep_numbers(source)) is not None:
        return ClassMap(numbers)
    with opened(source) as image:
        if (values := _deep_values(source, image)) is not None and (numbers := _deep_numbers(values)) is not None:
            return ClassMap(numbers)
        is_jpeg, lossy = image.format in ("JPEG", "MPO"), _is_lossy(source, image)
        pixels = _class_map(upright(image), lossy, chosen)
    if pixels.lossy and not pixels.is_photo():
        if restored := pixels.restored(JPEG_DRIFT if is_jpeg else OTHER_DRIFT):
            return restored
        raise UnreadableImageError(source, "lossy compression has blurred its class numbers: export it again as PNG")
    return pixels


def _deep_values(source: Source, image: Image.Image) -> Array | None:
    """Return the upright values of an opaque image that has more than 8 bits, as they are stored."""
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.asarray(turned(image, orientation_of(image)))
        is_unsigned = hasattr(image, "tag_v2") and image.tag_v2.get(ExifTags.Base.SampleFormat, (1,))[0] == 1
        return values.view(np.uint32) if is_unsigned and image.mode == "I" else values
    is_deep = image.mode == "RGB" and any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))
    if is_deep and isinstance(source, str | PathLike):  # Pillow keeps only the high bytes of colour.
        return cv2.imdecode(np.fromfile(source, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    return None


def _deep_numbers(values: Array) -> Array | None:
    """Return class numbers that 8 bits cannot hold. Scaling them down, as for a soft mask, would merge them."""
    if values.dtype.kind not in "iuf" or values.dtype == np.uint8 or not values.size:
        return None
    if values.ndim == 3 and values.shape[2] in (1, 3) and (values == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim != 2:
        return None
    low, peak = values.min(), values.max()
    if not (0 < peak < 2**53 and (peak > 255 or low < 0)) or (values.dtype.kind == "f" and (values % 1).any()):
        return None
    is_plain = int(peak) in DEEP_WHITES and np.count_nonzero(values) == np.count_nonzero(values == peak)
    if is_plain:
        return (values > 0) * np.uint8(255)
    return None if is_ramp(values) else values.astype(np.int64) if values.dtype.kind == "f" else values


def _is_lossy(source: Source, image: Image.Image) -> bool:
    if image.format == "WEBP" and isinstance(source, str | PathLike):
        return b"VP8L" not in Path(source).read_bytes()  # Pillow does not say which of its two codecs a file has.
    if image.format in ("WEBP", "AVIF", "HEIF"):
        return not image.getcolors(FEW_COLOURS)  # A lossless one has few colours.
    return image.format in ("JPEG", "MPO") or "jpeg" in str(image.info.get("compression"))


def _class_map(image: Image.Image, lossy: bool, chosen: Collection[str]) -> ClassMap:
    alpha, palette = _alpha(image), list[Colour]()
    if image.mode in ("L", "1") and alpha is None:
        return ClassMap(np.asarray(image.convert("L")), lossy)
    colours = np.array(image.convert("RGB"))
    if alpha is not None:
        visible = alpha > alpha.max() // 2
        if not _is_painted(colours, visible):
            return ClassMap(visible * np.uint8(255), has_known_background=True)
        colours[~visible] = 0
    elif image.mode == "P":
        indices, entries = np.asarray(image), image.getpalette() or []
        palette = list(zip(entries[::3], entries[1::3], entries[2::3], strict=True))
        used = {index: palette[index] if index < len(palette) else BLACK for index in np.unique(indices).tolist()}
        black = {str(index) for index, colour in used.items() if colour == BLACK}
        if len(black) == len(used) > 1 or black.intersection(chosen):
            return ClassMap(indices)  # Its colours say nothing, or not what the user does.
        is_on_white = used.get(0) == WHITE and not black and len(used) > 1
        colours[(colours == VOC_VOID).all(axis=2) | ((indices == 0) & is_on_white)] = 0
    is_grey = np.array_equal(colours[..., 0], colours[..., 1]) and np.array_equal(colours[..., 0], colours[..., 2])
    return ClassMap(colours[..., 0].copy() if is_grey else colours, lossy, palette, palette[:2] == VOC_FIRST)


def _is_painted(colours: Array, visible: Mask) -> bool:
    """Return whether an image with transparency says what it means by its colours, and is not a cut-out.

    That is a black-and-white mask with a transparent margin, or separate objects that each have one colour.
    """
    codes = codes_of(colours[visible])
    distinct = np.unique(codes[:: 1 + len(codes) // 100_000]).tolist()
    if distinct == [0, 0xFFFFFF]:
        return bool(visible.mean() > 0.8)
    if not 1 < len(distinct) <= FEW_COLOURS or distinct[0] == 0:
        return False
    count, parts = cv2.connectedComponents(visible.view(np.uint8))
    return len(np.unique(codes * count + parts[visible])) == count - 1


def _alpha(image: Image.Image) -> Array | None:
    """Return the alpha channel, if it cuts anything out."""
    if not image.has_transparency_data:
        return None
    alpha = np.asarray(image.convert("RGBA").getchannel("A"))
    return alpha if alpha.min() == 0 else None
