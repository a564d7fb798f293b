"""Panoramas and tall strips, with the real models."""

import numpy as np
import pytest
from composites import BACKDROPS, compose

import cosal
from cosal.consensus.joining import join_logits
from cosal.consensus.looks import Look
from cosal.consensus.settings import LONGEST_ASPECT, ConsensusSettings
from cosal.consensus.tiles import MOST_TILES, tile_boxes
from cosal.core.maps import jaccard, resize
from cosal.core.method import Photo

SIDE = 240


def strip(aspect, placed, backdrop="gravel", tall=False):
    """Return a long photo and its subjects' masks. Each is placed by name, share of the length, and size."""
    square = compose(backdrop, [], (SIDE, SIDE))[0]
    pixels = np.hstack([square[:, :: (-1) ** index] for index in range(aspect)])
    masks = {}
    for name, place, size in placed:
        patch, shown = compose(backdrop, [(name, 0.5, 0.5, size)], (SIDE, SIDE))
        left = round(place * (aspect - 1) * SIDE)
        window, mask = np.s_[:, left : left + SIDE], shown[name]
        if tall:  # So that it stands upright in the end.
            patch, mask = patch.swapaxes(0, 1), mask.T
        pixels[window][mask] = patch[mask]
        masks.setdefault(name, np.zeros(pixels.shape[:2], bool))[window] |= mask
    return (pixels.swapaxes(0, 1).copy(), {name: mask.T for name, mask in masks.items()}) if tall else (pixels, masks)


@pytest.fixture(scope="module")
def model(fast, cups, tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "cups.safetensors"
    fast.fit([pixels for pixels, _ in cups]).save(path)
    return cosal.load(path)


@pytest.mark.parametrize("shape", [(100, 251), (256, 768), (3840, 360), (256, 7680), (1, 3), (9000, 2), (80, 16384)])
def test_few_tiles_cover_the_photo_and_no_small_thing_is_cut_in_all(shape):
    found, axis = [each.window for each in tile_boxes(shape)], int(np.argmax(shape))
    starts, length = np.array([each[axis].start for each in found]), found[0][axis].stop
    assert 2 <= len(found) <= MOST_TILES
    assert (starts[0], starts[-1] + length) == (0, max(shape))
    assert np.diff(starts).max() <= length / 2
    ramp = np.linspace(0, 1, shape[0] * shape[1], dtype=np.float32).reshape(shape)
    looks = [Look(box, ramp[box.window], [], []) for box in tile_boxes(shape)]
    assert np.abs(join_logits(looks, shape) - ramp).max() < 1e-6


def test_an_ordinary_photo_is_neither_tiled_nor_read_larger(fast):
    assert ConsensusSettings.least_short_side * LONGEST_ASPECT <= fast.method.working_side
    assert not fast.method.encode(Photo(compose("grass", [], (256, 640))[0])).tiles


@pytest.mark.parametrize(
    ("aspect", "tall", "place"), [(3, False, 1), (6, True, 0), (10, False, 0.5), (10, True, 0.3), (30, False, 0.8)]
)
def test_the_object_is_found_and_no_distractor(model, aspect, tall, place):
    pixels, masks = strip(aspect, [("cup", place, 0.6), ("cat", (place + 0.5) % 1, 0.7)], tall=tall)
    assert jaccard(model.predict([pixels])[0].mask, masks["cup"]) > 0.9


@pytest.mark.parametrize("place", np.linspace(0.2, 0.45, 5))
def test_an_object_on_a_seam_stays_whole(model, place):
    pixels, masks = strip(4, [("cup", place, 0.75)])
    assert jaccard(model.predict([pixels])[0].mask, masks["cup"]) > 0.93


def test_each_of_several_objects_is_found_small_ones_too(model):
    pixels, masks = strip(8, [("cup", 0, 0.7), ("cup", 0.4, 0.18), ("astronaut", 0.7, 0.8), ("cup", 1, 0.4)])
    (result,) = model.predict([pixels])
    assert len(result.instances) == 3
    assert jaccard(result.mask, masks["cup"]) > 0.9


def test_a_long_photo_without_the_object_is_empty_unless_it_is_assumed_present(fast, cups):
    photos = [strip(8, [("cat", 0.2, 0.7), ("astronaut", 0.8, 0.8)])[0], *(pixels for pixels, _ in cups[1:5])]
    assert [result.present for result in fast.detect(photos)] == [False] + [True] * 4
    assert cosal.detect(photos, assume_present=True)[0].present


@pytest.mark.parametrize("quality", ["fast", "best"])
def test_a_group_of_long_photos_finds_its_own_object(quality):
    scenes = [
        strip(6, [("cup", 0.1, 0.5), ("cat", 0.8, 0.8)], "grass"),
        strip(5, [("astronaut", 0.1, 0.9), ("cup", 0.9, 0.6)], "wall", tall=True),
        strip(7, [("cup", 0.5, 0.4), ("coin", 1, 0.5)], "moon"),
    ]
    results = cosal.detect([pixels for pixels, _ in scenes], quality=quality)
    assert min(jaccard(each.mask, masks["cup"]) for each, (_, masks) in zip(results, scenes, strict=True)) > 0.9


def test_an_object_may_span_the_length(fast):
    scenes = [compose(place, [("cup", 0.5, 0.5, 0.85)]) for place in list(BACKDROPS)[:3]]
    shapes = [(SIDE, 4 * SIDE), (SIDE, 6 * SIDE), (SIDE, 9 * SIDE)]
    results = fast.detect([resize(pixels, shape) for (pixels, _), shape in zip(scenes, shapes, strict=True)])
    for result, (_, masks) in zip(results, scenes, strict=True):
        assert jaccard(result.mask, resize(masks["cup"].astype(np.float32), result.mask.shape) > 0.5) > 0.9


@pytest.mark.parametrize("subject", ["astronaut", "cat"])
def test_a_label_on_a_long_photo_teaches_the_group(fast, riders, subject):
    pixels, masks = strip(10, [("astronaut", 0.15, 0.85), ("cat", 0.9, 0.45)])
    other, truths = strip(6, [("cat", 0.1, 0.5), ("astronaut", 0.7, 0.8)], "grass", tall=True)
    _, *results = fast.detect([pixels, other, *(each for each, _ in riders[:3])], {0: masks[subject]})
    for result, truth in zip(results, [truths, *(each for _, each in riders[:3])], strict=True):
        assert jaccard(result.mask, truth[subject]) > 0.8


def test_a_lone_long_photo_gives_saliency(fast):
    pixels, masks = strip(10, [("cup", 0.7, 0.6)], "grass")
    (result,) = fast.detect([pixels])
    assert "plain saliency" in result.note
    assert jaccard(result.mask, masks["cup"]) > 0.9


@pytest.mark.parametrize("shape", [(2, 40), (50_000, 3)])
def test_a_sliver_gets_an_answer(model, shape):
    (result,) = model.predict([np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)])
    assert (result.mask.shape, result.present) == (shape, False)
