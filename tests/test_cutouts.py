"""The edge stage, and the cut-outs that are made with it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from composites import compose
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import cosal
from cosal.core.cutouts import adjusted
from cosal.core.foreground import unmix
from cosal.core.maps import outline_of, resize, to_8_bit
from cosal.core.method import Prediction
from cosal.core.records import ImageRecord, Label
from cosal.core.windows import cover, enlarged_window
from cosal.formats.masks import read_mask
from cosal.networks.matting import refine
from cosal.runs.results import full_size_result, labelled_result

RED, GREEN = np.array([200, 70, 40]), np.array([60, 130, 90])


def photo_of(alpha, noise=2):
    grain = noise * np.random.default_rng(0).standard_normal((*alpha.shape, 3), np.float32)
    return (
        (np.float32(GREEN) + np.float32(alpha)[..., None] * np.float32(RED - GREEN) + grain).clip(0, 255).astype("u1")
    )


def disc(shape, radius):
    y, x = np.ogrid[: shape[0], : shape[1]]
    return np.hypot(y - shape[0] // 2, x - shape[1] // 2) < radius


def predicted(pixels, mask, side=384):
    """The result of a method that knows the mask only roughly."""
    rough = cv2.GaussianBlur(resize(mask.astype(np.float32), (side, side)), (0, 0), 0.7)
    return full_size_result(Prediction(rough, 1.0), ImageRecord(pixels, "a"), mask.shape, False)[0]


def labelled(pixels, mask):
    return labelled_result(Label.of(mask), ImageRecord(pixels, "a"), mask.shape, {})[0]


def pieces(mask):
    return cv2.connectedComponents(mask.view(np.uint8))[0] - 1


@pytest.fixture(scope="module")
def fur():
    """The true alpha of a disc with fine strands all round it."""
    random, canvas = np.random.default_rng(0), disc((900, 1200), 270) * np.uint8(255)
    for angle in random.uniform(0, 2 * np.pi, 1500):
        root = 600 + 450j + 265 * np.exp(1j * angle)
        tip = root + random.uniform(15, 60) * np.exp(1j * (angle + random.normal(0, 0.15)))
        cv2.line(canvas, *((round(each.real), round(each.imag)) for each in (root, tip)), 255)
    return resize(canvas, (300, 400)) / 255


def test_the_edge_lies_on_the_large_photos_outline():
    y, x = np.mgrid[:900, :1200]
    truth = np.hypot(y - 450, x - 600) < 280 + 7 * np.sin(40 * np.arctan2(y - 450, x - 600))
    small = cv2.GaussianBlur(resize(truth.astype(np.float32), (100, 100)), (0, 0), 0.7)
    enlarged = refine(to_8_bit(small), Image.fromarray(photo_of(truth, 8))) / 255
    assert np.count_nonzero((enlarged > 0.5) != truth) < 0.1 * np.count_nonzero(
        (resize(small, truth.shape) > 0.5) != truth
    )
    assert enlarged[np.hypot(y - 450, x - 600) > 300].max() < 0.05  # No halo.


def test_noise_makes_no_specks_or_holes_and_a_real_hole_and_a_thin_part_stay():
    truth = disc((2001, 2999), 700) & ~disc((2001, 2999), 90)
    truth[990:1010, 1500 + 650 : 2700] = True
    result = predicted(photo_of(truth, 22), truth)
    for mask in (result.mask, result.alpha > 0.5):
        assert (pieces(mask), pieces(~mask)) == (1, 2)
        assert np.count_nonzero(mask != truth) < 0.5 * np.count_nonzero(outline_of(truth))


def test_a_dip_in_the_map_on_a_spot_of_the_backgrounds_colour_opens_no_hole():
    truth, spot = disc((300, 400), 100), disc((300, 400), 9)
    rough = cv2.GaussianBlur(np.where(spot, 0.42, truth).astype(np.float32), (0, 0), 1)
    record = ImageRecord(photo_of(truth & ~spot), "a")
    assert full_size_result(Prediction(rough, 1.0), record, truth.shape, False)[0].alpha[spot].min() == 1


def test_fur_gets_its_true_alpha_from_a_prediction_and_from_a_label(fur):
    pixels, band = photo_of(fur), (fur > 0.02) & (fur < 0.98)
    mask = cv2.blur(fur, (7, 7)) > 0.4
    for result in (predicted(pixels, mask), labelled(pixels, mask)):
        assert np.abs(result.alpha - fur)[band].mean() < 0.6 * np.abs((fur > 0.5) - fur)[band].mean()
    assert np.array_equal(result.mask, mask)


def test_a_cutout_has_no_fringe_of_its_background_and_exact_colours_where_it_is_opaque(fur):
    pixels = photo_of(fur)
    result = labelled(pixels, fur > 0.5)
    colours, alpha = np.split(np.array(result.cutout()).astype(int), [3], axis=2)
    alpha = alpha[..., 0]
    half = (fur > 0.3) & (fur < 0.7) & (alpha > 0) & (alpha < 255)
    assert np.array_equal(alpha, to_8_bit(result.alpha))
    assert np.array_equal(colours[alpha == 255], pixels[alpha == 255])
    assert not colours[alpha == 0].any()
    assert np.abs(colours - RED)[half].mean() < 0.3 * np.abs(pixels - RED)[half].mean()
    assert (alpha[disc(fur.shape, 80)].min(), alpha[~disc(fur.shape, 118)].max()) == (255, 0)


@pytest.mark.parametrize("shape", [(300, 400), (2000, 2400)])
def test_a_thin_cut_that_a_user_made_stays_in_the_cutout(shape):
    truth = disc(shape, 0.4 * shape[0])
    label = truth.copy()
    label[:, shape[1] // 2 : shape[1] // 2 + 4] = False
    assert labelled(photo_of(truth), label).alpha[disc(shape, 0.3 * shape[0]) & ~label].max() < 0.5


def test_a_small_labelled_object_stays_where_the_photo_has_no_edge():
    label = disc((1000, 1200), 9)
    assert labelled(photo_of(np.zeros(label.shape)), label).alpha[disc(label.shape, 6)].min() > 0.5


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 99))
def test_any_small_photo_and_mask_give_a_cutout(height, width, seed):
    random = np.random.default_rng(seed)
    mask = random.random((height, width)) < random.choice([0, 0.1, 0.9, 1])
    result = labelled(random.integers(256, size=(height, width, 3), dtype=np.uint8), mask)
    assert (result.cutout().size, result.cutout(crop=0.1, size=8).size) == ((width, height), (8, 8))
    assert len(list(result.cutouts())) == len(result.instances)
    if mask.all() or not mask.any():
        assert np.array_equal(result.alpha, mask)


@given(st.integers(0, 999), st.integers(3, 40), st.sampled_from([1, 2, 2.5, 4]))
def test_windows_hold_all_of_a_band_once(seed, block, scale):
    band, shape = np.random.default_rng(seed).random((20, 30)) < 0.05, (round(20 * scale), round(30 * scale))
    counts, values = np.zeros(shape, int), np.arange(600, dtype=np.float32).reshape(20, 30)
    for box in cover(band, block, scale, shape):
        counts[box.window] += 1
        assert enlarged_window(values, scale, box) == pytest.approx(resize(values, shape)[box.window], abs=1)
    assert counts.max() == 1
    assert counts[tuple(((np.argwhere(band) + 0.5) * scale).astype(int).T)].all()


def test_unmixing_recovers_a_plain_colour():
    alpha = to_8_bit(cv2.blur(disc((200, 200), 60).astype(np.float32), (9, 9)))
    pixels = np.dstack([photo_of(alpha / 255, 0), alpha])
    unmix(pixels, alpha)
    assert np.abs(pixels[..., :3] - RED)[alpha > 0].mean() < 4


@given(st.integers(-20, 20))
def test_growing_moves_a_round_edge_by_so_many_pixels(pixels):
    mask = disc((120, 120), 30) * np.uint8(255)
    grown = adjusted(mask, pixels)
    assert np.sqrt(np.count_nonzero(grown >= 128) / np.pi) == pytest.approx(30 + pixels, abs=0.6)
    assert np.array_equal(adjusted(mask, pixels, invert=True), 255 - grown)


def test_shrinking_leaves_the_photos_own_edge_alone():
    assert adjusted(np.repeat([[255] * 20 + [0] * 10], 9, axis=0).astype(np.uint8), -5).sum() == 9 * 15 * 255


def test_a_photos_own_transparency_stays_even_when_inverted():
    truth = disc((80, 80), 20)
    pixels = Image.fromarray(np.dstack([photo_of(truth), disc((80, 80), 35) * np.uint8(255)]))
    result = labelled(pixels, truth)
    assert [result.cutout(invert=True).getpixel((x, 40))[3] for x in (1, 10, 40)] == [0, 255, 0]


def test_a_changed_photo_gives_no_alpha(tmp_path, save):
    path = save(photo_of(mask := disc((60, 60), 20)), tmp_path / "a.png")
    result = labelled(path, mask)
    with pytest.raises(cosal.UnreadableImageError, match="has changed"):
        _ = replace(result, photo=replace(result.photo, source=save(photo_of(mask[1:]), path))).alpha


@pytest.fixture
def out(tmp_path, fast, cups, save):
    """A run whose first photo has two cups, and whose last has none."""
    save(compose("grass", [("cup", 0.3, 0.5, 0.5), ("cup", 0.78, 0.3, 0.25)])[0], tmp_path / "in/a.png")
    for index in (2, 4):
        save(cups[index][0], tmp_path / f"in/{index}.png")
    save(compose("grass", [("astronaut", 0.5, 0.5, 0.8)])[0], tmp_path / "in/none.png")
    cosal.run(tmp_path / "in", tmp_path / "out", fast, save="masks")
    return tmp_path / "out"


def test_the_command_writes_alpha_and_one_sized_cutout_an_instance(out, command):
    assert (
        command("export", out, "--save", "alpha,instances", "--size", "64x48", "--background", "blue").returncode == 0
    )
    alpha, mask = np.array(Image.open(out / "alpha/a.png")), read_mask(out / "masks/a.png")
    assert len(np.unique(alpha)) > 50
    assert np.count_nonzero((alpha >= 128) != mask) < 0.02 * mask.sum()
    paths = sorted((out / "instances").rglob("*.png/*"))
    assert [f"{each.parent.name}/{each.name}" for each in paths] == [
        "2.png/1.png",
        "4.png/1.png",
        "a.png/1.png",
        "a.png/2.png",
    ]
    for cutout in map(Image.open, paths):
        is_object = (np.array(cutout) != (0, 0, 255)).any(axis=2)
        assert (cutout.size, is_object[0, 0], pieces(is_object), is_object.mean() > 0.4) == ((64, 48), False, 1, True)
    command("export", out, "--save", "instances", "--best-only", "--size", "square")
    [only] = (out / "instances/a.png").iterdir()
    assert Image.open(only).width == Image.open(only).height > 100


def test_each_format_keeps_its_own_options(out):
    plain = read_mask(out / "masks/a.png")
    summary = cosal.export(out, "colmap,coco", grow=5, invert=True, best_only=True)
    cosal.export(out, "cutouts", crop=0)
    inverted = read_mask(out / "colmap/a.png.png")
    assert np.array_equal(read_mask(out / "masks/a.png"), plain)
    assert (pieces(plain), pieces(~inverted), len(summary.images[2].instances)) == (2, 1, 2)
    assert np.count_nonzero(~inverted & ~plain) == pytest.approx(5 * np.pi * 190, rel=0.2)
    assert np.array(Image.open(out / "colmap/none.png.png")).all()
    assert not summary.warnings
    assert Image.open(out / "cutouts/a.png").getpixel((0, 0))[3] == 0


@pytest.mark.parametrize("size", ["0", "big", "10x", "99999", "-5", "1.5"])
def test_a_wrong_size_is_refused(size, command, tmp_path, cups, save):
    photo = save(cups[0][0], tmp_path / "a.png")
    done = command("run", photo, "-o", tmp_path / "out", "--save", "cutouts", f"--size={size}")
    assert (done.returncode, "1024x768" in done.stderr, (tmp_path / "out/results.json").exists()) == (2, True, False)
