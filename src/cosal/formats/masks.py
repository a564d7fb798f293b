"""Turn a source into an 8-bit map or a mask."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image
from propcache.api import cached_property

from cosal.core.errors import UnreadableImageError
from cosal.core.types import Array, Mask, Source
from cosal.formats.images import opened, orientation_of, turned, upright

VOC_VOID = (224, 224, 192)
NOISE = 24  # Compression moves a flat area's values by less than this.
FEW_COLOURS, MOST_CLASSES = 8, 40
BLACK, WHITE = (0, 0, 0), (255, 255, 255)

Colour = tuple[int, int, int]


class LabelMask(NamedTuple):
    mask: Mask
    chosen: set[str]
    """Those of the chosen classes that it has."""
    assumed: set[str]
    """The class that was taken for the object without being chosen."""


def read_map(source: Source) -> Array:
    """Height x width, uint8."""
    with opened(source) as image:
        if image.mode.startswith("I;16"):  # A faint map is not a 12-bit one.
            return (np.asarray(turned(image, orientation_of(image))) >> 8).astype(np.uint8)
        image = upright(image)
        alpha = _alpha(image)
        return np.asarray(image.convert("L")) if alpha is None else alpha


def read_mask(source: Source) -> Mask:
    """Black is background. The object is white, 1, any class number or colour, or whatever is not transparent."""
    return _read(source, ()).everything()


def read_label_mask(source: Source, chosen: Collection[str]) -> LabelMask:
    """As `read_mask`, but several classes are an error unless some are `chosen`."""
    by_value = {name.lower() for name in chosen if name.isdigit() or name.startswith("#")}
    drawing = _read(source, by_value)
    if drawing.is_photo():
        raise UnreadableImageError(source, "it looks like a photo, not a mask")
    classes = {colour: drawing.names_of(colour) for colour in drawing.colours}
    if set(classes) <= {WHITE} or (len(classes) == 1 and not by_value):
        # White and 1 are plain masks, and a colour without a number may be any brush.
        numbered = {names[0] for colour, names in classes.items() if colour != WHITE and len(names) > 1}
        return LabelMask(drawing.everything(), set(), numbered - {"1"})
    if not by_value:
        listed = ", ".join(names[0] for names in list(classes.values())[:FEW_COLOURS])
        raise UnreadableImageError(source, f"it holds several classes ({listed}): choose with --label-class")
    picked = [colour for colour, names in classes.items() if by_value.intersection(names)]
    return LabelMask(
        drawing.nearest_to(picked), by_value & {name for names in classes.values() for name in names}, set()
    )


@dataclass(frozen=True, eq=False)
class _Drawing:
    source: Source
    values: Array
    """Height x width if it is grey, and otherwise x 3. Black is background."""
    lossy: bool = False
    palette: list[Colour] = field(default_factory=list)

    @cached_property
    def level(self) -> Array:
        if self.values.ndim == 2:
            return self.values
        return np.maximum(np.maximum(self.values[..., 0], self.values[..., 1]), self.values[..., 2])

    def everything(self) -> Mask:
        """Soft edges and compression noise are cut halfway. In a map of classes, the faintest class counts too."""
        peak = int(self.level.max())
        if self.values.ndim == 2 and not self.lossy and peak > 128:
            if _has_classes_beside_white(self.values):
                reason = "it holds class numbers beside 255, which may mean object or void: save it as 0 and 255"
                raise UnreadableImageError(self.source, reason)
            return self.level > 128 * peak // 255
        return self.level > 128 * min(map(max, self.colours), default=peak) // 255

    @cached_property
    def colours(self) -> list[Colour]:
        """Of its classes. Soft edges and compression noise make none."""
        peak, is_grey = int(self.level.max()), self.values.ndim == 2
        if self.lossy and peak < NOISE:
            return []
        # Compression smears colours over more pixels than smoothing does.
        spread = cv2.morphologyEx(self.values, cv2.MORPH_GRADIENT, np.ones((7, 7) if self.lossy else (3, 3), np.uint8))
        is_flat = np.logical_and.reduce([each <= 6 * self.lossy for each in np.moveaxis(np.atleast_3d(spread), 2, 0)])
        if not self.lossy and (
            peak <= (128 if is_grey else 2 * NOISE) or (is_grey and _has_classes_beside_white(self.values))
        ):
            # These are class numbers, however thin their areas, unless they are the ramp of a smoothed edge.
            every, flat = (_commonest(self.values[where & (self.level > 0)]) for where in (True, is_flat))
            return flat if len(flat) == 1 and len(every) > 3 and max(flat[0]) == peak else every
        flat = _commonest(self.values[is_flat & (self.level > NOISE)])
        if is_grey and len(flat) > MOST_CLASSES:
            return [WHITE]  # It is feathered.
        colours: list[Colour] = []
        for colour in flat:
            if all(np.abs(np.subtract(colour, other)).max() > NOISE for other in colours):
                colours.append(colour)
        return [WHITE if min(colour) > 255 - NOISE else colour for colour in colours]

    def names_of(self, colour: Colour) -> list[str]:
        """What a user may call a class: its number, if it has one, and its code."""
        numbers = [self.palette.index(colour)] if colour in self.palette else []
        numbers += [max(colour)] * (self.values.ndim == 2 or max(colour) <= 2 * NOISE)
        return [*map(str, numbers), "#" + bytes(colour).hex()]

    def nearest_to(self, picked: list[Colour]) -> Mask:
        values = np.atleast_3d(self.values).astype(np.int16)

        def distance(colours: list[Colour]) -> Array:
            nearest = np.full(values.shape[:2], 999, np.int16)
            for colour in colours:
                np.minimum(nearest, np.abs(values - np.array(colour[: values.shape[2]], np.int16)).sum(2), out=nearest)
            return nearest

        return distance(picked) < distance([BLACK, *(colour for colour in self.colours if colour not in picked)])

    def is_photo(self) -> bool:
        """A mask is mostly a few values. A photo has many, even where much of it is black."""
        small = np.atleast_3d(self.values[:: 1 + len(self.values) // 200, :: 1 + self.values.shape[1] // 200]) // 8
        _, counts = np.unique(_codes(small), return_counts=True)
        return bool(np.sort(counts)[-FEW_COLOURS:].sum() < 0.6 * counts.sum())


def _read(source: Source, chosen: Collection[str]) -> _Drawing:
    with opened(source) as image:
        stored_as, image = image.format, upright(image)
        alpha, palette = _alpha(image), list[Colour]()
        # These formats may be lossless, and then have few colours.
        lossy = stored_as in ("JPEG", "MPO") or (
            stored_as in ("WEBP", "AVIF", "HEIF") and not image.getcolors(FEW_COLOURS)
        )
        if image.mode in ("L", "1") and alpha is None:
            return _Drawing(source, np.asarray(image.convert("L")), lossy)
        colours = np.array(image.convert("RGB"))
        if alpha is not None:
            visible = alpha > alpha.max() // 2
            if not _is_painted(colours, visible):
                return _Drawing(source, visible * np.uint8(255))
            colours[~visible] = 0
        elif image.mode == "P":
            indices, entries = np.asarray(image), image.getpalette() or []
            palette = list(zip(entries[::3], entries[1::3], entries[2::3], strict=True))
            used = {index: palette[index] if index < len(palette) else BLACK for index in np.unique(indices).tolist()}
            black = {str(index) for index, colour in used.items() if colour == BLACK}
            if len(black) == len(used) > 1 or black.intersection(chosen):
                return _Drawing(source, indices)  # Its colours say nothing, or not what the user does.
            is_on_white = used.get(0) == WHITE and not black and len(used) > 1
            colours[(colours == VOC_VOID).all(axis=2) | ((indices == 0) & is_on_white)] = 0
    is_grey = np.array_equal(colours[..., 0], colours[..., 1]) and np.array_equal(colours[..., 0], colours[..., 2])
    return _Drawing(source, colours[..., 0].copy() if is_grey else colours, lossy, palette)


def _is_painted(colours: Array, visible: Mask) -> bool:
    """Whether an image with transparency says what it means by its colours, and is not a cut-out.

    That is a black-and-white mask with a transparent margin, or separate objects that each have one colour.
    """
    codes = _codes(colours[visible])
    distinct = np.unique(codes[:: 1 + len(codes) // 100_000]).tolist()
    if distinct == [0, 0xFFFFFF]:
        return bool(visible.mean() > 0.8)
    if not 1 < len(distinct) <= FEW_COLOURS or distinct[0] == 0:
        return False
    count, parts = cv2.connectedComponents(visible.view(np.uint8))
    return len(np.unique(codes * count + parts[visible])) == count - 1


def _codes(colours: Array) -> Array:
    """One number for each grey or RGB colour along the last axis."""
    return np.broadcast_to(colours, (*colours.shape[:-1], 3)) @ np.array([1 << 16, 1 << 8, 1])


def _commonest(pixels: Array) -> list[Colour]:
    """The distinct colours in a list of grey or RGB pixels."""
    if pixels.ndim == 1:
        counts = np.bincount(pixels)
        codes, counts = 0x010101 * np.flatnonzero(counts), counts[counts > 0]
    else:
        codes, counts = np.unique(_codes(pixels), return_counts=True)
    return [
        (code >> 16, code >> 8 & 255, code & 255) for code in codes[np.argsort(-counts, kind="stable")][:1024].tolist()
    ]


def _has_classes_beside_white(level: Array) -> bool:
    counts = cv2.calcHist([level], [0], None, [256], [0, 256]).ravel()
    return bool(counts[1:129].sum() > counts[255] > 0 == counts[129:255].sum())


def _alpha(image: Image.Image) -> Array | None:
    """The alpha channel, if it cuts anything out."""
    if not image.has_transparency_data:
        return None
    alpha = np.asarray(image.convert("RGBA").getchannel("A"))
    return alpha if alpha.min() == 0 else None
