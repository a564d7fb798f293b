"""Open any image that a caller gives, with one kind of error for every way in which that fails."""

import errno
import hashlib
import os
import re
import stat
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from cosal.core.errors import UnreadableImageError
from cosal.core.types import Array, Source
from cosal.core.workers import FULL_SIZE_PIXELS
from cosal.formats.endings import PNG_START, TRUNCATED, read_jpeg, with_png_end

MOST_PIXELS, LONGEST_SIDE = 175_000_000, 65_000
TOO_LARGE = f"larger than the limit of {MOST_PIXELS // 10**6} megapixels and {LONGEST_SIDE:,} pixels a side"
PHOTO_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "GIF")  # HEIF is opened apart from Pillow's own formats.
# Named, since Pillow would also hand a PostScript file that is called a.jpg to an interpreter.
FORMATS = (*PHOTO_FORMATS, "BMP", "PPM", "JPEG2000")
RAW_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mos mrw nef nrw orf pef raf rw2 sr2 srw x3f".split()  # noqa: SIM905
)
IS_RAW = "camera RAW, which cosal does not read: export it as JPEG or TIFF"
DAMAGED = "damaged, or not in a format that cosal reads"
DANGLING = "it is a link to something that is not there"

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_CALLERS_IMAGES = threading.Lock()  # A caller may list one lazily opened image twice.


@contextmanager
def opened(source: Source) -> Iterator[Image.Image]:
    """Open an image. Pillow decodes lazily, so errors from inside the block are translated too."""
    label = source if isinstance(source, str | os.PathLike) else f"the {type(source).__name__} given"
    try:
        if isinstance(source, str | os.PathLike):
            with _open_file(Path(source)) as image, FULL_SIZE_PIXELS.taking(_checked_size(image)):
                yield image
        elif isinstance(source, Image.Image):
            _checked_size(source)
            with _CALLERS_IMAGES:
                copy = source.copy()
                copy.format = source.format
            yield copy
        else:
            image = _from_array(np.asarray(source))
            _checked_size(image)
            yield image
    except UnidentifiedImageError as error:
        raise UnreadableImageError(label, DAMAGED) from error
    except Image.DecompressionBombError as error:
        raise UnreadableImageError(label, TOO_LARGE) from error
    except MemoryError as error:
        raise UnreadableImageError(label, "there is not enough memory for it", lasting=False) from error
    except Exception as error:  # Pillow's many decoders raise many kinds.
        from_system = getattr(error, "strerror", None)
        raise UnreadableImageError(label, from_system or _plain_reason(error), lasting=not from_system) from error


@contextmanager
def without_size_warning() -> Iterator[None]:
    """Hold back Pillow's warning about large images, for which cosal has a limit of its own."""
    # `catch_warnings` swaps the whole list, which goes wrong as soon as two threads do it.
    filters: list = warnings.filters  # type: ignore[assignment]
    entry = ("ignore", None, Image.DecompressionBombWarning, re.compile(r"PIL\."), 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):
            filters.remove(entry)


def is_photo_inside(path: Path) -> bool:
    """Tell whether a file is a photo whatever its name, as those in scraped folders are."""
    try:
        with _open_file(path, PHOTO_FORMATS):
            return True
    except Image.DecompressionBombError:
        return True
    except Exception:
        return False


def is_dangling(path: Path) -> bool:
    """Tell whether a path is a link whose target cannot be reached. A loop of links has no target to miss."""
    try:
        path.stat()
    except OSError as error:
        return error.errno != errno.ELOOP and os.path.islink(path)  # noqa: PTH114 (Path.is_symlink can raise)
    return False


def content_digest(source: Source) -> str:
    """Return a hash of a file's bytes or an image's pixels, or an empty string if it cannot be read."""
    try:
        if isinstance(source, str | os.PathLike):
            with _regular(Path(source)).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        with opened(source) as image:
            return hashlib.sha256(image.tobytes()).hexdigest()
    except OSError, ValueError, UnreadableImageError:
        return ""


def orientation_of(image: Image.Image) -> int:
    """Return the EXIF orientation that is still to be applied. Pillow and OpenCV both turn a TIFF as they load it."""
    return 1 if image.format == "TIFF" else stored_orientation(image)


def stored_orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return orientation if orientation in _TURNS else 1


def turned(image: Image.Image, orientation: int) -> Image.Image:
    """Apply an EXIF orientation. Pillow's own function also rewrites the other tags, and fails on mistyped ones."""
    return image if orientation == 1 else image.transpose(_TURNS[orientation])


def upright(image: Image.Image) -> Image.Image:
    """Return the image upright and in 8 bits. The depth comes first, because looking for a PNG's EXIF loads it."""
    return turned(to_8_bit_depth(image), orientation_of(image))


def to_8_bit_depth(image: Image.Image) -> Image.Image:
    """Scale deep images down. Pillow's own conversion clips grey ones to white, and darkens 12-bit colour to black."""
    tags = getattr(image, "tag_v2", {})
    is_planar = tags.get(ExifTags.Base.PlanarConfiguration) == 2 and image.mode.startswith("RGB")
    if np.max(tags.get(ExifTags.Base.BitsPerSample, 8)) > 8 and (
        is_planar or tags.get(ExifTags.Base.PhotometricInterpretation) == 0
    ):
        raise ValueError(
            "a deep TIFF with separate planes or with 0 as white, which cosal does not read: save it as PNG"
        )
    if image.mode == "F" or image.mode.startswith("I"):
        return Image.fromarray(_scaled(np.asarray(image)))
    if image.mode in ("RGB", "RGBA") and any(";16" in str(tile.args) for tile in getattr(image, "tile", ())):
        # Pillow keeps only the high bytes of colour.
        file = image.fp  # type: ignore[attr-defined]
        file.seek(0)
        deep = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
        if deep is not None and deep.dtype == np.uint16:
            return Image.fromarray(np.dstack([_scaled(deep[..., 2::-1]), *map(_scaled, deep.transpose(2, 0, 1)[3:])]))
        if np.asarray(image)[..., :3].max() < 64:  # The high bytes of 14 bits or fewer would pass for a dark photo.
            raise ValueError(DAMAGED)
    return image


def _regular(path: Path) -> Path:
    if path.is_symlink() and not path.exists():
        raise FileNotFoundError(errno.ENOENT, DANGLING)
    if path.is_dir():
        next(path.iterdir(), None)  # Only a folder that cannot be listed gets here, and this says why.
    if not stat.S_ISREG(path.stat().st_mode):  # Reading a pipe would never end.
        raise ValueError("not a file")
    return path


@contextmanager
def _open_file(path: Path, formats: tuple[str, ...] = FORMATS) -> Iterator[Image.Image]:
    # Most RAW files are TIFFs whose first image is a thumbnail, which Pillow would gladly give.
    named_raw = path.suffix.lower() in RAW_SUFFIXES
    # Given a path, Pillow maps some TIFFs into memory, and scrambles those that lie on their side.
    with _regular(path).open("rb") as file:
        try:
            image = _identify(file, [name for name in formats if not (named_raw and name == "TIFF")])
        except UnidentifiedImageError:
            if named_raw:
                raise ValueError(IS_RAW) from None
            raise
        if ExifTags.Base.DNGVersion in getattr(image, "tag_v2", ()):
            raise ValueError(IS_RAW)
        is_large = image.width * image.height > (Image.MAX_IMAGE_PIXELS or MOST_PIXELS)
        with without_size_warning() if is_large else nullcontext():  # Some decoders warn again as they load.
            yield image


def _identify(file: BinaryIO, formats: list[str]) -> Image.Image:
    start = file.read(12)
    try:
        with without_size_warning():
            image = Image.open(with_png_end(file) if start.startswith(PNG_START) else file, formats=formats)
    except UnidentifiedImageError:
        if start[4:8] != b"ftyp" or start[8:] in (b"avif", b"avis"):
            raise
        return _open_heif(file)
    if image.format in ("JPEG", "MPO"):
        image.load_read = partial(read_jpeg, file)  # type: ignore[attr-defined]
    elif image.format == "AVIF" and "icc_profile" not in image.info:
        with suppress(UnidentifiedImageError):  # Pillow leaves these colours out, and the container is HEIF's.
            image.info["nclx_profile"] = _open_heif(file).info.get("nclx_profile")
    return image


def _open_heif(file: BinaryIO) -> Image.Image:
    """Open HEIF without registering its plugin, which would change Pillow for the whole process."""
    from pillow_heif import HeifImageFile, is_supported

    file.seek(0)
    try:
        if is_supported(file):  # A video starts alike, and would be read whole.
            return HeifImageFile(file)
    except SyntaxError as error:
        raise UnidentifiedImageError from error
    raise UnidentifiedImageError


def _plain_reason(error: Exception) -> str:
    reason = " ".join(str(error).split())
    if re.search("truncated|not enough (image )?data|end of file", reason, re.IGNORECASE):
        return TRUNCATED
    return DAMAGED if re.search("broken data|decoder|cannot load this", reason) else reason


def _checked_size(image: Image.Image) -> int:
    if image.width * image.height > MOST_PIXELS or max(image.size) > LONGEST_SIDE:
        raise ValueError(TOO_LARGE)
    return image.width * image.height


def _from_array(array: Array) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.size == 0 or array.dtype.kind not in "buif" or array.ndim < 2 or array.shape[2:] not in [(), (3,), (4,)]:
        raise ValueError(f"expected height x width (x 3 or 4) numbers, got shape {array.shape} of {array.dtype}")
    return Image.fromarray(array if array.dtype == np.uint8 else _scaled(array))


def _scaled(values: Array) -> Array:
    """Take as white the first of 1 (for fractions and booleans), 8, 10, 12, 14 and 16 bits that fits."""
    low, peak = float(values.min()), float(values.max())
    if not (low >= -0.01 and peak < np.inf):
        raise ValueError("its values are negative or not finite")
    whites = [1] * (values.dtype.kind in "bf") + [2**bits - 1 for bits in range(8, 17, 2)]
    white = next((white for white in whites if peak <= white * 1.01), peak)
    scaled = np.empty(values.shape, np.uint8)
    for start in range(0, len(values), 256):  # A large photo in floating point would take gigabytes.
        scaled[start : start + 256] = np.rint(np.clip(values[start : start + 256] * np.float32(255 / white), 0, 255))
    return scaled
