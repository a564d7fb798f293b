"""Turn a source into an 8-bit map or a mask."""

import cv2
import numpy as np
from PIL import Image

from cosal.reading.images import opened, to_8_bit_depth, upright
from cosal.values import Array, Mask, Source

LOSSY_FORMATS = ("JPEG", "MPO", "WEBP", "AVIF")
VOC_VOID = (224, 224, 192)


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
    with opened(source) as image:
        lossy = image.format in LOSSY_FORMATS
        image = to_8_bit_depth(upright(image))
        alpha = _alpha(image)
        if alpha is not None:
            return alpha > 128
        if image.mode in ("L", "1"):
            level, grey = np.asarray(image.convert("L")), True
        else:
            colours = np.asarray(image.convert("RGB"))
            red, green, blue = np.moveaxis(colours, 2, 0)
            level = np.maximum(np.maximum(red, green), blue)
            grey = np.array_equal(red, green) and np.array_equal(red, blue)
            if image.mode == "P" and not grey:
                level[(colours == VOC_VOID).all(axis=2)] = 0
        if grey and _has_classes_beside_white(level):
            raise ValueError("it holds class numbers beside 255, which may mean object or void: save it as 0 and 255")
    peak = int(level.max())
    # Soft edges and compression noise are cut halfway. In a map of classes, the faintest class counts too.
    return level > (128 * peak // 255 if lossy or (grey and peak > 128) else 0)


def _has_classes_beside_white(level: Array) -> bool:
    counts = cv2.calcHist([level], [0], None, [256], [0, 256]).ravel()
    return bool(counts[1:129].sum() > counts[255] > 0 == counts[129:255].sum())


def _alpha(image: Image.Image) -> Array | None:
    """The alpha channel, if it cuts anything out."""
    if not image.has_transparency_data:
        return None
    alpha = np.asarray(image.convert("RGBA").getchannel("A"))
    return alpha if alpha.min() == 0 else None
