"""Know near duplicates by a tiny thumbnail of each photo."""

import base64
from collections.abc import Sequence

import cv2
import numpy as np

from cosal.core.errors import UnreadableImageError
from cosal.core.maps import resize
from cosal.core.types import Array, Source
from cosal.formats.photos import read_photo

GRID, COLOUR_GRID = 16, 4  # A signature holds this many cells a side, of brightness and of colour.
SIGNATURE_LENGTH = (GRID**2 + 2 * COLOUR_GRID**2) * 4 // 3
LEAST_CORRELATION = 0.4  # Only thumbnails that are this alike as they lie are aligned and compared.
MOST_RESIDUAL = 0.5  # This is the squared distance of aligned unit vectors. Unrelated photos start near 0.65.
MOST_RESIDUAL_ON_BACKDROP = 0.1  # There the outline outweighs the rest, and different products start near 0.15.
MOST_CHROMA_DIFFERENCE = 20
NEIGHBOURS = 8  # A photo's search ends when none of this many next best matches is a near duplicate.


def signature_of(source: Source) -> str:
    """Return a tiny thumbnail as text, by which near duplicates are known. It is empty for an unreadable photo."""
    try:
        pixels = read_photo(source, 128, least_short_side=32).pixels
    except UnreadableImageError:
        return ""
    colours = _crop_to_detail(cv2.cvtColor(resize(pixels, (128, 128)), cv2.COLOR_RGB2YCrCb))
    brightness, chroma = resize(colours[..., 0], (GRID, GRID)), resize(colours, (COLOUR_GRID, COLOUR_GRID))[..., 1:]
    return base64.b64encode(brightness.tobytes() + chroma.tobytes()).decode()


class Thumbnails:
    """Signatures are compared by their detail, since most photos are bright above and dark below."""

    def __init__(self, signatures: Sequence[str]) -> None:
        cells = np.frombuffer(b"".join(map(base64.b64decode, signatures)), np.uint8).reshape(len(signatures), -1)
        brightness = cells[:, : GRID**2].reshape(-1, GRID, GRID)
        self.chroma = cells[:, GRID**2 :].reshape(-1, COLOUR_GRID, COLOUR_GRID, 2).astype(np.int16)
        border = np.hstack([brightness[:, 0], brightness[:, -1], brightness[:, :, 0], brightness[:, :, -1]])
        unevenness = np.percentile(np.abs(border - np.median(border, axis=1, keepdims=True)), 60, axis=1)
        self.limits = np.interp(unevenness, [1, 10], [MOST_RESIDUAL_ON_BACKDROP, MOST_RESIDUAL])
        self.detail = np.empty(brightness.shape, np.float32)
        for detail, grey in zip(self.detail, brightness, strict=True):
            levels = grey.astype(np.float32)
            detail[:] = cv2.GaussianBlur(levels, (0, 0), 0.6) - cv2.GaussianBlur(levels, (0, 0), 1.5)
            detail -= detail.mean()
            detail /= np.linalg.norm(detail) + 0.01  # A flat photo's rounding errors must not become detail.

    def components(self) -> Array:
        """Return a label for each thumbnail, which its near duplicates share."""
        count = len(self.detail)
        labels = np.arange(count)
        # Mirroring negates only the odd part, so one pass of products covers both ways round.
        left, right = self.detail[..., : GRID // 2], self.detail[..., : GRID // 2 - 1 : -1]
        even, odd = (part.reshape(count, -1) * np.float32(0.5**0.5) for part in (left + right, left - right))
        for start in range(0, count, 128):
            stop = start + 128
            evens, odds = even[start:stop] @ even[:stop].T, odd[start:stop] @ odd[:stop].T
            for index, correlations, signs in zip(range(start, count), evens + np.abs(odds), odds, strict=False):
                near = np.flatnonzero(correlations[:index] > LEAST_CORRELATION)
                while (near := near[labels[near] != labels[index]]).size:
                    places = np.argpartition(-correlations[near], min(NEIGHBOURS, near.size) - 1)[:NEIGHBOURS]
                    best, near = near[places], np.delete(near, places)
                    matches = best[self._match(index, best, mirrored=signs[best] < 0)]
                    if not matches.size:
                        break
                    for label in set(labels[matches]):
                        labels[labels == label] = labels[index]
        return labels

    def _match(self, index: int, others: Array, mirrored: Array) -> Array:
        """Return which of `others` are near duplicates of one thumbnail."""
        detail, chroma = self.detail[others], self.chroma[others]
        detail[mirrored], chroma[mirrored] = detail[mirrored, :, ::-1], chroma[mirrored, :, ::-1]
        matches = np.abs(chroma - self.chroma[index]).max(axis=(1, 2, 3)) <= MOST_CHROMA_DIFFERENCE
        if not matches.any():
            return matches
        limit = np.maximum(self.limits[others], self.limits[index])
        return matches & (_tangent_distance(self.detail[index], detail) <= limit)


def _tangent_distance(first: Array, others: Array) -> Array:
    """Return the squared distances that are left after the best small affine warp, to first order."""
    down, across = np.gradient((first + others) / 2, axis=(1, 2))
    x = np.linspace(-1, 1, GRID, dtype=np.float32)
    warps = [gradient * factor for gradient in (down, across) for factor in (1, x, x[:, None])]
    tangents = np.stack(warps, axis=1).reshape(len(others), len(warps), -1)
    difference = (first - others).reshape(len(others), -1, 1)
    projections = tangents @ difference
    steps = np.linalg.solve(tangents @ tangents.mT + 1e-3 * np.eye(len(warps)), projections)
    return np.square(difference).sum(axis=(1, 2)) - (projections * steps).sum(axis=(1, 2))


def _crop_to_detail(colours: Array) -> Array:
    """Cut away a plain backdrop, on which any two products would look alike."""
    edges = cv2.morphologyEx(colours, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(axis=2)
    moments = cv2.moments(np.clip(edges, 4, 24) - np.uint8(4))
    if not moments["m00"]:
        return colours
    # Moments change smoothly with the photo, where a bounding box would jump.
    centre = np.array([moments["m01"], moments["m10"]]) / moments["m00"] + 0.5
    radius = 2 * np.sqrt(np.array([moments["mu02"], moments["mu20"]]) / moments["m00"]) + 1
    (top, left), (bottom, right) = np.rint([centre - radius, centre + radius]).clip(0).astype(int)
    return colours[top:bottom, left:right]
