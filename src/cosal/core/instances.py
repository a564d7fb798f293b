"""An instance is one object in one photo."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import cv2
import numpy as np

from cosal.core.maps import mask_to_box
from cosal.core.types import Array, Box, Mask, Shape

# A speck is below both: this share of the photo, and this share of the mask's largest component.
SPECK_OF_PHOTO, SPECK_OF_LARGEST = 0.0005, 0.1


@dataclass(frozen=True)
class Instance:
    """An instance has a class, a score, a box and a mask. Its mask is kept compressed."""

    category: str
    """It is empty until the instance takes its photo's category."""
    score: float
    box: Box
    area: int
    """It counts the mask's pixels."""
    shape: Shape = field(repr=False)
    """This is the shape of its photo."""
    packed: bytes = field(repr=False)

    @classmethod
    def of(cls, mask: Mask, category: str = "", score: float = 1.0) -> Instance | None:
        """Return the instance that a photo-sized mask shows, or None if the mask is empty."""
        box = mask_to_box(mask)
        return box and cls.within(box, mask[box.window], (mask.shape[0], mask.shape[1]), category, score)

    @classmethod
    def within(cls, box: Box, crop: Mask, shape: Shape, category: str = "", score: float = 1.0) -> Instance:
        """Return the instance whose mask is `crop` inside `box`, which must be tight."""
        return cls(category, score, box, int(np.count_nonzero(crop)), shape, zlib.compress(np.packbits(crop).data, 1))

    @property
    def crop(self) -> Mask:
        """Return the mask within the box, as a new array."""
        height, width = self.box.shape
        bits = np.unpackbits(np.frombuffer(zlib.decompress(self.packed), np.uint8), count=height * width)
        return bits.reshape(height, width).view(bool)

    @property
    def mask(self) -> Mask:
        """Return the mask at the photo's size, as a new array."""
        return union([self], self.shape)

    def resized(self, shape: Shape) -> Instance | None:
        """Return it in a copy of its photo at another size, or None if it vanishes there."""
        if shape == self.shape:
            return self
        # Only a window around it is sampled, so the time goes with its own size.
        scales = np.divide(shape, self.shape)[::-1]
        start = np.floor(np.multiply(self.box[:2], scales)).astype(int)
        stop = np.minimum(np.ceil(np.multiply(self.box[2:], scales)).astype(int), shape[::-1])
        warp = np.column_stack([np.diag(1 / scales), (start + 0.5) / scales - 0.5 - self.box[:2] + 1])
        # Beyond the photo's edge the mask goes on as it is there, and elsewhere it ends with its box.
        at_edge = np.equal(self.box, (0, 0, *self.shape[::-1]))
        padded = np.pad(self.crop * np.uint8(255), 1, "edge")
        for side, is_open in zip((padded[:, 0], padded[0], padded[:, -1], padded[-1]), at_edge, strict=True):
            side *= is_open
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        window = (
            cv2.warpAffine(padded, warp, (stop - start).tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE) >= 128
        )
        if (inner := mask_to_box(window)) is None:
            return None
        box = Box(*np.add(inner, [*start, *start]).tolist())
        return self.within(box, window[inner.window], shape, self.category, self.score)


class BareBox(Instance):
    """A label gives only this object's box. Its mask fills the box, until the object is outlined."""


def union(instances: Iterable[Instance], shape: Shape) -> Mask:
    mask = np.zeros(shape, bool)
    for instance in instances:
        mask[instance.box.window] |= instance.crop
    return mask


def main_category(instances: Iterable[Any]) -> str:
    """Return the class that a photo is mostly about, by the size and scores of its instances, or an empty string."""
    totals: dict[str, float] = defaultdict(float)
    for each in instances:
        totals[each.category] += each.score * each.area
    return max(totals, key=totals.__getitem__, default="")


def connected_instances(mask: Mask, score: float = 1.0) -> tuple[list[Instance], tuple[Array, Array]]:
    """Split a mask into its 8-connected components, largest first, and the rows and columns of its specks."""
    whole, shape = mask_to_box(mask), (mask.shape[0], mask.shape[1])
    if whole is None:
        return [], (np.zeros(0, int), np.zeros(0, int))
    # Tracing outlines and filling each is several times faster on a large mask than labelling every pixel.
    rest, components = mask[whole.window].astype(np.uint8), []
    contours, tree = cv2.findContours(rest, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    *outlines, largest = sorted((contours[index] for index in np.flatnonzero(tree[0, :, 3] < 0)), key=cv2.contourArea)
    boxes = np.array([cv2.boundingRect(each) for each in outlines], int).reshape(-1, 4)
    sizes = boxes[:, 2] * boxes[:, 3]
    # A noisy photo has thousands of specks. Those that their boxes give away need no flood fill.
    is_tiny = sizes < _least_area(mask.size, cv2.countNonZero(rest) - int(sizes.sum()))
    tiny = np.zeros_like(rest)
    for outline in compress(outlines, is_tiny):
        cv2.drawContours(tiny, [outline], 0, 1, cv2.FILLED)
    rows, columns = np.divmod(np.flatnonzero(tiny.view(bool)) if is_tiny.any() else np.zeros(0, int), rest.shape[1])
    specks = [np.array([rows + whole.top, columns + whole.left])[:, rest[rows, columns] > 0]]
    rest[rows, columns] = 0
    for outline in (*compress(outlines, ~is_tiny), largest):
        x, y, width, height = cv2.boundingRect(outline)
        crop = window = rest[y : y + height, x : x + width]
        if outline is not largest:  # That one is whatever the others leave.
            crop = cv2.floodFill(window.copy(), None, (outline[0, 0] - (x, y)).tolist(), 2, flags=8)[1] == 2
            window[crop] = 0
        box = Box(whole.left + x, whole.top + y, whole.left + x + width, whole.top + y + height)
        components.append((int(np.count_nonzero(crop)), box, crop.view(bool)))
    components.sort(key=lambda component: (-component[0], component[1]))
    least = _least_area(mask.size, components[0][0])
    specks += [np.add(np.nonzero(crop), [[box.top], [box.left]]) for area, box, crop in components if area < least]
    rows, columns = np.hstack(specks)
    instances = [Instance.within(box, crop, shape, score=score) for area, box, crop in components if area >= least]
    return instances, (rows, columns)


def share_out(mask: Mask, claims: Iterable[Instance]) -> tuple[list[Instance], tuple[Array, Array]]:
    """Give each claim, of any size, what is left of the mask within it. Return the rest's rows and columns too."""
    rest, shape, instances = mask.copy(), (mask.shape[0], mask.shape[1]), []
    for claim in filter(None, (each.resized(shape) for each in claims)):
        crop = claim.crop & rest[claim.box.window]
        rest[claim.box.window] ^= crop
        if inner := mask_to_box(crop):
            box = Box(*np.add(inner, claim.box[:2] * 2).tolist())
            instances.append(Instance.within(box, crop[inner.window], shape, claim.category, claim.score))
    return instances, np.divmod(np.flatnonzero(rest), shape[1])


def _least_area(photo: int, largest: int) -> float:
    return min(SPECK_OF_PHOTO * photo, SPECK_OF_LARGEST * largest)
