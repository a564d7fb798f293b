"""Read a JPEG or PNG that lacks only its ending, and refuse one that lacks pixels."""

import os
import re
import struct
import zlib
from io import BytesIO
from typing import BinaryIO

from PIL import Image

TRUNCATED = "it is truncated: part of the picture is missing"

PNG_START, _PNG_END, _JPEG_END = b"\x89PNG\r\n\x1a\n", b"\0\0\0\0IEND\xaeB`\x82", b"\xff\xd9"
_JPEG_SEGMENT = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")


def with_png_end(file: BinaryIO) -> BinaryIO:
    """Close a PNG that breaks off, so that the decoder judges it by its pixels alone."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - len(_PNG_END)))
    if file.read() == _PNG_END:
        return file
    end, last = len(PNG_START), b""
    while file.seek(end) + 8 <= size:
        length, kind = struct.unpack(">I4s", file.read(8))
        if kind == b"IEND" and end + 12 <= size:
            return file
        if end + length + 12 > size:
            if kind == b"IDAT":
                body = kind + file.read(min(length, size))
                last = struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))
            break
        if not kind.isalpha():
            break
        end += length + 12
    file.seek(0)
    return BytesIO(file.read(end) + last + _PNG_END)


def read_jpeg(file: BinaryIO, size: int) -> bytes:
    """Feed the JPEG decoder, and supply the end marker if the file lacks nothing else."""
    if block := file.read(size):
        return block
    file.seek(0)
    content = file.read().rstrip(b"\xff")
    # The decoder makes up what is missing. If nothing is, then what follows the data cannot change a pixel.
    last = max(range(0xD0, 0xDB), key=lambda marker: content.rfind(bytes([0xFF, marker])))
    restart = bytes([0xFF, 0xD0 + ((last + 1) % 8 if last < 0xD8 else 0)])  # A missing interval would start with this.
    noise = restart.join([bytes(range(254, 0, -3))] * 2)
    if _has_all_scans(content) and _pixel_checksum(content + _JPEG_END) == _pixel_checksum(content + noise + _JPEG_END):
        return _JPEG_END
    raise ValueError(TRUNCATED)


def _has_all_scans(jpeg: bytes) -> bool:
    """Tell whether a scan has begun for the last bit of every coefficient, in a file without an end marker."""
    missing: set[tuple[int, int]] = set()
    position, is_progressive = 0, False
    while found := _JPEG_SEGMENT.search(jpeg, position):
        marker, start = found[0][1], found.end()
        position = start + max(2, int.from_bytes(jpeg[start : start + 2]))
        if marker == _JPEG_END[1] or position > len(jpeg):
            return False
        header = jpeg[start + 2 : position]
        if marker in (0xC0, 0xC1, 0xC2, 0xC9, 0xCA):  # A frame lists its components.
            missing = {(component, index) for component in header[6::3] for index in range(64)}
            is_progressive = marker in (0xC2, 0xCA)
        elif marker == 0xDA:  # A scan lists its components, its coefficients and its lowest bit.
            first, last, bits = header[-3:] if is_progressive else (0, 63, 0)
            if bits & 0x0F == 0:
                missing -= {(component, index) for component in header[1:-3:2] for index in range(first, last + 1)}
    return not missing


def _pixel_checksum(jpeg: bytes) -> int:
    return zlib.crc32(Image.open(BytesIO(jpeg), formats=["JPEG"]).tobytes())
