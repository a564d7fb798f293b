"""Read a photo's colour profile, and convert its colours to sRGB."""

import io
import struct
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from cosal.core.types import Array

# HEIC and AVIF name their colours by the codes of ITU-T H.273. These are x and y of red, green, blue and white.
_D65 = (0.3127, 0.329)
_PRIMARIES = {
    1: ("BT.709", [(0.64, 0.33), (0.3, 0.6), (0.15, 0.06), _D65]),
    5: ("BT.601 PAL", [(0.64, 0.33), (0.29, 0.6), (0.15, 0.06), _D65]),
    6: ("BT.601 NTSC", [(0.63, 0.34), (0.31, 0.595), (0.155, 0.07), _D65]),
    9: ("BT.2020", [(0.708, 0.292), (0.17, 0.797), (0.131, 0.046), _D65]),
    11: ("DCI-P3", [(0.68, 0.32), (0.265, 0.69), (0.15, 0.06), (0.314, 0.351)]),
    12: ("Display P3", [(0.68, 0.32), (0.265, 0.69), (0.15, 0.06), _D65]),
}
_GAMMAS, _PQ, _HLG = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}, 16, 18
_D50 = np.array([0.9642, 1.0, 0.8249])
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if transform := profile and _transform(profile, image.mode):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "sRGB" in ImageCms.getProfileDescription(source):
            return None
        # Without its one-pixel cache, a transform can serve several threads.
        return ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except OSError, ImageCms.PyCMSError:
        return None  # Viewers too show a photo whose profile is broken, as if it had none.


def profile_of(image: Image.Image) -> bytes | None:
    """Return the photo's ICC profile, or one that says what its `nclx` colours say."""
    if (profile := image.info.get("icc_profile")) or not (nclx := image.info.get("nclx_profile")):
        return profile
    primaries = nclx["color_primaries"] if nclx["color_primaries"] in _PRIMARIES else 1
    transfer = nclx["transfer_characteristics"]
    is_srgb = primaries == 1 and transfer not in (*_GAMMAS, _PQ, _HLG)
    return None if is_srgb else _matrix_profile(primaries, transfer)


@lru_cache(8)
def _matrix_profile(primaries: int, transfer: int) -> bytes:
    """Write a version 2 ICC profile. Pillow can create none for RGB but sRGB."""
    name, points = _PRIMARIES[primaries]
    xyz = np.array([[x / y, 1, (1 - x - y) / y] for x, y in points]).T
    colours, white = xyz[:, :3], xyz[:, 3]
    to_d50 = np.linalg.solve(_BRADFORD, np.diag(_BRADFORD @ _D50 / (_BRADFORD @ white)) @ _BRADFORD)
    red, green, blue = (to_d50 @ (colours * np.linalg.solve(colours, white))).T

    def fixed(values: Array) -> bytes:
        return np.rint(values * 65536).astype(">i4").tobytes()

    light = np.rint(65535 * _to_linear(np.linspace(0, 1, 256), transfer)).astype(">u2")
    tags = {
        b"desc": struct.pack(">4s4xI", b"desc", len(name) + 1) + name.encode() + bytes(79),
        b"cprt": b"text\0\0\0\0No copyright\0",
        **{
            tag: b"XYZ \0\0\0\0" + fixed(values)
            for tag, values in {b"wtpt": _D50, b"rXYZ": red, b"gXYZ": green, b"bXYZ": blue}.items()
        },
        **dict.fromkeys([b"rTRC", b"gTRC", b"bTRC"], struct.pack(">4s4xI", b"curv", len(light)) + light.tobytes()),
    }
    table, body, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for tag, content in tags.items():
        table += struct.pack(">4sII", tag, start + len(body), len(content))
        body += content + bytes(-len(content) % 4)
    header = struct.pack(">I4xI12s3H6x4s28x", start + len(body), 0x02100000, b"mntrRGB XYZ ", 2000, 1, 1, b"acsp")
    return (header + fixed(_D50)).ljust(128, b"\0") + table + body


def _to_linear(signal: Array, transfer: int) -> Array:
    """Return the light, from 0 to 1, that a transfer function's values stand for."""
    if transfer in _GAMMAS:
        return signal ** _GAMMAS[transfer]
    if transfer == _PQ:
        power = signal ** (32 / 2523)
        light = 10_000 / 203 * (np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)) ** (8192 / 1305)
    elif transfer == _HLG:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        light = 1000 / 203 * scene**1.2
    else:  # BT.709's camera curve is taken for sRGB's too, as it is in a photo without a profile.
        return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    # HDR's white is at 203 nits. Brighter light is rolled off, since clipping would lose its detail.
    return np.where(light <= 0.5, light, 0.5 + 0.5 * np.tanh(2 * light - 1))
