"""The training and validation split, and the near duplicates that it keeps together."""

import base64
import io
import tracemalloc
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from composites import SUBJECTS
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from cosal.formats.near_duplicates import signature_of
from cosal.formats.splits import Candidate, _near_duplicate_sets, assign_splits


def photo(scene, take=0, category="cat", own_split="", earlier=""):
    """Return a made-up photo. The takes of one scene differ by a little noise."""
    cells = np.random.default_rng(scene).integers(3, 250, 288) + np.random.default_rng([scene, take]).integers(
        0, 3, 288
    )
    signature = base64.b64encode(cells.astype(np.uint8).tobytes()).decode()
    return Candidate(category, f"{scene}/{take}", signature, own_split, earlier)


def scene_of(candidate):
    return candidate.digest.split("/")[0]


def photos(own_splits=("",), shared=True):
    """Draw lists of photos. Only with `shared` does a scene appear in several classes."""

    def make(scene, take, category, own_split):
        return photo(scene, take, "abc"[category if shared else scene % 3], own_split)

    each = st.builds(make, st.integers(0, 24), st.integers(0, 2), st.integers(0, 2), st.sampled_from(own_splits))
    return st.lists(each, min_size=1, max_size=40)


def sides_by(key, candidates, sides):
    found = defaultdict(set)
    for candidate, side in zip(candidates, sides, strict=True):
        found[key(candidate)].add(side)
    return found


def remembered(candidates, share):
    sides = assign_splits(candidates, share)
    return [replace(each, earlier=side) for each, side in zip(candidates, sides, strict=True)]


SHARES = st.floats(0.01, 0.99)
ANY_SPLIT = ("", "", "", "train", "val", "test")
often = settings(max_examples=100)


@given(st.lists(st.integers(2, 60), min_size=1, max_size=3), SHARES)
def test_each_class_gets_its_share(sizes, share):
    candidates = [photo(100 * kind + n, category=str(kind)) for kind, size in enumerate(sizes) for n in range(size)]
    counts = Counter(zip([each.category for each in candidates], assign_splits(candidates, share), strict=True))
    for kind, size in enumerate(sizes):
        assert abs(counts[str(kind), "val"] - np.clip(share * size, 1, size - 1)) <= 0.5


@often
@given(photos(shared=False), SHARES, st.sampled_from(["", "train", "val"]))
def test_a_class_of_two_scenes_has_both_sides_and_a_class_of_one_trains(candidates, share, earlier):
    sides = assign_splits([replace(each, earlier=earlier) for each in candidates], share)
    for category, found in sides_by(lambda each: each.category, candidates, sides).items():
        scenes = {scene_of(each) for each in candidates if each.category == category}
        assert found == ({"train", "val"} if len(scenes) > 1 else {"train"})


@often
@given(photos(), SHARES)
def test_near_duplicates_lie_on_one_side_across_classes_and_every_class_trains(candidates, share):
    sides = assign_splits(candidates, share)
    assert all(len(found) == 1 for found in sides_by(scene_of, candidates, sides).values())
    assert all("train" in found for found in sides_by(lambda each: each.category, candidates, sides).values())


@often
@given(photos(ANY_SPLIT), SHARES, st.permutations("xyz"), st.data())
def test_names_and_order_do_not_matter(candidates, share, names, data):
    order = data.draw(st.permutations(range(len(candidates))))
    renamed = [replace(each, category=names["abc".index(each.category)]) for each in candidates]
    sides = assign_splits(candidates, share)
    assert assign_splits([renamed[index] for index in order], share) == [sides[index] for index in order]


@often
@given(photos(ANY_SPLIT), SHARES)
def test_a_second_call_changes_nothing(candidates, share):
    known = remembered(candidates, share)
    assert assign_splits(known, share) == [each.earlier for each in known]


@often
@given(photos(shared=False), photos(shared=False), SHARES)
def test_earlier_sides_stay_as_photos_are_added(first, added, share):
    known = remembered(first, share)
    assert assign_splits(known + added, share)[: len(known)] == [each.earlier for each in known]


@given(st.sets(st.integers(0, 999), min_size=3, max_size=50), SHARES)
def test_without_earlier_sides_a_new_photo_moves_at_most_one(scenes, share):
    candidates = [photo(scene) for scene in scenes]
    before, after = assign_splits(candidates[:-1], share), assign_splits(candidates, share)
    assert sum(old != new for old, new in zip(before, after[:-1], strict=True)) <= 1


def test_sets_that_come_to_be_joined_follow_their_majority():
    others = [photo(1, earlier="train"), photo(2, earlier="val")]
    for earlier, side in ((["val", "val", "train"], "val"), (["val", "train"], "train")):
        joined = [photo(0, take, earlier=each) for take, each in enumerate(earlier)]
        assert assign_splits(others + joined, 0.2) == ["train", "val"] + [side] * len(joined)


@often
@given(photos(ANY_SPLIT), SHARES | st.just(0))
def test_the_users_own_splits_are_honoured_and_not_leaked(candidates, share):
    own = sides_by(scene_of, candidates, [each.own_split for each in candidates])
    has_val = any("val" in found for found in own.values())
    for each, side in zip(candidates, assign_splits(candidates, share), strict=True):
        if each.own_split == "train" and not has_val:
            assert side in ("train", "val")
        elif each.own_split:
            assert side == each.own_split
        else:
            assert side in (own[scene_of(each)] & {"val", "test"} or {"train", "val"})


def test_val_is_carved_from_the_users_train_if_they_have_none():
    candidates = [photo(scene, own_split="train" if scene < 10 else "test") for scene in range(30)]
    assert Counter(assign_splits(candidates, 0.2)) == {"train": 8, "val": 2, "test": 20}


def test_the_users_val_counts_towards_the_share():
    candidates = [photo(scene, own_split="val" if scene < 3 else "") for scene in range(20)]
    assert Counter(assign_splits(candidates, 0.2)) == {"train": 16, "val": 4}


@given(photos(("", "train")))
def test_a_share_of_0_trains_on_everything(candidates):
    assert set(assign_splits(remembered(candidates, 0.5), 0)) == {"train"}


def test_photos_without_a_signature_are_told_apart_by_their_digests(tmp_path):
    assert signature_of(tmp_path / "gone.jpg") == ""
    candidates = [Candidate("cat", digest, "", "", "") for digest in ("a", "b", "a", "", "")]
    assert sorted(_near_duplicate_sets(candidates)) == [[0, 2], [1], [3], [4]]
    assert assign_splits([], 0.2) == []


def test_twenty_thousand_photos_take_little_memory():
    candidates = [photo(n if n < 16_000 else n // 4 * 4, n % 4, str(n // 1000)) for n in range(20_000)]
    tracemalloc.start()
    try:
        sides = assign_splits(candidates, 0.2)
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()
    assert Counter(sides) == {"train": 16_000, "val": 4_000}


def sets_of(sources):
    candidates = [Candidate("", str(index), signature_of(each), "", "") for index, each in enumerate(sources)]
    return sorted(map(sorted, _near_duplicate_sets(candidates)))


def resaved(image):
    image.save(file := io.BytesIO(), "JPEG", quality=30)
    return Image.open(file)


EDITS = {
    "resaved": resaved,
    "resized": lambda image: image.resize((160, 160)),
    "cropped": lambda image: image.crop((20, 15, 460, 345)),
    "shifted": lambda image: image.crop((24, 12, 480, 360)),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.25),
    "mirrored": ImageOps.mirror,
    "tilted": lambda image: image.rotate(2),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_copy_joins_its_photo_and_no_other(edit, cups):
    originals = [Image.fromarray(pixels) for pixels, _ in cups]
    assert sets_of(originals + list(map(EDITS[edit], originals))) == [[n, n + 6] for n in range(6)]


def test_the_frames_of_a_pan_are_one_set(cups):
    frames = [cups[0][0][:240, left : left + 240] for left in range(0, 240, 8)]
    assert sets_of([frames[0], frames[-1]]) == [[0], [1]]
    assert sets_of(frames) == [list(range(30))]


def test_products_of_one_outline_on_one_backdrop_stay_apart():
    outline = Image.new("L", (200, 200))
    ImageDraw.Draw(outline).ellipse((20, 0, 180, 200), 255)
    products = []
    for subject in SUBJECTS.values():
        products.append(Image.new("RGB", (480, 360), "white"))
        products[-1].paste(Image.fromarray(subject.photo()).resize(outline.size), (140, 80), outline)
    assert sets_of(products + list(map(resaved, products))) == [[n, n + 5] for n in range(5)]
