"""The review edits objects and classes, keeps them in its corrections, and learns from them."""

import json
import shutil

import numpy as np
import pytest
from composites import compose
from playwright.sync_api import expect
from reviews import accept, click, drag, labels, open_photo, press, rows, saved, settle

import cosal
from cosal.core.maps import jaccard, to_png
from cosal.review.assistant import Assistant
from cosal.runs.folder import open_folder

PLACES = "grass", "gravel", "wall", "moon", "dusk"
CUP, CAT = (120, 150), (345, 215)


def scene(subject, index):
    if subject == "both":
        return compose("moon", [("cup", 0.25, 0.42, 0.42), ("cat", 0.72, 0.6, 0.5)])
    return compose(PLACES[(index + len(subject)) % 5], [(subject, 0.35 + 0.06 * index, 0.5, 0.6 - 0.04 * index)])


@pytest.fixture(scope="module")
def runs(fast, tmp_path_factory):
    """One folder is run as a discovery, and its cups with the photo of both as a plain run."""
    root = tmp_path_factory.mktemp("objects")
    for subject, count in (("cup", 4), ("cat", 3), ("both", 1)):
        for index in range(count):
            for folder in ["mixed", *["cups"] * (subject != "cat")]:
                (root / folder).mkdir(exist_ok=True)
                (root / folder / f"{subject}-{index}.png").write_bytes(to_png(scene(subject, index)[0]))
    (root / "mixed/none-0.png").write_bytes(to_png(compose("gravel", [])[0]))
    (root / "cups/both-1.png").write_bytes(
        to_png(compose("wall", [("cup", 0.7, 0.4, 0.5), ("cat", 0.25, 0.6, 0.5)])[0])
    )
    cosal.run(root / "mixed", root / "discovered", fast, discover=True, save="masks,coco")
    cosal.run(root / "cups", root / "plain", fast, save="masks,coco")
    return root


def shown(page):
    return sorted(page.locator(".object").evaluate_all("all => all.map(each => each.dataset.category)"))


def classes(out):
    return {name: sorted(each["category"] for each in row["instances"]) for name, row in rows(out).items()}


def name_it(page, key, name):
    press(page, key)
    page.keyboard.type(name)
    press(page, "Enter")


def test_each_edit_of_an_object_lasts_and_teaches(runs, page, review, fast, tmp_path):
    out, truth = review(runs / "plain"), scene("both", 0)[1]
    open_photo(page, "both-0")
    assert shown(page) == ["cups"]
    drag(page, CUP, button="right")
    assert (shown(page), saved(out, "labels", "both-0").any()) == ([], False)
    press(page, "z")
    drag(page, CAT)
    name_it(page, "c", "<b>cat")
    assert shown(page) == ["<b>cat", "cups"]
    assert len(set(page.locator(".object").evaluate_all("all => all.map(each => each.style.color)"))) == 2

    whole = saved(out, "labels", "both-0")
    press(page, "s")
    drag(page, (120, 40), (120, 260))
    assert shown(page) == ["<b>cat", "cups", "cups"]
    press(page, "a")
    drag(page, CAT)
    drag(page, (100, 150))
    page.keyboard.down("Shift")
    drag(page, (140, 150))
    page.keyboard.up("Shift")
    press(page, "m")
    assert shown(page) == ["<b>cat", "cups"]
    press(page, "z")
    assert np.array_equal(saved(out, "labels", "both-0"), whole)
    assert jaccard(whole, truth["cup"] | truth["cat"]) > 0.85

    press(page, "p")
    review.stop()
    expected = {f"cup-{index}": ["cups"] for index in range(4)}
    expected |= {"both-0": ["<b>cat", "cups", "cups"], "both-1": ["<b>cat", "cups"]}
    assert classes(out) == expected
    cosal.run(runs / "cups", out, fast)
    assert classes(out) == expected
    assert len(json.loads((out / "coco.json").read_text())["annotations"]) == 9

    # Without its ledger, a copy of the labels says the same.
    cosal.run(runs / "cups", tmp_path / "other", fast, labels=shutil.copytree(out / "labels", tmp_path / "copy"))
    assert classes(tmp_path / "other")["both-0"] == expected["both-0"]
    assert np.array_equal(saved(tmp_path / "other", "masks", "both-0"), whole)


def test_reclassing_a_photos_only_object_does_not_rename_its_folder(runs, page, review, fast):
    out = review(runs / "plain")
    open_photo(page, "both-0")
    press(page, "o")
    drag(page, CAT)
    name_it(page, "c", "cat")
    review.stop()
    for _ in range(2):
        assert (classes(out)["both-0"], classes(out)["cup-0"]) == (["cat"], ["cups"])
        cosal.run(runs / "cups", out, fast)


def test_whichever_file_of_a_correction_the_user_changes_counts(runs, page, review, save):
    out = review(runs / "plain")
    for index in range(3):
        open_photo(page, f"cup-{index}")
        accept(page)
        press(page, *["Escape"] * page.locator("#back").is_visible())
    review.stop()
    drawing = json.loads((path := out / "labels/cup-0.json").read_text())
    assert (path.parent / drawing["imagePath"]).resolve() == runs / "cups/cup-0.png"
    drawing["shapes"].append({"label": "cups", "points": [[0, 0], [50, 0], [50, 50], [0, 50]]})
    path.write_text(edited := json.dumps(drawing))
    save(square := np.pad(np.ones((60, 80), bool), ((150, 150), (200, 200))), out / "labels/cup-1.png")
    (out / "labels/cup-2.png").unlink()
    for _ in range(2):
        images = {each.name: each for each in cosal.export(out, "masks").images}
        assert (len(images["cup-0"].instances), images["cup-2"].labelled) == (2, False)
        assert np.array_equal(saved(out, "masks", "cup-1"), square)
    assert (path.read_text(), (out / "labels/cup-2.json").exists()) == (edited, False)


def test_one_click_takes_a_near_miss(fast, page, review, tmp_path, save, monkeypatch):
    cups = [compose(PLACES[index], [("cup", 0.3, 0.5, 0.55), ("cup", 0.8, 0.5, 0.3)]) for index in range(2)]
    for index, (pixels, _) in enumerate(cups):
        save(pixels, tmp_path / f"cups/{index}.png")
    with monkeypatch.context() as patch:
        patch.setattr("cosal.consensus.seeker.ClassSeeker.least_presence", 1.01)
        cosal.run(tmp_path / "cups", tmp_path / "out", fast)
    out = review()
    open_photo(page, 0)
    assert (shown(page), page.locator(".near-miss").count()) == ([], 2)
    drag(page, (384, 180))
    assert (shown(page), page.locator(".near-miss").count()) == (["cups"], 1)
    press(page, "j", "t")
    assert shown(page) == ["cups", "cups"]
    assert jaccard(saved(out, "labels", 0), cups[0][1]["cup"]) > 0.85


def test_the_wall_rejects_reclasses_renames_and_merges(runs, page, review):
    out, crops = review(runs / "discovered"), page.locator(".crop")
    click(page, "#classes button", has_text="kind-1")
    name_it(page, "F2", "mug")
    assert page.locator("#classes span").all_inner_texts() == ["kind-2", "mug"]
    scores = list(map(float, crops.locator("b").all_inner_texts()))
    assert (len(scores), scores) == (5, sorted(scores))
    assert crops.first.locator("img").evaluate("each => each.decode().then(() => each.naturalWidth)") > 100

    crops.first.click()
    crops.nth(2).click(modifiers=["Shift"])
    press(page, "Delete")
    assert (crops.count(), len(labels(out))) == (2, 3)
    press(page, "z")
    assert (crops.count(), labels(out)) == (5, [])

    press(page, "Space", "ArrowRight", "Space", "c")
    click(page, "#names button", has_text="kind-2")
    assert page.locator("#classes small").all_inner_texts() == ["6", "3"]
    crops.first.dblclick()
    settle(page)
    assert "mug" in shown(page)
    press(page, "Escape", "F2")
    click(page, "#names button", has_text="kind-2")
    expect(crops).to_have_count(9)
    review.stop()
    assert [each["name"] for each in json.loads((out / "coco.json").read_text())["categories"]] == ["kind-2"]


def test_a_discovery_takes_a_class_for_an_empty_photo_and_is_applied_to(runs, page, review):
    out = review(runs / "discovered")
    before = classes(out)
    open_photo(page, "none-0")
    press(page, "b")
    drag(page, (100, 100))
    expect(page.locator("#message")).to_have_text("Choose a class for the new object first.")
    press(page, "5")
    drag(page, (100, 100))
    assert shown(page) == ["kind-2"]
    press(page, "n", "Escape")
    open_photo(page, "cat-0")
    accept(page)
    press(page, "p")
    assert page.locator("#message").get_attribute("class") == ""
    expect(page.locator("#message")).to_contain_text("changed")
    review.stop()
    assert classes(out) == before


def test_boxes_among_the_labels_are_outlined_with_the_reviews_own_weights(runs, tmp_path):
    out = shutil.copytree(runs / "plain", tmp_path / "out")
    shapes = [{"label": "cups", "shape_type": "rectangle", "points": [[30, 30], [300, 300]]}]
    (out / "labels").mkdir()
    (out / "labels/cup-0.json").write_text(json.dumps({"shapes": shapes, "imageHeight": 360, "imageWidth": 480}))
    with open_folder(out) as folder, pytest.raises(cosal.WeightsError, match="no-weights"):
        Assistant(folder, "cpu", tmp_path / "no-weights")


def test_a_split_lasts_though_the_users_own_mask_has_the_same_pixels(runs, page, review, fast, tmp_path):
    out = shutil.copytree(runs / "plain", tmp_path / "out")
    (out / "labels").mkdir()
    shutil.copy(out / "masks/both-0.png", out / "labels")
    review()
    open_photo(page, "both-0")
    press(page, "s")
    drag(page, (120, 40), (120, 260))
    review.stop()
    cosal.run(runs / "cups", out, fast)
    assert classes(out)["both-0"] == ["cups", "cups"]
