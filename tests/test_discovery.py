import json
import shutil

import numpy as np
import pytest
from composites import BACKDROPS, compose
from hypothesis import given
from hypothesis import strategies as st
from test_corrections import reviewing, without_clicks  # noqa: F401

import cosal
from cosal.consensus.kinds import FEWEST_PHOTOS, find_kinds
from cosal.consensus.projection import unit
from cosal.core.maps import jaccard, to_png
from cosal.formats.masks import read_mask

PLACES = list(BACKDROPS)
COUNTS = {"cup": 5, "cat": 4, "astronaut": 3}


def scene(subject, index):
    return compose(PLACES[(index + len(subject)) % 6], [(subject, 0.35 + 0.06 * index, 0.5, 0.8 - 0.07 * index)])


@pytest.fixture(scope="module")
def unsorted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unsorted")
    for subject, count in COUNTS.items():
        for index in range(count):
            (folder / f"{subject}-{index}.png").write_bytes(to_png(scene(subject, index)[0]))
    (folder / "none-0.png").write_bytes(to_png(compose("gravel", [])[0]))
    return folder


@pytest.fixture
def discovered(fast, unsorted, tmp_path):
    shutil.copytree(unsorted, tmp_path / "photos")
    cosal.run(tmp_path / "photos", tmp_path / "out", fast, discover=True, save="masks,report,coco,yolo")
    return tmp_path / "photos", tmp_path / "out"


def kinds_of(output):
    """Return the kinds that each subject's photos were given."""
    kinds = {}
    for row in json.loads((output / "results.json").read_text())["images"]:
        kinds.setdefault(row["name"].partition("-")[0], set()).add(row["category"])
    return kinds


def test_it_finds_each_kind_and_marks_it(discovered, unsorted):
    photos, output = discovered
    assert kinds_of(output) == {"cup": {"kind-1"}, "cat": {"kind-2"}, "astronaut": {"kind-3"}, "none": {""}}
    for subject in COUNTS:
        assert jaccard(read_mask(output / "masks" / f"{subject}-1.png"), scene(subject, 1)[1][subject]) > 0.85
    assert not read_mask(output / "masks" / "none-0.png").any()
    assert sorted(each.name for each in photos.iterdir()) == sorted(each.name for each in unsorted.iterdir())


def test_names_and_merges_need_no_photo_and_survive_more_photos(command, discovered):
    photos, output = discovered
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cosal.consensus.method.Consensus.__init__", None)
        assert command("rename", output, "kind-1", "mug").returncode == 0
        assert command("rename", output, "kind-2", "kind-3", "face").returncode == 0
        assert "0 skipped, 13 finished before" in command("run", photos, "-o", output, "--discover").stderr
    named = {"cup": {"mug"}, "cat": {"face"}, "astronaut": {"face"}, "none": {""}}
    assert kinds_of(output) == named
    assert [each["name"] for each in json.loads((output / "coco.json").read_text())["categories"]] == ["face", "mug"]
    assert "kind-" not in (output / "yolo" / "data.yaml").read_text()
    for index in (4, 5):  # Now the cats are the commonest.
        (photos / f"cat-{index}.png").write_bytes(to_png(scene("cat", index)[0]))
    command("run", photos, "-o", output, "--discover")
    assert kinds_of(output) == named


def test_a_correction_keeps_its_kinds_name_when_the_others_are_numbered_anew(fast, discovered):
    photos, output = discovered
    with reviewing(output) as step:
        step("cat-0", "accept")
    cosal.rename(output, {"kind-1": "mug"})
    cosal.run(photos, output, fast, discover=True)
    assert kinds_of(output) == {"cup": {"mug"}, "cat": {"kind-2"}, "astronaut": {"kind-1"}, "none": {""}}
    with reviewing(output) as step:
        assert not step("cat-0", "unlock")["labelled"]
    cosal.run(photos, output, fast, discover=True)
    assert len(kinds_of(output)["cat"]) == 1


def test_a_stopped_discovery_resumes_and_ends_the_same(fast, discovered, tmp_path):
    def stop(stage, done, total):
        if (stage, done) == ("photos", 5):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cosal.run(discovered[0], tmp_path / "stopped", fast, discover=True, save="coco", progress=stop)
    assert cosal.run(discovered[0], tmp_path / "stopped", fast, discover=True).finished_before == 5
    assert (tmp_path / "stopped" / "coco.json").read_bytes() == (discovered[1] / "coco.json").read_bytes()


def test_a_wrong_rename_changes_nothing(command, discovered):
    before = (discovered[1] / "results.json").read_bytes()
    for names, message in ((("kind-9", "x"), "choose from kind-1"), (("kind-1", " "), "cannot be empty")):
        done = command("rename", discovered[1], *names)
        assert (done.returncode, message in done.stderr) == (2, True)
    assert (discovered[1] / "results.json").read_bytes() == before


def test_the_report_opens_on_the_inventory_where_names_stay_text(discovered, page):
    images = cosal.rename(discovered[1], {"kind-2": "<b>cat</b>"}).images
    cups = sum(each.category == "kind-1" for image in images for each in image.instances)
    page.goto((discovered[1] / "report.html").as_uri())
    assert page.locator(".kind b").all_inner_texts() == ["kind-1", "<b>cat</b>", "kind-3"]
    assert page.locator(".kind small").first.inner_text() == f"5 photos · {cups} objects"
    assert page.locator(".kind").first.locator("svg").count() == 5
    assert page.locator(".kind").first.bounding_box()["y"] < 400


def test_a_plain_run_marks_only_the_commonest_kind_and_points_to_discovery(fast, unsorted):
    for result in fast.detect(unsorted):
        assert result.present == result.path.name.startswith("cup")
        assert "--discover" in result.note


def test_photos_of_which_none_recurs_stay_empty(fast):
    results = fast.detect([scene(subject, 0)[0] for subject in COUNTS], discover=True)
    assert not any(each.present for each in results)
    assert "no kind" in results[0].note


@given(st.lists(st.integers(1, 8), min_size=1, max_size=6), st.integers(0, 99))
def test_well_parted_kinds_are_found_whole_in_any_order(sizes, seed):
    random = np.random.default_rng(seed)
    truth = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    kinds = find_kinds(unit(np.eye(64)[truth] + random.normal(0, 0.04, (len(truth), 64))))
    wanted = [np.flatnonzero(truth == kind).tolist() for kind, size in enumerate(sizes) if size >= FEWEST_PHOTOS]
    assert sorted(kinds) == sorted(wanted)
    assert list(map(len, kinds)) == sorted(map(len, kinds), reverse=True)
