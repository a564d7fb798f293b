"""Find the classes among a mask's pixels, and tell them from soft edges and compression noise."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from cosal.core.types import Array, Mask

NOISE = 24  # Compression moves a flat area's values by less than this.
FEW_COLOURS, MOST_CLASSES = 8, 40
FEWEST_PIXELS = 16  # Fewer beside white are stray pixels, not a class.
BLACK, WHITE = (0, 0, 0), (255, 255, 255)

Colour = tuple[int, int, int]
"""A class number is a grey, which may be deeper than 8 bits."""


@dataclass(frozen=True, eq=False)
class ClassMap:
    values: Array
    """It is height x width if it is grey, and otherwise x 3. Only class numbers have more than 8 bits."""
    lossy: bool = False
    palette: list[Colour] = field(default_factory=list)
    has_known_background: bool = False
    """Its file says that black is background, as transparency does."""

    @cached_property
    def level(self) -> Array:
        if self.is_grey:
            return self.values
        return np.maximum(np.maximum(self.values[..., 0], self.values[..., 1]), self.values[..., 2])

    @property
    def is_grey(self) -> bool:
        return self.values.ndim == 2

    @property
    def is_deep(self) -> bool:
        return bool(self.values.dtype != np.uint8)

    def everything(self) -> Mask:
        """Return all that is not black. Soft edges and noise are cut halfway, but the faintest class counts."""
        if self.is_deep:
            return self.values != 0
        peak = int(self.level.max())
        return self.level > 128 * min(map(max, self.classes), default=peak) // 255

    def has_void(self) -> bool:
        """Return whether class numbers lie beside the highest value, which many data sets keep for unlabelled areas."""
        if self.is_deep:
            return len(self.classes) > 1 and (self.values.min() < 0 or int(self.values.max()) in (2**16 - 1, 2**32 - 1))
        if self.lossy or not self.is_grey:
            return False
        counts = cv2.calcHist([self.values], [0], None, [256], [0, 256]).ravel()
        if not counts[255] or counts[129:255].any():
            return False
        if counts[1:129].sum() > counts[255]:
            return True
        return bool(counts[1:128].sum() >= FEWEST_PIXELS) and not is_ramp(self.values)

    @property
    def void(self) -> Colour:
        """Return the value that is void, if it has one."""
        value = int(self.level.min() if self.level.min() < 0 else self.level.max())
        return value, value, value

    @cached_property
    def classes(self) -> list[Colour]:
        """Return the colours of its classes, commonest first. Soft edges and compression noise make none."""
        if self.is_deep:
            return _commonest(self.values[self.values != 0])
        peak = int(self.level.max())
        if self.lossy and peak < NOISE:
            return []
        # Compression smears colours over more pixels than smoothing does.
        is_flat = _spread(self.values, 7 if self.lossy else 3) <= 6 * self.lossy
        if not self.lossy:
            every, flat = (_commonest(self.values[where & (self.level > 0)]) for where in (True, is_flat))
            if peak <= (128 if self.is_grey else 2 * NOISE) or self.has_void():
                # These are class numbers, however thin their areas, unless they are the ramp of a smoothed edge.
                return flat if len(flat) == 1 and len(every) > 3 and max(flat[0]) == peak else every
            is_solid = set(every) <= {*flat, *[WHITE] * self.is_grey}  # A void may be a thin border.
            if is_solid and len(every) > 1 and (len(every) <= MOST_CLASSES or peak < 255) and not is_ramp(self.level):
                return every  # Nothing is blurred, so even near colours are meant.
        flat = _commonest(self.values[is_flat & (self.level > NOISE)])
        if self.is_grey and len(flat) > MOST_CLASSES:
            return [WHITE]  # It is feathered.
        colours: list[Colour] = []
        for colour in flat:
            if not any(is_near(colour, other) for other in colours):
                colours.append(colour)
        return [WHITE if min(colour) > 255 - NOISE else colour for colour in colours]

    def names_of(self, colour: Colour) -> list[str]:
        """Return what a user may call a class: its number, if it has one, and its code."""
        if self.is_deep:
            return [str(colour[0])]
        numbers = [self.palette.index(colour)] if colour in self.palette else []
        numbers += [max(colour)] * (self.is_grey or max(colour) <= 2 * NOISE)
        return [*map(str, numbers), "#" + bytes(colour).hex()]

    def only(self, picked: list[Colour]) -> Mask:
        """Return the pixels that are nearer to one of these classes than to any other, or to black."""
        if self.is_deep:
            return np.isin(self.values, [colour[0] for colour in picked])
        values = np.atleast_3d(self.values).astype(np.int16)

        def distance(colours: list[Colour]) -> Array:
            nearest = np.full(values.shape[:2], 999, np.int16)
            for colour in colours:
                np.minimum(nearest, np.abs(values - np.array(colour[: values.shape[2]], np.int16)).sum(2), out=nearest)
            return nearest

        return distance(picked) < distance([colour for colour in (BLACK, *self.classes) if colour not in picked])

    def is_photo(self) -> bool:
        """Return whether it has many values, as a photo has even where much of it is black."""
        if self.is_deep:
            return False
        small = np.atleast_3d(self.values[:: 1 + len(self.values) // 200, :: 1 + self.values.shape[1] // 200]) // 8
        _, counts = np.unique(codes_of(small), return_counts=True)
        return bool(np.sort(counts)[-FEW_COLOURS:].sum() < 0.6 * counts.sum())

    def restored(self, drift: float) -> ClassMap | None:
        """Return a lossy mask with its one faint class made exact again, or None if its classes have run together.

        `drift` is the share of the image that its format may move to a neighbouring value.
        """
        level, peak = self.level, int(self.level.max())
        if peak >= 2 * NOISE and not self.is_grey:
            return self
        areas = np.bincount(level[_spread(level, 7) == 0], minlength=256) / level.size
        values: list[int] = []
        for value in np.argsort(-areas)[: np.count_nonzero(areas > 0.001)].tolist():
            if areas[value] > drift or all(abs(value - other) > 2 for other in values):
                values.append(value)
        values.sort()
        if len(values) == 2 and values[0] == 0 and values[1] <= NOISE and peak <= 2 * values[1] + 4:
            mask = cv2.GaussianBlur(level * np.uint8(4), (3, 3), 0) > 2 * values[1]
            return ClassMap(mask * np.uint8(values[1]))
        if peak < NOISE:  # Black itself may come back as an even grey.
            return ClassMap(np.zeros_like(level)) if peak == level.min() else None
        return None if len(values) <= FEW_COLOURS and (np.diff(values) <= NOISE).any() else self


def is_ramp(level: Array) -> bool:
    """Return whether the values between black and the peak mostly lie on slopes, as a soft edge's do."""
    level, kernel = level if level.dtype == np.uint8 else level.astype(np.float64), np.ones((3, 3), np.uint8)
    on_slope = (cv2.erode(level, kernel) < level) & (level < cv2.dilate(level, kernel))
    return bool(np.count_nonzero(on_slope) > 0.5 * np.count_nonzero((level != 0) & (level < level.max())))


def is_near(colour: Colour, other: Colour) -> bool:
    return bool(np.abs(np.subtract(colour, other)).max() <= NOISE)


def codes_of(colours: Array) -> Array:
    """Return one number for each grey or RGB colour along the last axis."""
    return np.broadcast_to(colours, (*colours.shape[:-1], 3)) @ np.array([1 << 16, 1 << 8, 1])


def _spread(values: Array, side: int) -> Array:
    """Return how much any channel varies within the square around each pixel."""
    spread = cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((side, side), np.uint8))
    return spread if spread.ndim == 2 else np.maximum(np.maximum(spread[..., 0], spread[..., 1]), spread[..., 2])


def _commonest(pixels: Array) -> list[Colour]:
    """Return the distinct colours in a list of grey or RGB pixels."""
    if pixels.ndim == 1 and pixels.dtype == np.uint8:
        counts = np.bincount(pixels)
        codes, counts = np.flatnonzero(counts), counts[counts > 0]
    else:
        codes, counts = np.unique(pixels if pixels.ndim == 1 else codes_of(pixels), return_counts=True)
    ranked = codes[np.argsort(-counts, kind="stable")].tolist()
    if pixels.ndim == 1:
        return [(code, code, code) for code in ranked]
    return [(code >> 16, code >> 8 & 255, code & 255) for code in ranked[:1024]]
