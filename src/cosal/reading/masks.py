"""Turn a source into an 8-bit map or a mask."""

from collections.abc import Collection
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from cosal.errors import UnreadableImageError
from cosal.reading.images import opened, to_8_bit_depth, upright
from cosal.values import Array, Mask, Source

LOSSY_FORMATS = ("JPEG", "MPO", "WEBP", "AVIF", "HEIF")
VOC_VOID = (224, 224, 192)
NOISE = 24  # Compression moves a flat area's values by less than this.
MOST_CLASSES = 40  # Beyond this many grey levels, a mask is soft.
WHITE = (255, 255, 255)

Colour = tuple[int, int, int]


def read_map(source: Source) -> Array:
    """Height x width, uint8."""
    with opened(source) as image:
        if image.mode.startswith("I;16"):  # A faint map is not a 12-bit one.
            return (np.asarray(upright(image)) >> 8).astype(np.uint8)
        image = to_8_bit_depth(upright(image))
        alpha = _alpha(image)
        return np.asarray(image.convert("L")) if alpha is None else alpha


def read_mask(source: Source) -> Mask:
    """Black is background. The object is white, 1, any class number or colour, or whatever is not transparent."""
    return _Drawing.read(source).everything()


def read_label_mask(source: Source, chosen: Collection[str]) -> tuple[Mask, set[str]]:
    """As `read_mask`, but several classes are an error unless some are `chosen`. Also those of them that it has."""
    drawing = _Drawing.read(source)
    classes = drawing.classes()
    by_value = {name.lower() for name in chosen if name.isdigit() or name.startswith("#")}
    # A plain black-and-white mask has no class, and neither has one whose only class has no name to choose.
    if len(classes) < 2 and (not by_value or set(classes) <= {WHITE}):
        return drawing.everything(), set()
    if not by_value:
        listed = ", ".join(names[0] for names in list(classes.values())[:8])
        raise UnreadableImageError(source, f"it holds several classes ({listed}): choose with --label-class")
    picked = [colour for colour, names in classes.items() if by_value.intersection(names)]
    return drawing.nearest_to(picked, list(classes)), by_value & {name for names in classes.values() for name in names}


@dataclass(frozen=True, eq=False)
class _Drawing:
    source: Source
    values: Array
    """Height x width if it is grey, and otherwise x 3."""
    lossy: bool = False
    palette: list[Colour] | None = None
    is_alpha: bool = False

    @classmethod
    def read(cls, source: Source) -> "_Drawing":
        with opened(source) as image:
            lossy = image.format in LOSSY_FORMATS
            image = to_8_bit_depth(upright(image))
            if image.mode != "P" and (alpha := _alpha(image)) is not None:
                return cls(source, alpha, is_alpha=True)
            if image.mode in ("L", "1"):
                return cls(source, np.asarray(image.convert("L")), lossy)
            colours, palette = np.array(image.convert("RGB")), None
            if image.mode == "P":
                if (alpha := _alpha(image)) is not None and not _is_few_colours(colours, alpha):
                    return cls(source, alpha, is_alpha=True)
                colours[(colours == VOC_VOID).all(axis=2) if alpha is None else alpha <= 128] = 0
                flat = image.getpalette() or []
                palette = list(zip(flat[::3], flat[1::3], flat[2::3], strict=True))
        is_grey = np.array_equal(colours[..., 0], colours[..., 1]) and np.array_equal(colours[..., 0], colours[..., 2])
        return cls(source, colours[..., 0].copy() if is_grey else colours, lossy, palette)

    @property
    def level(self) -> Array:
        if self.values.ndim == 2:
            return self.values
        return np.maximum(np.maximum(self.values[..., 0], self.values[..., 1]), self.values[..., 2])

    def everything(self) -> Mask:
        level, is_grey = self.level, self.values.ndim == 2
        if self.is_alpha:
            return level >= 128
        if is_grey and not self.lossy and _has_classes_beside_white(level):
            raise UnreadableImageError(
                self.source, "it holds class numbers beside 255, which may mean object or void: save it as 0 and 255"
            )
        peak = int(level.max())
        if self.lossy and peak < NOISE:
            return level > peak // 2
        # Soft edges and compression noise are cut halfway. In a map of classes, the faintest class counts too.
        if is_grey and not self.lossy:
            return level > (128 * peak // 255 if peak > 128 else 0)
        return level > 128 * min(map(max, self._flat_colours()), default=peak) // 255

    def classes(self) -> dict[Colour, list[str]]:
        """The colour of each class, and what a user may call it: its number, if it has one, and its code."""
        if self.is_alpha:
            return {}
        if self._is_photo():
            raise UnreadableImageError(self.source, "it looks like a photo, not a mask")
        found = {}
        for colour in self._flat_colours():
            numbers = [self.palette.index(colour)] if self.palette and colour in self.palette else []
            numbers += [colour[0]] * (self.values.ndim == 2)
            found[colour] = [*map(str, numbers), "#" + bytes(colour).hex()]
        return found

    def nearest_to(self, picked: list[Colour], classes: list[Colour]) -> Mask:
        values = np.atleast_3d(self.values).astype(np.int16)

        def distance(colours: list[Colour]) -> Array:
            nearest = np.full(values.shape[:2], 999, np.int16)
            for colour in colours:
                np.minimum(nearest, np.abs(values - np.array(colour[: values.shape[2]], np.int16)).sum(2), out=nearest)
            return nearest

        return distance(picked) < distance([(0, 0, 0), *(colour for colour in classes if colour not in picked)])

    def _flat_colours(self) -> list[Colour]:
        """The colours, other than black, of flat areas: soft edges and compression noise make none."""
        if self.values.ndim == 2 and not self.lossy:
            counts = cv2.calcHist([self.values], [0], None, [256], [0, 256]).ravel()
            levels = (np.flatnonzero(counts[1:]) + 1).tolist()
            if max(levels, default=0) <= 128 or _has_classes_beside_white(self.values):
                return [(level,) * 3 for level in levels]
            if len(levels) > MOST_CLASSES:
                return [WHITE]
        # Compression smears colours over more pixels than smoothing does.
        reach = np.ones((7, 7) if self.lossy else (3, 3), np.uint8)
        spread = np.atleast_3d(cv2.morphologyEx(self.values, cv2.MORPH_GRADIENT, reach))
        is_flat = np.logical_and.reduce([channel <= 6 * self.lossy for channel in np.moveaxis(spread, 2, 0)])
        flat = np.atleast_3d(self.values)[is_flat & (self.level > (NOISE if self.level.max() > 2 * NOISE else 0))]
        codes = np.broadcast_to(flat, (len(flat), 3)) @ np.array([1 << 16, 1 << 8, 1])
        codes, counts = np.unique(codes, return_counts=True)
        if self.values.ndim == 2 and len(codes) > MOST_CLASSES:
            return [WHITE]
        colours: list[Colour] = []
        for code in codes[np.argsort(-counts, kind="stable")][:1024].tolist():
            colour = code >> 16, code >> 8 & 255, code & 255
            if all(np.abs(np.subtract(colour, other)).max() > NOISE for other in colours):
                colours.append(colour)
        return [WHITE if min(colour) > 255 - NOISE else colour for colour in colours]

    def _is_photo(self) -> bool:
        """A mask is mostly a few values. A photo has many, even where much of it is black."""
        small = np.atleast_3d(self.values[:: 1 + len(self.values) // 200, :: 1 + self.values.shape[1] // 200]) // 8
        _, counts = np.unique(small.reshape(-1, small.shape[2]), axis=0, return_counts=True)
        return bool(np.sort(counts)[-8:].sum() < 0.6 * counts.sum())


def _is_few_colours(colours: Array, alpha: Array) -> bool:
    """Whether a palette image with a transparent background is a map of classes, not a cut-out."""
    visible = np.unique(colours[alpha > 128] @ np.array([1 << 16, 1 << 8, 1]))
    return 1 < len(visible) <= 8 and visible[0] > 0


def _has_classes_beside_white(level: Array) -> bool:
    counts = cv2.calcHist([level], [0], None, [256], [0, 256]).ravel()
    return bool(counts[1:129].sum() > counts[255] > 0 == counts[129:255].sum())


def _alpha(image: Image.Image) -> Array | None:
    """The alpha channel, if it cuts anything out."""
    if not image.has_transparency_data:
        return None
    alpha = np.asarray(image.convert("RGBA").getchannel("A"))
    return alpha if alpha.min() == 0 else None
