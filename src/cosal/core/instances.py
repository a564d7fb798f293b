"""An instance is one object in one photo."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field

import cv2
import numpy as np

from cosal.core.maps import mask_to_box
from cosal.core.types import Box, Mask, Shape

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
    def of(cls, mask: Mask, category: str = "", score: float = 1.0) -> "Instance | None":
        """Return the instance that a photo-sized mask shows, or None if the mask is empty."""
        box = mask_to_box(mask)
        return box and cls.within(box, mask[box.window], (mask.shape[0], mask.shape[1]), category, score)

    @classmethod
    def within(cls, box: Box, crop: Mask, shape: Shape, category: str = "", score: float = 1.0) -> "Instance":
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

    def resized(self, shape: Shape) -> "Instance | None":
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


def union(instances: Iterable[Instance], shape: Shape) -> Mask:
    mask = np.zeros(shape, bool)
    for instance in instances:
        mask[instance.box.window] |= instance.crop
    return mask


def connected_instances(mask: Mask, score: float = 1.0) -> tuple[list[Instance], list[tuple[Box, Mask]]]:
    """Split a mask into its 8-connected components, largest first, and its specks, each as a box and a crop."""
    whole = mask_to_box(mask)
    if whole is None:
        return [], []
    # Tracing outlines and filling each is several times faster on a large mask than labelling every pixel.
    rest, components = mask[whole.window].astype(np.uint8), []
    contours, tree = cv2.findContours(rest, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    outlines = sorted((contours[index] for index in np.flatnonzero(tree[0, :, 3] < 0)), key=cv2.contourArea)
    for outline in outlines:
        x, y, width, height = cv2.boundingRect(outline)
        crop = window = rest[y : y + height, x : x + width]
        if width == 1 or height == 1:  # Most specks fill their boxes.
            crop, window[:] = window.copy(), 0
        elif outline is not outlines[-1]:  # The largest is whatever the others leave.
            crop = cv2.floodFill(window.copy(), None, (outline[0, 0] - (x, y)).tolist(), 2, flags=8)[1] == 2
            window[crop] = 0
        box = Box(whole.left + x, whole.top + y, whole.left + x + width, whole.top + y + height)
        components.append((np.count_nonzero(crop), box, crop.view(bool)))
    components.sort(key=lambda component: (-component[0], component[1]))
    least = min(SPECK_OF_PHOTO * mask.size, SPECK_OF_LARGEST * components[0][0])
    shape = mask.shape[0], mask.shape[1]
    return (
        [Instance.within(box, crop, shape, score=score) for area, box, crop in components if area >= least],
        [(box, crop) for area, box, crop in components if area < least],
    )
