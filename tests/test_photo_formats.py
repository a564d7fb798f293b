"""The same picture, however it is saved; and files that are not to be read."""

import io
import os
import struct
import subprocess
import sys
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms, ImageOps

from cosal import UnreadableImageError
from cosal.core.maps import jaccard
from cosal.formats.groups import find_groups
from cosal.formats.photos import read_own_colours, read_photo, read_shape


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


def write_heic(image, path, **options):
    """Write without registering the plugin, which would hide it if reading needed that."""
    pillow_heif.from_pillow(image).save(path, **{"quality": 90, **options})
    return path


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
    "really-heic.jpg": write_heic,
    "a.heic": write_heic,
    "download.php": lambda image, path: image.save(path, "JPEG", quality=95),
    "no extension": lambda image, path: image.save(path, "WEBP", quality=95),
    'it\'s "v1.2" 写真.bmp': lambda image, path: image.save(path),
    **dict.fromkeys(["a.webp", "a.avif", "a.gif"], lambda image, path: image.save(path, quality=90)),
}


def test_every_format_gives_the_same_pixels_and_mask(fast, cups, tmp_path):
    pixels, model = cups[0][0], fast.fit([photo for photo, _ in cups[1:4]])
    for name, write in WRITERS.items():
        write(Image.fromarray(pixels), tmp_path / name)
        assert np.abs(read_photo(tmp_path / name).pixels - pixels.astype(int)).mean() < 4, name
    Image.fromarray(pixels).convert("L").save(tmp_path / "grey.jpg")
    results, [clean] = model.predict(tmp_path), model.predict([pixels])
    assert len(results) == len(WRITERS) + 1
    assert jaccard(clean.mask, cups[0][1]) > 0.9
    assert [each.path.name for each in results if jaccard(each.mask, clean.mask) < 0.97] == []


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "heic"])
def test_all_eight_orientations(suffix, cups, tmp_path, save):
    pixels = cups[4][0][::4, ::4].copy()
    for orientation in range(1, 9):
        path = (write_heic if suffix == "heic" else save)(
            Image.fromarray(stored_for(orientation, pixels)),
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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_a_hundred_megapixels_are_read_without_a_warning(name, tmp_path, save):
    photo = read_photo(save(Image.new("L", (12_000, 8_400), 90), tmp_path / name), 640)
    assert (photo.shape, photo.pixels.shape, photo.pixels.max()) == ((8_400, 12_000), (448, 640, 3), 90)


@pytest.mark.filterwarnings("error")
def test_threads_that_read_large_photos_leave_the_warning_filters_as_they_were(cups, tmp_path, save, monkeypatch):
    path, before = save(cups[0][0], tmp_path / "a.jpg"), list(warnings.filters)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100_000)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(read_shape, [path] * 400)) == {(360, 480)}
    assert warnings.filters == before
    with pytest.raises(Image.DecompressionBombWarning):
        Image.open(io.BytesIO(path.read_bytes()))


GLOBAL_SETTINGS = """
import logging, sys, warnings
import numpy, pillow_heif.options
from PIL import Image, ImageFile

def settings():
    return {
        "pillow": (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, sorted(Image.OPEN), sorted(Image.SAVE)),
        "heif": {name: repr(value) for name, value in vars(pillow_heif.options).items() if name.isupper()},
        # Libraries add filters for their own kinds of warning as they are imported.
        "warnings": [each for each in warnings.filters if each[2].__module__.partition(".")[0] in ("builtins", "PIL")],
        "logging": (logging.root.level, logging.root.handlers[:], logging.root.manager.disable),
    }

Image.init()
before = settings()
import cosal
results = cosal.detect(sys.argv[1:])
assert all(result.cutout().getbbox() for result in results)
changed = {name: (before[name], value) for name, value in settings().items() if value != before[name]}
print(len(results), changed)
"""


def test_using_cosal_changes_no_global_setting(cups, tmp_path, save):
    paths = write_heic(Image.fromarray(cups[0][0]), tmp_path / "a.heic"), save(cups[1][0], tmp_path / "b.jpg")
    paths[1].write_bytes(paths[1].read_bytes()[:-2])
    done = subprocess.run([sys.executable, "-c", GLOBAL_SETTINGS, *paths], capture_output=True, text=True)
    assert done.stdout == "2 {}\n", done.stderr


JPEGS = {
    "baseline": {},
    "progressive": {"progressive": True},
    "restarts": {"restart_marker_blocks": 1},
    "progressive restarts": {"progressive": True, "restart_marker_rows": 1},
}


@pytest.mark.parametrize("kind", JPEGS)
def test_a_cut_jpeg_is_read_only_if_all_its_pixels_are_there(kind, cups, tmp_path, save):
    path = save(cups[3][0][::5, ::5], tmp_path / "a.jpg", **JPEGS[kind])
    whole, pixels, read = path.read_bytes(), read_photo(path).pixels, []
    for length in range(whole.index(b"\xff\xda") + 14, len(whole)):
        path.write_bytes(whole[:length])
        try:
            assert np.array_equal(read_photo(path).pixels, pixels), length
            read.append(len(whole) - length)
        except UnreadableImageError as error:
            assert error.reason == "it is truncated: part of the picture is missing"
    assert read[-2:] == [2, 1]
    assert read_photo(path, 24).pixels.shape == (18, 24, 3)


@pytest.mark.parametrize(("name", "most"), [("alpha.png", 20), ("12.png", 16), ("a.gif", 1), ("cmyk.jpg", 2)])
def test_a_file_that_lacks_only_its_ending_is_read(name, most, cups, tmp_path):
    WRITERS[name](Image.fromarray(cups[3][0][::5, ::5]), path := tmp_path / name)
    whole, pixels = path.read_bytes(), read_photo(path).pixels
    for cut in range(1, most + 1):
        path.write_bytes(whole[:-cut])
        assert np.array_equal(read_photo(path).pixels, pixels), cut


def test_a_png_that_breaks_off_in_a_comment_after_its_pixels_is_read(cups, tmp_path, save):
    path = save(cups[3][0], tmp_path / "a.png")
    path.write_bytes(path.read_bytes()[:-12] + b"\0\0\0\x40tEXtComment\0A cu")
    assert np.array_equal(read_photo(path).pixels, cups[3][0])


def test_a_deep_png_without_its_checksum_is_never_read_dark(cups, tmp_path):
    WRITERS["12.png"](Image.fromarray(cups[3][0]), path := tmp_path / "a.png")
    path.write_bytes(path.read_bytes()[:-18])
    with pytest.raises(UnreadableImageError, match="damaged"):
        read_photo(path)


@pytest.mark.parametrize("name", WRITERS)
def test_half_a_file_is_refused_in_plain_words(name, cups, tmp_path):
    WRITERS[name](Image.fromarray(cups[0][0]), path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UnreadableImageError, match=r"it is truncated: part|damaged, or not"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        read_photo(path)


def write_with_nclx(colour, path, primaries, transfer):
    image = Image.new("RGB", (64, 64), colour)
    if path.suffix == ".heic":
        return write_heic(image, path, color_primaries=primaries, transfer_characteristics=transfer, quality=100)
    image.save(path, quality=100)
    content = path.read_bytes()
    start = content.index(b"colrnclx") + 8
    path.write_bytes(content[:start] + struct.pack(">HH", primaries, transfer) + content[start + 4 :])
    return path


@pytest.mark.parametrize("name", ["a.heic", "a.avif"])
@pytest.mark.parametrize(
    ("primaries", "transfer", "stored", "in_srgb"),
    [
        (12, 13, (187, 105, 62), (200, 100, 50)),  # Display P3
        (9, 13, (170, 111, 64), (200, 100, 50)),  # BT.2020
        (1, 8, (55, 55, 55), (128, 128, 128)),  # Linear
        (9, 16, (97, 97, 97), (101, 101, 101)),  # In PQ and in HLG, 38% of the signal is 26 nits.
        (9, 18, (97, 97, 97), (101, 101, 101)),
    ],
)
def test_nclx_colours_reach_the_model_and_the_cutout(name, primaries, transfer, stored, in_srgb, tmp_path):
    path = write_with_nclx(stored, tmp_path / name, primaries, transfer)
    assert read_photo(path).pixels[32, 32].tolist() == pytest.approx(in_srgb, abs=3)
    own, profile = read_own_colours(path)
    assert own.getpixel((32, 32))[:3] == pytest.approx(stored, abs=2)
    shown = ImageCms.profileToProfile(own, io.BytesIO(profile), ImageCms.createProfile("sRGB"))
    assert shown.getpixel((32, 32))[:3] == pytest.approx(in_srgb, abs=3)


@pytest.mark.parametrize(("primaries", "transfer"), [(1, 13), (1, 1), (2, 2)])
def test_ordinary_and_unstated_nclx_colours_are_srgb(primaries, transfer, tmp_path):
    path = write_with_nclx((200, 100, 50), tmp_path / "a.heic", primaries, transfer)
    assert read_photo(path).pixels[32, 32].tolist() == pytest.approx((200, 100, 50), abs=2)
    assert read_own_colours(path)[1] is None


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
