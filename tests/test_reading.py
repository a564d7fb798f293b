from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cosal import UnreadableImageError, UsageError
from cosal.formats.groups import _group, find_groups
from cosal.formats.masks import read_map, read_mask
from cosal.formats.photos import read_photo

MASK = np.zeros((32, 48), bool)
MASK[8:24, 16:40] = True


def names(*inputs, **options):
    return {group.name: [record.name for record in group.records] for group in find_groups(inputs, **options)}


def touch(root, *files):
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()


def test_each_folder_of_photos_is_a_group(tmp_path):
    touch(tmp_path, "a.JPG", "x/b.png", "x/y/c.v2.webp", "x/notes.txt", "x/._b.png", ".hidden/d.png", "out/e.png")
    (tmp_path / "x" / "loop").symlink_to(tmp_path)
    assert names(tmp_path, skip=lambda folder: folder.name == "out") == {"": ["a"], "x": ["x/b"], "x/y": ["x/y/c.v2"]}


def test_several_inputs_keep_apart(tmp_path):
    touch(tmp_path, "train/cat/a.png", "val/cat/a.png", "val/dog/a.png")
    train, val, dog = tmp_path / "train/cat", tmp_path / "val/cat", tmp_path / "val/dog"
    assert names(train, dog) == {"cat": ["cat/a"], "dog": ["dog/a"]}
    assert names(train, val) == {"train/cat": ["train/cat/a"], "val/cat": ["val/cat/a"]}
    assert names(val / "a.png", dog / "a.png", dog / "a.png") == {"": ["cat/a", "dog/a"]}


def test_photos_with_one_stem_keep_their_extensions(tmp_path):
    touch(tmp_path, "a.jpg", "a.png", "b.png")
    assert names(tmp_path) == {"": ["a.jpg", "a.png", "b"]}


@given(st.sets(st.from_regex(r"[aAb](\.jpg|\.png){1,3}", fullmatch=True), min_size=1))
def test_no_two_photos_share_an_output(files):
    records = _group("", {file: Path(file) for file in files}).records
    assert len({record.name for record in records}) == len(files)


def test_missing_and_empty_folders_are_refused(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        find_groups([tmp_path / "gone"])
    with pytest.raises(UsageError, match="holds no images"):
        find_groups([tmp_path])


def paletted(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette([channel for colour in colours for channel in colour])
    return image


VOC = [(0, 0, 0), (128, 0, 0)] + [(224, 224, 192)] * 254
STORED_MASKS = {
    "white.png": MASK * np.uint8(255),
    "ones.png": MASK * np.uint8(1),
    "classes.png": (MASK * (np.arange(48) % 7 + 1)).astype(np.uint8),
    "bits.png": Image.fromarray(MASK),
    "deep.png": MASK * np.uint16(65535),
    "deep-ids.png": (MASK * np.where(np.arange(48) < 30, 3, 1000)).astype(np.uint16),
    "lossy-number.jpg": MASK * np.uint8(15),
    "deep-ones.png": MASK * np.uint16(1),
    "rgb.bmp": np.dstack([MASK * np.uint8(255)] * 3),
    "blue.png": MASK[..., None] * np.array([0, 0, 128], np.uint8),
    "palette.png": paletted(MASK, VOC),
    "void.png": paletted(np.where(MASK, 1, 255 * (np.arange(48) == 15)), VOC),
    "white-first.gif": paletted(~MASK, [(255, 255, 255), (0, 0, 0)]),
    "nearly-opaque.png": np.dstack([MASK * np.uint8(255)] * 3 + [254 + MASK.astype(np.uint8)[::-1, ::-1]]),
    "lossy.jpg": MASK * np.uint8(255),
    "cutout.png": np.dstack([np.full((32, 48, 3), 30, np.uint8), MASK * np.uint8(255)]),
}


@pytest.mark.parametrize("name", STORED_MASKS)
def test_a_mask_reads_the_same_however_it_is_stored(name, tmp_path, save):
    assert (read_mask(save(STORED_MASKS[name], tmp_path / name)) == MASK).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("long_side", [None, 120])
def test_a_photo_is_turned_upright(suffix, long_side, cups, tmp_path, save):
    upright = cups[4][0]
    exif = Image.Exif()
    exif[0x0112] = 6
    pixels, shape, _ = read_photo(save(np.rot90(upright), tmp_path / f"a.{suffix}", exif=exif, quality=95), long_side)
    assert shape == (360, 480)
    assert np.abs(pixels - read_photo(upright, long_side)[0].astype(int)).mean() < 4


@pytest.mark.parametrize("white", [255, 4095, 65535])
def test_deep_photos_are_not_clipped(white, tmp_path, save):
    ramp = np.tile(np.arange(256), (4, 1))
    pixels, *_ = read_photo(save(np.rint(ramp * white / 255).astype(np.uint16), tmp_path / "a.tif"))
    assert (pixels[..., 1] == ramp).all()


def test_arrays_of_fractions_and_pillow_images_match_bytes(cups):
    pixels = cups[0][0]
    for source in (pixels / 255, pixels.astype(np.int64), Image.fromarray(pixels).convert("RGBA")):
        assert (read_photo(source)[0] == pixels).all()


@pytest.mark.parametrize("source", [np.zeros((3, 20, 20)), np.zeros((0, 4, 3)), np.full((4, 4), np.nan), None])
def test_what_is_not_an_image_is_named(source):
    with pytest.raises(UnreadableImageError, match="given"):
        read_photo(source)


def test_a_truncated_photo_is_unreadable(cups, tmp_path, save):
    path = save(cups[0][0], tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes()[:4000])
    with pytest.raises(UnreadableImageError, match="truncated"):
        read_photo(path, 100)


def test_a_mistyped_exif_tag_does_not_stop_the_turn(cups, tmp_path, save):
    exif = Image.Exif()
    exif[0x0112], exif[0x0131] = 6, "ab"
    text_as_resolution_unit = exif.tobytes().replace(b"\x01\x31", b"\x01\x28")
    assert read_photo(save(np.rot90(cups[0][0]), tmp_path / "a.jpg", exif=text_as_resolution_unit))[1] == (360, 480)


def test_class_numbers_beside_255_are_ambiguous():
    with pytest.raises(UnreadableImageError, match="void"):
        read_mask(np.where(MASK, 15, 255 * (np.arange(48) == 15)).astype(np.uint8))


@pytest.mark.parametrize(("void", "depth"), [(255, np.uint8), (255, np.uint16), (65535, np.uint16), (-1, np.int32)])
def test_a_void_is_ambiguous_even_where_it_is_the_larger(void, depth):
    with pytest.raises(UnreadableImageError, match=f"beside {void},.*void"):
        read_mask(np.where(MASK, 15, void * (np.arange(48) > 4)).astype(depth))


def test_a_faint_sixteen_bit_map_stays_faint(tmp_path, save):
    assert read_map(save(MASK * np.uint16(4000), tmp_path / "a.png")).max() == 15
