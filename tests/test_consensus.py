import io

import cv2
import numpy as np
import pytest
from composites import BACKDROPS, compose
from PIL import Image

import cosal
from cosal.core.maps import jaccard, resize
from cosal.formats.masks import read_mask

PLACES = list(BACKDROPS)


@pytest.fixture(scope="module", params=["fast", "best"])
def detector(request):
    return cosal.Detector(quality=request.param)


def alone(subject, count):
    """The subject by itself, in different places."""
    return [
        compose(PLACES[index + 1], [(subject, 0.35 + 0.1 * index, 0.5, 0.75 - 0.1 * index)])[0]
        for index in range(count)
    ]


def recompressed(pixels, quality):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return np.array(Image.open(file))


def test_it_marks_the_cups_and_no_distractor(detector, cups):
    for result, (_, truth) in zip(detector.detect([pixels for pixels, _ in cups]), cups, strict=True):
        assert jaccard(result.mask, truth) > 0.93


@pytest.mark.parametrize("subject", ["astronaut", "cat"])
def test_one_photo_gives_whichever_of_its_objects_the_group_shares(detector, subject):
    both, masks = compose("grass", [("astronaut", 0.36, 0.5, 0.85), ("cat", 0.64, 0.66, 0.45)])
    assert jaccard(detector.detect([both, *alone(subject, 3)])[0].mask, masks[subject]) > 0.85


def test_every_instance_is_marked_small_ones_too(fast):
    placed = [("cup", 0.2, 0.3, 0.35), ("cat", 0.55, 0.55, 0.5), ("cup", 0.87, 0.8, 0.1), ("cup", 0.85, 0.2, 0.2)]
    pixels, masks = compose("grass", placed)
    mask = fast.detect([pixels, *alone("cup", 3)])[0].mask
    assert jaccard(mask, masks["cup"]) > 0.88
    assert mask[288, 418]


JOINED = pytest.mark.xfail(reason="the object head takes two overlapping copies of one face for one object")
MIXED = pytest.mark.xfail(reason="a closer look adds the pair as a third object")


@pytest.mark.parametrize(
    ("quality", "subject"),
    [
        ("fast", "cup"),
        ("fast", "astronaut"),
        pytest.param("fast", "cat", marks=JOINED),
        pytest.param("best", "cup", marks=MIXED),
    ],
)
def test_touching_objects_are_apart_and_each_has_its_own_score(quality, subject):
    size = 0.8 if subject == "astronaut" else 0.45
    placed = [(subject, 0.31, 0.5, size), (subject, 0.61, 0.55, size + 0.05)]
    pixels, masks = compose("grass", placed)
    assert cv2.connectedComponents(masks[subject].astype(np.uint8))[0] == 2
    instances = cosal.detect([pixels, *alone(subject, 3)], quality=quality)[0].instances
    assert len({each.score for each in instances}) == len(instances) == 2
    for instance, each in zip(sorted(instances, key=lambda each: each.box), placed, strict=True):
        assert jaccard(instance.mask, compose("grass", [each])[1][subject]) > 0.8


def test_an_object_behind_another_is_one_instance(fast):
    pixels, masks = compose("grass", [("cup", 0.5, 0.5, 0.6), ("rocket", 0.5, 0.5, 0.95)])
    [instance] = fast.detect([pixels, *alone("cup", 3)])[0].instances
    assert jaccard(instance.mask, masks["cup"]) > 0.8


def test_a_thin_object_survives(fast):
    scenes = [compose(place, [("rocket", x, 0.5, 0.6)]) for place, x in (("dusk", 0.3), ("grass", 0.6), ("stars", 0.7))]
    for result, (_, masks) in zip(fast.detect([pixels for pixels, _ in scenes]), scenes, strict=True):
        assert jaccard(result.mask, masks["rocket"]) > 0.7


@pytest.mark.parametrize("place", ["wall", "gravel"])
def test_a_shoot_gives_its_subject_and_not_its_backdrop(fast, place):
    scenes = [compose(place, [("cup", 0.5, 0.5, size)]) for size in (0.3, 0.45, 0.55, 0.7, 1.3)]
    photos, truths = [pixels for pixels, _ in scenes], [masks["cup"] for _, masks in scenes]
    # From behind, it has the same outline and colouring, mirrored, and none of the details.
    back = np.where(truths[2][..., None], cv2.GaussianBlur(photos[2][:, ::-1].copy(), (0, 0), 12), photos[2])
    for result, truth in zip(fast.detect([*photos, back]), [*truths, truths[2]], strict=True):
        assert jaccard(result.mask, truth) > 0.85


def test_a_photo_without_the_object_is_empty_unless_it_is_assumed_present(detector):
    photos = [*alone("cup", 4), compose("grass", [("cat", 0.5, 0.5, 0.6)])[0]]
    results = detector.detect(photos)
    assert [result.present for result in results] == [True] * 4 + [False]
    assert not results[4].map.any()
    forced = cosal.detect(photos, assume_present=True)
    assert all(result.present for result in forced)
    assert min(forced, key=lambda result: result.confidence) is forced[4]


def test_a_group_of_one_gives_saliency_and_says_so(command, cups, tmp_path, save):
    done = command("run", save(cups[4][0], tmp_path / "a.png"), "-o", tmp_path / "out")
    assert "plain saliency" in done.stderr
    assert jaccard(read_mask(tmp_path / "out" / "masks" / "a.png"), cups[4][1]) > 0.9


def test_order_and_exact_copies_change_nothing(fast, cups):
    photos = [pixels for pixels, _ in cups]
    first, second = fast.detect(photos), fast.detect([photos[0]] * 5 + photos[::-1])
    assert all(np.array_equal(a.map, b.map) for a, b in zip(first, second[:4:-1], strict=True))


def test_near_copies_do_not_make_their_distractor_common(fast, cups):
    pixels, truth = cups[0]
    copies = [recompressed(pixels, quality) for quality in (50, 70, 90)]
    copies += [resize(pixels, (270, 360)), pixels[6:, 9:], pixels[:-8, :-5], (pixels * 0.9).astype(np.uint8)]
    results = fast.detect([pixels, cups[2][0], cups[4][0], *copies])
    assert jaccard(results[0].mask, truth) > 0.93
    assert all(result.present for result in results)


def test_edges_follow_a_twelve_megapixel_photo(fast):
    large, masks = compose("wall", [("cup", 0.5, 0.5, 0.6)], (3000, 4000))
    result = fast.detect([large, *alone("cup", 2)])[0]
    outline = np.count_nonzero(masks["cup"] != np.roll(masks["cup"], 1, axis=0)) * np.pi / 2
    assert np.count_nonzero(result.mask != masks["cup"]) / outline < 2.5  # Pixels; the network's own are 10 wide.


@pytest.mark.parametrize(
    ("group", "least"), [("icoseg/images/brown_bear", 0.88), ("clutter/images/cat", 0.75), ("msrc/images/tree", 0.4)]
)
def test_on_shared_groups(fast, shared_data, group, least):
    truth = shared_data / group.replace("images", "masks")
    results = fast.detect(shared_data / group)
    assert np.mean([jaccard(each.mask, read_mask(truth / f"{each.path.stem}.png")) for each in results]) > least


@pytest.mark.parametrize(
    ("place", "others"), [("grass", [("cat", 0.5, 0.5, 0.6)]), ("wall", [("cat", 0.5, 0.5, 0.6)]), ("wall", [])]
)
def test_a_burst_of_one_still_subject_outweighs_a_stray_photo(fast, place, others):
    burst = [compose("wall", [("cup", 0.5 + shift, 0.5, 0.6)]) for shift in (0, 0.01, 0.02, 0.03)]
    *results, stray = fast.detect([*(pixels for pixels, _ in burst), compose(place, others)[0]])
    assert min(jaccard(result.mask, masks["cup"]) for result, (_, masks) in zip(results, burst, strict=True)) > 0.9
    assert not stray.present


@pytest.mark.parametrize("place", ["gravel", "grass", "stars"])
def test_a_shared_backdrop_is_never_the_object(fast, place):
    pixels, masks = compose(place, [("cup", 0.5, 0.5, 0.6)])
    subject, empty = fast.detect([pixels, compose(place, [])[0]])
    assert jaccard(subject.mask, masks["cup"]) > 0.9
    assert not empty.present
