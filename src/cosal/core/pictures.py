"""Draw cut-outs and overlays."""

from collections.abc import Sequence
from itertools import cycle

import cv2
import numpy as np
from PIL import Image

from cosal.core.instances import Instance
from cosal.core.maps import mask_to_box
from cosal.core.types import Array, Mask, Pixels

PREVIEW_SIDE = 360
PREVIEW_SOURCE_SIDE = 640  # Previews are reduced from this size, which the default method has at hand.
OUTLINE_COLOURS = (64, 255, 160), (255, 96, 224), (255, 224, 48), (64, 192, 255), (255, 128, 48), (176, 144, 255)


def soft_edged(mask: Mask, levels: Array) -> Array:
    """Return an alpha channel that is at least 128 just where the mask is. `levels` is its 8-bit map."""
    alpha = mask * np.uint8(255)
    reach = np.ones((3 + 2 * (max(mask.shape) // 2000),) * 2, np.uint8)
    # The map's grey levels say how much of an edge pixel is object. Further out they would show as a halo.
    rim = np.flatnonzero(cv2.morphologyEx(alpha, cv2.MORPH_GRADIENT, reach) > 0)
    inside, level, blurred = mask.ravel()[rim], levels.ravel()[rim], cv2.blur(alpha, reach.shape).ravel()[rim]
    soft = np.where((level >= 128) == inside, (level.astype(np.uint16) + blurred) // 2, blurred)
    alpha.ravel()[rim] = np.where(inside, np.maximum(soft, 128), np.minimum(soft, 127))
    return alpha


def cut_out(photo: Image.Image, alpha: Array, background: str | None = None, crop: float | None = None) -> Image.Image:
    """Cut the object out of an RGBA photo. `crop` is a margin, as a share of the object's longer side."""
    if crop is not None and (box := mask_to_box(alpha > 0)):
        margin = round(crop * max(box.right - box.left, box.bottom - box.top))
        left, top = max(0, box.left - margin), max(0, box.top - margin)
        alpha = alpha[top : box.bottom + margin, left : box.right + margin]
        window = Image.new("RGBA", alpha.shape[::-1])
        window.paste(photo, (-left, -top))  # Pillow's `crop` would warn of a large one.
        photo = window
    cover = Image.fromarray(np.minimum(alpha, np.asarray(photo.getchannel("A"))))
    if background is not None:
        page = Image.new("RGB", photo.size, background)
        page.paste(photo, mask=cover)
        return page
    # Nothing of the photo stays under a transparent pixel, where another program could bring it back.
    page = Image.new("RGBA", photo.size)
    page.paste(photo, mask=cover.point(lambda value: 255 * (value > 0), "1"))
    page.putalpha(cover)
    return page


def on_chequers(pixels: Pixels, mask: Mask) -> Pixels:
    """Return the object on the pattern that stands for transparency."""
    squares = (np.indices(mask.shape) // 10).sum(axis=0) % 2
    return np.where(mask[..., None], pixels, (215 + 25 * squares).astype(np.uint8)[..., None])


def overlay(pixels: Pixels, instances: Sequence[Instance]) -> Pixels:
    """Return the objects in their own colours on a dimmed photo of any size, each outlined in the next colour."""
    shape = pixels.shape[0], pixels.shape[1]
    picture = cv2.transform(pixels, 0.2 * np.eye(3) + 0.22 * np.array([0.3, 0.59, 0.11]))
    shown = [(each.box, each.crop.view(np.uint8)) for each in filter(None, (each.resized(shape) for each in instances))]
    for box, inside in shown:
        cv2.copyTo(pixels[box.window], inside, picture[box.window])
    for (box, inside), colour in zip(shown, cycle(OUTLINE_COLOURS)):
        outlines, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(box.left, box.top))
        cv2.drawContours(picture, outlines, -1, colour, 1 + max(shape) // 600, cv2.LINE_AA)
    return picture
