"""Do the arithmetic on maps and masks that several layers need."""

from io import BytesIO

import cv2
import numpy as np
from PIL.PngImagePlugin import PngImageFile

from cosal.core.types import Array, Box, Map, Mask, Pixels, Shape


def min_max(values: Array) -> Map:
    """Scale to [0, 1]. Constant values give zeros."""
    low, high = float(values.min()), float(values.max())
    if high - low <= 1e-6 * max(abs(low), abs(high)):
        return np.zeros(values.shape, np.float32)
    return ((values - np.float64(low)) / (high - low)).astype(np.float32)


def otsu_level(values: Array) -> float:
    """Return the level that best splits values in two, as `values >= level`. Constant values never reach it."""
    scaled = min_max(values)
    if not scaled.any():
        return np.inf
    level, _ = cv2.threshold(to_8_bit(scaled.reshape(1, -1)), 0, 255, cv2.THRESH_OTSU)
    return float(values.min()) + (level + 0.5) / 255 * float(np.ptp(values))


def sharpen(saliency: Array, slope: float, shift: float = 0.0) -> Map:
    """Push a map in [0, 1] apart around its Otsu level, moved by `shift`."""
    return min_max(np.tanh(slope / 2 * (saliency - otsu_level(saliency) - shift)))


def probability(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def log_odds(probabilities: Array, margin: float) -> Array:
    """Invert `probability`, and keep the result finite by staying `margin` away from 0 and 1."""
    clipped = np.clip(probabilities, margin, 1 - margin)
    return np.log(clipped / (1 - clipped))


def resize(image: Array, shape: Shape) -> Array:
    """Resize pixels or a map, averaging areas when it shrinks and interpolating when it grows."""
    height, width = shape
    if image.shape[:2] == (height, width):
        return image
    shrinks = height <= image.shape[0] and width <= image.shape[1]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def shape_with_long_side(shape: tuple[int, ...], long_side: int) -> Shape:
    """Return the shape of the same proportions whose longer side is `long_side`."""
    scale = long_side / max(shape[:2])
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def to_8_bit(saliency: Map) -> Array:
    """Round a map to 0..255."""
    return cv2.convertScaleAbs(saliency, alpha=255)


def resize_mask(mask: Mask, shape: Shape) -> Mask:
    step = max(1, min(mask.shape[0] // shape[0], mask.shape[1] // shape[1]) // 3)  # Nine samples a pixel will do.
    return mask if mask.shape == shape else resize(mask[::step, ::step] * np.uint8(255), shape) >= 128


def to_png(image: Array) -> bytes:
    """Encode a mask, or 8-bit grey, RGB or RGBA, as PNG."""
    if image.dtype == bool:
        image = image * np.uint8(255)
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR if image.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    # Each row is stored as its difference from the one above, which unpacks twice as fast as the default.
    return cv2.imencode(".png", image, [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP])[1].tobytes()


def from_png(content: bytes) -> Array:
    """Return the grey image that `to_png` packed, read-only. Pillow is twice as fast at this as OpenCV."""
    return np.asarray(PngImageFile(BytesIO(content)))


def to_jpeg(pixels: Pixels, quality: int) -> bytes:
    _, content = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])
    return content.tobytes()


def reduced(image: Array, long_side: int) -> Array:
    """Shrink an image to `long_side`, unless it is that small already."""
    return resize(image, shape_with_long_side(image.shape, min(long_side, max(image.shape[:2]))))


def mask_to_box(mask: Array) -> Box | None:
    """Return the bounds of all of a mask or an 8-bit alpha, or None if it is empty."""
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    return Box(left, top, left + width, top + height) if width else None


def outline_of(mask: Mask) -> Mask:
    """Return the pixels on both sides of a mask's edge."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).view(bool)


def largest_part_box(mask: Mask) -> Box | None:
    """Return the bounds of a mask's largest 8-connected part."""
    whole = mask_to_box(mask)
    if whole is None:
        return None
    # Labelling only the occupied window, and without OpenCV's statistics, is several times faster.
    count, parts = cv2.connectedComponents(mask[whole.top : whole.bottom, whole.left : whole.right].view(np.uint8))
    if count == 2:
        return whole
    largest = parts == np.bincount(parts[parts > 0]).argmax()
    left, top, width, height = cv2.boundingRect(largest.view(np.uint8))
    return Box(whole.left + left, whole.top + top, whole.left + left + width, whole.top + top + height)


def jaccard(first: Mask, second: Mask) -> float:
    """Return the intersection over union. Two empty masks agree fully."""
    union = np.count_nonzero(first | second)
    return float(np.count_nonzero(first & second) / union) if union else 1.0
