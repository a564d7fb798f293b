"""Carry a map up to a much larger photo, with its edge on the outline that only the large photo shows."""

import cv2
import numpy as np
from PIL import Image

from cosal.core.maps import log_odds, resize, to_8_bit
from cosal.core.types import Array, Map

TILE = 8  # In the map's pixels.
SURE = 5.0  # Logits beyond this are left as they are.
SIGMA = 3.0  # The deviation, in the map's pixels, over which each side's colour is averaged.
GAIN = 9.0  # The logits between a pixel of the background's colour and one of the object's.
NOISE = 25.0  # Sides whose colours differ by less than this have little weight.


def enlarge(saliency: Map, photo: Image.Image) -> Array:
    """Return the 8-bit map at the photo's size.

    Near the edge, each pixel is pulled to the side whose nearby colour it has.
    Elsewhere nothing changes, so no texture leaks into the map, and the time goes with the outline's length.
    The photo is a Pillow image, because making an array of all of it would take as long as the rest.
    """
    shape = (photo.height, photo.width)
    enlarged = resize(to_8_bit(saliency), shape).copy()
    logits = log_odds(saliency, 1e-4)
    near_edge = cv2.morphologyEx((logits > 0).view(np.uint8), cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8))
    fields = _fields(logits, cv2.GaussianBlur(near_edge.astype(np.float32), (3, 3), 0), photo)
    scale = np.array(shape) / saliency.shape
    reached = cv2.dilate(near_edge, np.ones((5, 5), np.uint8))
    for corner in np.unique(np.argwhere(reached) // TILE, axis=0) * TILE:
        bounds = np.minimum(np.rint([corner, corner + TILE] * scale), shape).astype(int)
        (top, left), (bottom, right) = bounds.tolist()  # Pillow takes no NumPy integers.
        if top == bottom or left == right:
            continue
        start = (np.array([top, left]) + 0.5) / scale - 0.5
        warp = np.array([[1 / scale[1], 0, start[1]], [0, 1 / scale[0], start[0]]])
        line, state = (
            cv2.warpAffine(field, warp, (right - left, bottom - top), flags=_SAMPLING, borderMode=cv2.BORDER_REPLICATE)
            for field in fields
        )
        colours = np.asarray(photo.crop((left, top, right, bottom)), np.float32)
        side = np.clip(np.einsum("ijc,ijc->ij", colours, line[..., :3]) + line[..., 3], -0.5, 0.5)
        snapped = 127.5 + 127.5 * np.tanh(state[..., 0] + GAIN * side)
        tile = enlarged[top:bottom, left:right]
        tile[:] = cv2.convertScaleAbs(tile + state[..., 1] * (snapped - tile))
    return enlarged


_SAMPLING = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def _fields(logits: Array, near_edge: Array, photo: Image.Image) -> tuple[Array, Array]:
    """Return a linear function of colour (-1/2 on nearby background, 1/2 on the object), and the old state."""
    samples = photo.resize((3 * logits.shape[1], 3 * logits.shape[0]), Image.Resampling.NEAREST)
    colours = resize(np.asarray(samples), logits.shape).astype(np.float32)

    def nearby(side: Array) -> Array:
        # The outermost pixel of each side is mixed, so it counts only where the side is no thicker than that.
        weights = cv2.erode(side.view(np.uint8), np.ones((3, 3), np.uint8)) + np.float32(0.02) * side
        sums = cv2.GaussianBlur(np.dstack([colours * weights[..., None], weights]), (0, 0), SIGMA)
        return sums[..., :3] / (sums[..., 3:] + 1e-9)

    inside, outside = nearby(logits > 0), nearby(logits <= 0)
    difference = inside - outside
    slope = difference / (np.square(difference).sum(axis=2, keepdims=True) + NOISE**2)
    offset = -(slope * (inside + outside) / 2).sum(axis=2)
    smooth = cv2.GaussianBlur(np.clip(logits, -SURE, SURE), (0, 0), 0.6)
    return np.dstack([slope, offset]), np.dstack([smooth, near_edge])
