"""The same picture, however it is saved; and files that are not to be read."""

import os
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from cosal import UnreadableImageError
from cosal.core.maps import jaccard
from cosal.formats.groups import find_groups
from cosal.formats.photos import read_photo, read_shape


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def stored_for(orientation, pixels):
    """The pixels that this orientation turns back into `pixels`."""
    image = Image.fromarray(pixels)
    image.info["exif"] = exif({6: 8, 8: 6}.get(orientation, orientation)).tobytes()
    return np.array(ImageOps.exif_transpose(image))


def swapped_profile():
    """An RGB profile under which red is stored as blue, and blue as red."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    renamed = profile.replace("sRGB".encode("utf-16-be"), "swap".encode("utf-16-be"))
    return renamed.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")


def deep(white):
    return lambda image, path: cv2.imwrite(
        str(path), np.rint(np.array(image)[..., ::-1] * (white / 255)).astype(np.uint16)
    )


WRITERS = {
    "progressive.jpg": lambda image, path: image.save(path, progressive=True, quality=95),
    "cmyk.jpg": lambda image, path: image.convert("CMYK").save(path, quality=95),
    "palette.png": lambda image, path: image.quantize().save(path),
    "alpha.png": lambda image, path: image.convert("RGBA").save(path),
    "16.png": deep(65535),
    "16.tif": deep(65535),
    "12.tif": deep(4095),
    "12.png": deep(4095),
    "profile.png": lambda image, path: Image.merge("RGB", image.split()[::-1]).save(
        path, icc_profile=swapped_profile()
    ),
    "really-png.JPG": lambda image, path: image.save(path, "PNG"),
    "really-heic.jpg": lambda image, path: image.save(path, "HEIF", quality=90),
    "download.php": lambda image, path: image.save(path, "JPEG", quality=95),
    "no extension": lambda image, path: image.save(path, "WEBP", quality=95),
    'it\'s "v1.2" 写真.bmp': lambda image, path: image.save(path),
    **dict.fromkeys(["a.webp", "a.avif", "a.heic", "a.gif"], lambda image, path: image.save(path, quality=90)),
}


def test_every_format_gives_the_same_pixels_and_mask(fast, cups, tmp_path):
    pixels, model = cups[0][0], fast.fit([photo for photo, _ in cups[1:4]])
    for name, write in WRITERS.items():
        write(Image.fromarray(pixels), tmp_path / name)
        assert np.abs(read_photo(tmp_path / name).pixels - pixels.astype(int)).mean() < 4, name
    Image.fromarray(pixels).convert("L").save(tmp_path / "grey.jpg")
    results, [clean] = model.predict(tmp_path), model.predict([pixels])
    assert len(results) == len(WRITERS) + 1
    assert [each.path.name for each in results if jaccard(each.mask, clean.mask) < 0.97] == []


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "heic"])
def test_all_eight_orientations(suffix, cups, tmp_path, save):
    pixels = cups[4][0][::4, ::4].copy()
    for orientation in range(1, 9):
        path = save(
            stored_for(orientation, pixels),
            tmp_path / f"{orientation}.{suffix}",
            exif=exif(orientation).tobytes(),
            quality=95,
        )
        assert read_shape(path) == read_photo(path, 60).shape == (90, 120)
        assert np.abs(read_photo(path).pixels - pixels.astype(int)).mean() < 6, orientation


@pytest.mark.parametrize("channels", [(), (3,)])
def test_a_deep_tiff_is_turned_once(channels, tmp_path):
    import tifffile

    pixels = np.random.default_rng(0).integers(0, 256, (20, 30, *channels), np.uint8)
    for orientation in range(1, 9):
        path = tmp_path / f"{orientation}.tif"
        tifffile.imwrite(path, stored_for(orientation, pixels) * np.uint16(257), extratags=[(274, "H", 1, orientation)])
        assert (read_photo(path).pixels == np.atleast_3d(pixels)).all(), orientation


def test_transparent_pixels_are_background(fast, cups):
    pixels, truth = cups[4]
    alpha = np.full(truth.shape, 255, np.uint8)
    alpha[170:190, 230:260] = 0
    result = fast.detect([np.dstack([pixels, alpha]), cups[2][0]])[0]
    assert truth[alpha == 0].all()
    assert not result.map[alpha == 0].any()
    assert jaccard(result.mask, truth & (alpha > 0)) > 0.9


@pytest.mark.parametrize("size", [(13_300, 13_300), (40_000, 40_000), (70_000, 2)])
def test_a_photo_past_the_limit_is_refused_from_its_header(size, tmp_path):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", *size, 8, 2, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    with pytest.raises(UnreadableImageError, match="limit of 175 megapixels"):
        read_photo(tmp_path / "a.png", 640)


def test_a_hundred_megapixels_are_read(tmp_path, save):
    photo = read_photo(save(Image.new("L", (12_000, 8_400), 90), tmp_path / "a.jpg"), 640)
    assert (photo.shape, photo.pixels.shape, photo.pixels.max()) == ((8_400, 12_000), (448, 640, 3), 90)


def test_raw_files_are_not_taken_for_their_thumbnails(cups, tmp_path, save):
    named, tagged = save(cups[0][0], tmp_path / "a.NEF", format="TIFF"), tmp_path / "b.tif"
    save(cups[0][0], tagged, tiffinfo={50706: b"\x01\x04\x00\x00"})
    for path in (named, tagged):
        with pytest.raises(UnreadableImageError, match="camera RAW"):
            read_photo(path)


def test_a_pipe_and_a_postscript_file_are_not_opened(tmp_path):
    os.mkfifo(tmp_path / "a.jpg")
    (tmp_path / "b.jpg").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n%%EndComments\n")
    for name, cause in (("a.jpg", "not a file"), ("b.jpg", "not in a format")):
        with pytest.raises(UnreadableImageError, match=cause):
            read_photo(tmp_path / name)


def test_strays_link_loops_and_a_benchmarks_masks_are_passed_over(cups, tmp_path, save):
    root = tmp_path / "set"
    for name in ("Image/cat/a.jpg", "GroundTruth/cat/a.png", "binary/a.png", "x/masks/b.jpg", "__MACOSX/c.jpg"):
        save(cups[0][0], root / name)
    save(cups[0][0], root / "x" / "masks" / "b.jpg.bak", format="JPEG")
    save(cups[0][0], tmp_path / "outside" / "d.jpg")
    for name in (".DS_Store", "._a.jpg", "Thumbs.db", "notes"):
        (root / "Image" / "cat" / name).write_bytes(b"BM\0\0")
    for link, target in {
        "x/up": tmp_path,
        "x/again": root / "Image",
        "x/self": "self",
        "y": tmp_path / "outside",
    }.items():
        (root / link).symlink_to(target)
    (tmp_path / "outside" / "back").symlink_to(tmp_path / "outside")
    assert [record.name for group in find_groups([root]) for record in group.records] == [
        "Image/cat/a",
        "x/masks/b",
        "y/d",
    ]
