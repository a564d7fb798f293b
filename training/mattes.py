"""Draw pieces of objects whose true alpha is known: DUTS's shapes and colours, with fur, hair, thin parts and holes."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from cosal.core.maps import outline_of, resize
from cosal.core.types import Array, Mask, Pixels
from training.chance import log_uniform, smooth_noise
from training.scene import Scene

SIZE = 160
FINE = 2 * SIZE  # All is drawn so large, and then reduced.
SUBPIXELS = 4  # In bits.


class Matte(NamedTuple):
    colours: Pixels
    """These are the object's own, also where it is transparent."""
    alpha: Array
    """It runs from 0 to 255."""
    is_photo: bool = False
    """If so, the colours are a photo as it is, and the alpha is a mask that is off by a pixel or so."""


def draw_matte(random: Generator, scene: Scene) -> Matte:
    mask = np.any([each.mask for each in scene.things], axis=0).astype(np.float32)
    outline = np.argwhere(outline_of(mask > 0))
    centre = outline[random.integers(len(outline))][::-1] if len(outline) else np.zeros(2)
    kind = random.choice(["photo", "hard", "parts", "fur", "hair"], p=[0.2, 0.14, 0.14, 0.28, 0.24])
    zoom = 2 * (log_uniform(random, 0.8, 1.6) if kind == "photo" else log_uniform(random, 0.7, 3.5))
    warp = cv2.getRotationMatrix2D(centre.tolist(), random.normal(0, 10), zoom)
    warp[:, 2] += FINE / 2 - centre
    pixels, cover = (
        cv2.warpAffine(each, warp, (FINE, FINE), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
        for each in (scene.pixels, cv2.GaussianBlur(mask, (0, 0), 0.6 if kind == "photo" else 1.4))
    )
    if kind == "photo":
        return _reduced(pixels, (cover > 0.5).astype(np.float32))._replace(is_photo=True)
    # The outermost pixels hold some of the photo's own background.
    body = cover > (0.88 if cover.max() > 0.99 else 0.5)
    colours = _shaded(random, _extended(pixels, body), body)
    if kind == "parts" or random.random() < 0.1:
        colours, body = _with_parts(random, colours, body)
    alpha = body.astype(np.float32)
    if kind in ("fur", "hair"):
        length = log_uniform(random, 5, 40) if kind == "fur" else log_uniform(random, 40, 260)
        colours, alpha = _with_strands(random, colours, body, length)
    return _reduced(colours, alpha)


def _reduced(colours: Array, alpha: Array) -> Matte:
    weights = alpha[..., None] + 1e-3
    colours = resize(colours * weights, (SIZE, SIZE)) / resize(weights, (SIZE, SIZE))[..., None]
    return Matte(cv2.convertScaleAbs(colours), cv2.convertScaleAbs(resize(alpha, (SIZE, SIZE)), alpha=255))


def _extended(pixels: Pixels, body: Mask) -> Array:
    """Return the body's colours, which go on smoothly beyond it."""
    sums = resize(np.dstack([pixels * body[..., None], body]).astype(np.float32), (FINE // 8, FINE // 8))
    sums = sum(cv2.GaussianBlur(sums, (0, 0), sigma) / sigma**3 for sigma in (1, 3, 12))
    return np.where(body[..., None], pixels, resize(sums[..., :3] / (sums[..., 3:] + 1e-12), (FINE, FINE)))


def _shaded(random: Generator, colours: Array, body: Mask) -> Array:
    """Darken or light the rim, as a surface that turns away is, and at times paint on the body."""
    for _ in range(random.integers(1, 6) * (random.random() < 0.25)):
        paint = _drawn(_curves(random, _points(random, body, 1), random.uniform(0, 7, 1), 150), random.integers(2, 40))
        colours = colours + (paint * body)[..., None] * (random.uniform(0, 255, 3).astype(np.float32) - colours)
    depth = cv2.distanceTransform(body.view(np.uint8), cv2.DIST_L2, 3)
    rim = np.exp(-depth / log_uniform(random, 1.5, 20)) * (
        smooth_noise(random, FINE, 100) * 0.2 + random.normal(0, 0.2)
    )
    return (colours * (1 + rim[..., None].clip(-0.6, 0.8))).clip(0, 255)


def _with_parts(random: Generator, colours: Array, body: Mask) -> tuple[Array, Mask]:
    """Cut holes and gaps, and add sticks and leaves."""
    near = cv2.dilate(body.view(np.uint8), np.ones((9, 9), np.uint8)) > cv2.erode(
        body.view(np.uint8), np.ones((41, 41))
    )
    if random.random() < 0.5:
        body = body & ~(near & (smooth_noise(random, FINE, log_uniform(random, 10, 50)) > random.uniform(0.6, 1.4)))
    if random.random() < 0.25:
        body = body & (_drawn(_curves(random, _points(random, near, 2), random.uniform(0, 7, 2), 100), 6) < 0.5)
    width, leaf = log_uniform(random, 1.5, 16), log_uniform(random, 4, 24) * (random.random() < 0.4)
    tint = random.uniform(-60, 60, 3) * (random.random() < 0.4)
    for _ in range(random.integers(1, 5)):
        count = random.integers(1, 6)
        stems = _curves(random, _points(random, near, count), random.uniform(0, 7, count), random.uniform(40, 220))
        part = _drawn(stems, max(1, round(width * random.uniform(0.6, 1.3))))
        for centre in stems[:, 2:].reshape(-1, 2)[:: random.integers(1, 4)] if leaf else ():
            size = 2 * leaf * random.uniform([0.7, 0.2], [1.3, 0.8])
            cv2.ellipse(part, (centre.tolist(), size.tolist(), random.uniform(0, 180)), 1, cv2.FILLED)
        colours = np.where(part[..., None] > 0.5, colours * random.uniform(0.75, 1.25) + tint, colours)
        body = body | (part > 0.5)
    return colours.clip(0, 255).astype(np.float32), body


def _with_strands(random: Generator, colours: Array, body: Mask, length: float) -> tuple[Array, Array]:
    """Grow strands in tufts, from the rim and from the body, in layers that each have a shade and an opacity."""
    soft = cv2.GaussianBlur(resize(body.astype(np.float32), (SIZE, SIZE)), (0, 0), 4)
    outwards = resize(-np.dstack(np.gradient(soft)[::-1]), (FINE, FINE)) @ np.array([1, 1j])
    flow = outwards / (np.abs(outwards) + 0.005) + random.uniform(0, 1.6) * np.exp(1j * random.uniform(0, 7))
    lean = random.uniform(-1.5, 1.5) * min(1, length / 60)  # Long hair lies along the outline more than across it.
    angles = np.angle(flow) + lean + smooth_noise(random, FINE, 60) * random.uniform(0, 0.5)
    depth = cv2.distanceTransform(body.view(np.uint8), cv2.DIST_L2, 3)
    rim = body & (depth < 3 + length / 3)
    # What lies behind also shows between the strands near their roots.
    body = depth > min(length / 4, depth.max() / 2) * random.random()
    rim &= smooth_noise(random, FINE, 120) > random.uniform(-3, 0)
    density, tuft = log_uniform(random, 0.7, 9) * max(1, length / 120), random.choice([1, 1, 4, 12])
    curl, scatter, contrast = (
        log_uniform(random, 0.02, 0.25),
        log_uniform(random, 0.03, 0.35),
        random.uniform(0.06, 0.3),
    )
    opacity, sheen = log_uniform(random, 0.25, 1), random.uniform(-0.05, 0.6)
    # Strands too fine to draw thin out from the body.
    haze = cv2.blur(body.astype(np.float32), (1 + 2 * int(length * random.random() ** 2 / 5),) * 2)
    smooth, alpha = cv2.blur(colours, (9, 9)), np.minimum(1, 2 * haze) ** 2 * (haze > 0.02)
    shown = colours * alpha[..., None]
    for layer in range(8):
        roots, reach = rim if layer % 4 else body, length * random.uniform(0.4, 1.3)
        count = 1 + int(density * np.count_nonzero(roots) / reach / tuft / (3 if layer % 4 else 8))
        starts = _points(random, roots, count)
        headings = angles[starts[:, 1], starts[:, 0]] + random.normal(0, scatter, count)
        strands = _curves(random, starts, headings, reach, curl).repeat(tuft, axis=0)
        strands += (
            random.normal(0, 1, (len(strands), 1, 2)) * np.linspace(3, random.uniform(0.5, 2 + reach / 12), 8)[:, None]
        )
        cover = _drawn(strands, random.choice([1, 1, 1, 1, 1, 2])) * min(1, opacity * random.uniform(0.5, 1))
        cover = cv2.GaussianBlur(cover, (0, 0), log_uniform(random, 0.2, 1.2))
        shade = smooth * np.exp(random.normal(sheen * layer / 8, contrast), dtype=np.float32) + random.normal(0, 4)
        shade = shade.clip(0, 255)
        shown += cover[..., None] * (shade - shown)
        alpha += cover * (1 - alpha)
    return ((shown + 1e-3 * smooth) / (alpha[..., None] + 1e-3)).clip(0, 255), alpha


def _points(random: Generator, mask: Mask, count: int) -> Array:
    """Return the x and y of some of a mask's pixels."""
    places = np.flatnonzero(mask) if mask.any() else np.zeros(1, int)
    return np.column_stack(np.divmod(random.choice(places, count), FINE)[::-1])


def _curves(random: Generator, starts: Array, headings: Array, length: float, curl: float = 0.1) -> Array:
    """Return curves x points x 2, most of them shorter than `length`."""
    count = len(starts)
    turns = random.normal(0, curl, (count, 1)) + random.normal(0, curl, (count, 8))
    steps = np.exp(1j * (headings[:, None] + turns.cumsum(1))) * length / 8 * random.gamma(4, 0.18, (count, 1))
    path = steps.cumsum(1) - steps
    return starts[:, None] + np.stack([path.real, path.imag], 2)


def _drawn(curves: Array, width: int) -> Array:
    points = (curves * 2**SUBPIXELS).astype(np.int32)
    canvas = cv2.polylines(np.zeros((FINE, FINE), np.uint8), points, False, 255, int(width), cv2.LINE_AA, SUBPIXELS)
    return canvas / np.float32(255)
