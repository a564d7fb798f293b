import pickle

import numpy as np
import pytest
from PIL import Image

import cosal
from cosal.core.maps import jaccard
from cosal.runs.methods import METHODS

RANDOM = np.random.default_rng(0)
ODD_PHOTOS = [
    np.full((40, 50, 3), 200, np.uint8),
    np.zeros((1, 1, 3), np.uint8),
    RANDOM.integers(0, 256, (2, 3, 3), np.uint8),
    RANDOM.integers(0, 256, (1, 700), np.uint8),
    np.pad(np.ones((1, 1), np.uint8), 60),
    np.repeat([[0, 255]], 50, axis=1).repeat(80, axis=0).astype(np.uint8),
]
# These mark only the object's most telling part, in a group of any size.
LEAST_JACCARD = {"cbcs": 0.55, "ddt": 0.2, "dff": 0.2}


# `fass` needs labels.
@pytest.fixture(scope="module", params=[name for name in METHODS if name != "fass"])
def detector(request):
    return cosal.Detector(request.param)


def assert_sound(result, photo):
    assert result.map.shape == result.mask.shape == photo.shape[:2]
    assert (result.map.dtype, result.mask.dtype) == (np.float32, bool)
    assert 0 <= result.map.min() <= result.map.max() <= 1
    assert 0 <= result.confidence <= 1
    assert result.present == result.mask.any() == result.map.any()
    if result.present:
        rows, columns = np.nonzero(result.mask)
        assert result.box == (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_flat_and_tiny_photos_give_sound_results(detector):
    results = detector.detect(ODD_PHOTOS)
    for result, photo in zip(results, ODD_PHOTOS, strict=True):
        assert_sound(result, photo)
    assert not results[0].present
    assert not detector.detect(ODD_PHOTOS[:1])[0].present


@pytest.mark.parametrize("size", [1, 2])
def test_the_smallest_groups_work(detector, size, cups):
    group = [cups[4], cups[2]][:size]
    for result, (pixels, truth) in zip(detector.detect([pixels for pixels, _ in group]), group, strict=True):
        assert_sound(result, pixels)
        assert (result.mask == truth).mean() > (0.7 if detector.name in LEAST_JACCARD else 0.9)
        assert jaccard(result.mask, truth) > LEAST_JACCARD.get(detector.name, 0.75)
        assert truth[result.mask].mean() > 0.9


def test_paths_pillow_images_and_arrays_mix(cups, tmp_path, save):
    pixels = cups[4][0]
    results = cosal.detect([save(pixels, tmp_path / "a.png"), Image.fromarray(pixels), pixels, cups[0][0]])
    assert results[0].path == tmp_path / "a.png"
    assert jaccard(results[0].mask, cups[4][1]) > 0.9
    for result in results[:3]:
        cutout = np.array(result.cutout())
        assert np.array_equal(result.map, results[0].map)
        assert np.array_equal(cutout[..., 3] >= 128, result.alpha > 0.5)
        assert jaccard(cutout[..., 3] >= 128, result.mask) > 0.99
        assert np.array_equal(cutout[..., :3][cutout[..., 3] == 255], pixels[cutout[..., 3] == 255])
        assert not cutout[cutout[..., 3] == 0].any()


def test_an_unreadable_photo_is_skipped_in_a_folder_and_raises_in_a_list(cups, tmp_path, save):
    save(cups[0][0], tmp_path / "good.png")
    (tmp_path / "bad.png").write_text("no photo")
    with pytest.warns(UserWarning, match="bad.png"):
        assert [result.path.name for result in cosal.detect(tmp_path)] == ["good.png"]
    with pytest.raises(cosal.UnreadableImageError, match=r"bad\.png"):
        cosal.detect(sorted(tmp_path.iterdir()))


@pytest.mark.parametrize("options", [{"method": "magic"}, {"device": "tpu"}, {"method": "saef", "lambda1": -1}])
def test_wrong_options_are_refused_at_once(options):
    with pytest.raises(cosal.UsageError):
        cosal.Detector(**options)


def test_results_can_be_pickled_and_one_lazy_image_listed_twice(cups, tmp_path, save):
    with Image.open(save(cups[0][0], tmp_path / "a.png")) as lazy:
        results = pickle.loads(pickle.dumps(cosal.detect([lazy, lazy, cups[1][0]])))
    assert results[1].cutout().getbbox() == results[0].cutout().getbbox() is not None


def test_a_large_photo_that_vanishes_midway_is_skipped(cups, tmp_path, save):
    large = save(Image.fromarray(cups[0][0]).resize((1200, 900)), tmp_path / "large.png")
    save(cups[1][0], tmp_path / "small.png")
    with pytest.warns(UserWarning, match="large.png"):
        results = cosal.detect(tmp_path, progress=lambda stage, *_: stage == "comparing" and large.unlink(True))
    assert [result.path.name for result in results] == ["small.png"]


@pytest.mark.parametrize("kind", [str, object])
def test_an_array_of_paths_is_a_list_of_photos(kind, fast, cups, tmp_path, save):
    paths = [save(pixels, tmp_path / f"{index}.png") for index, (pixels, _) in enumerate(cups[:2])]
    assert [result.path for result in fast.detect(np.array(paths, kind))] == paths
