"""The page holds up to quick hands, small windows, and a server that stops."""

import re
import shutil
from urllib.parse import urlsplit

import numpy as np
import pytest
from composites import compose
from PIL import Image
from playwright.sync_api import expect
from reviews import (
    accept,
    click,
    drag,
    holding,
    labels,
    on_screen,
    open_photo,
    press,
    rows,
    saved,
    serving,
    settle,
)

import cosal
from cosal.core.maps import jaccard, resize, to_jpeg, to_png
from cosal.review.predictor import Predictor

LONG = "a very long name that a camera or a scraper has given to each of these photos, and then "
NAMES = [f"{LONG}{index}" for index in range(4)]


@pytest.fixture(scope="module")
def template(cups, fast, tmp_path_factory):
    """Four cups and a stray, and a group whose only photo is cut short."""
    root = tmp_path_factory.mktemp("hurry")
    files = {f"cups/{name}.png": to_png(cups[index][0]) for index, name in enumerate(NAMES)}
    files["cups/stray.png"] = to_png(compose("grass", [("astronaut", 0.5, 0.5, 0.8)])[0])
    files["damaged/short.jpg"] = to_jpeg(cups[0][0], 90)[:30]
    for name, content in files.items():
        (root / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "in" / name).write_bytes(content)
    cosal.run(root / "in", root / "out", fast)
    return root / "out"


def message(page):
    return page.locator("#message").inner_text()


def test_a_stopped_server_is_said_to_have_stopped(template, page, review):
    out = review(template)
    review.stop()
    press(page, "2")
    expect(page.locator(".card p")).to_have_text(["No picture, since the review has stopped."] * 5)
    click(page, "#groups button", has_text="damaged")
    expect(page.locator("#notice")).to_be_visible()
    assert "a restart changes the address" in page.locator("#notice").inner_text()
    with serving(out, urlsplit(page.url).port):
        click(page, "#groups button", has_text="cups")
        expect(page.locator("#notice")).to_be_visible()
        page.reload()
        assert page.locator("body").inner_text().startswith("This address is out of date")


def test_an_export_leaves_the_options_of_saved_formats_as_they_are(template, page, review, tmp_path):
    shutil.copytree(template, out := tmp_path / "out")
    cosal.export(out, "colmap", invert=True)
    before = {path: path.read_bytes() for kind in ("masks", "colmap") for path in (out / kind).rglob("*.png")}
    review()
    press(page, "x")
    page.get_by_label("csv", exact=True).check()
    press(page, "Enter")
    assert message(page).startswith("Exported 5 photos")
    assert (len(before), {path: path.read_bytes() for path in before}) == (10, before)


def test_the_export_dialog(template, page, review):
    out, background = review(template), page.get_by_label("Cut-out background")
    press(page, "x")
    background.fill("blu")
    press(page, "Enter")
    assert "“blu” is not a colour" in page.locator("#export .fault").inner_text()
    assert background.input_value() == "blu"
    background.fill("white")
    page.get_by_label("cutouts", exact=True).uncheck()
    press(page, "Enter")
    assert "Do you want to tick that?" in page.locator("#export .fault").inner_text()
    assert not (out / "cutouts").exists()

    background.fill("transparent")
    press(page, "Enter")
    expect(page.locator("#export")).to_be_hidden()
    assert message(page).startswith("Exported 5 photos")
    assert page.locator("#message").get_attribute("class") == ""
    assert {Image.open(path).mode for path in (out / "cutouts/cups").iterdir()} == {"RGBA"}

    (out / "overlays").mkdir()
    (out / "overlays/cups").write_text("in the way")
    press(page, "x")
    page.get_by_label("overlays", exact=True).check()
    press(page, "Enter")
    assert ("5 photos failed" in message(page), "stray.png" in message(page)) == (True, True)
    assert not re.search("short.jpg|Errno", message(page))


def test_the_gallery_shows_what_is_absent_damaged_or_in_the_way(template, page, review):
    out = review(template)
    captions = page.locator(".card span", has_text=LONG)
    assert captions.evaluate_all("all => all.map(each => each.scrollWidth <= each.clientWidth)") == [True] * 4
    click(page, "#show-absent")
    assert page.locator("#show-absent b").inner_text() == "1"
    assert page.locator(".card span").all_inner_texts() == ["stray.png"]
    (out / "labels").write_text("in the way")
    open_photo(page, "stray")
    press(page, "n")
    assert re.fullmatch(r".*labels.*: a file is in the way: move it, and try again", message(page))
    press(page, "Escape")
    click(page, "#groups button", has_text="damaged")
    assert re.search(r"could be marked.\s.*short.jpg: it is truncated", page.locator("#gallery").inner_text(), re.S)


def test_fass_is_named_and_leaves_absent_photos_absent(template, page, review, fast, monkeypatch):
    methods = {"consensus": fast, "fass": cosal.Detector("fass", views="lab,dinov2", superpixels=50)}
    monkeypatch.setattr(Predictor, "_method", lambda self, name: methods[name])
    out = review(template)
    open_photo(page, NAMES[0])
    accept(page)
    press(page, "Escape")
    page.locator("#method").select_option("fass")
    press(page, "p")
    expect(page.locator(".card", has_text="fass")).to_have_count(3)
    review.stop()
    found = [(row["method"], row["present"]) for row in rows(out).values()]
    assert found == [(None, True), *[("fass", True)] * 3, ("consensus", False)]
    assert "consensus, fass" in (out / "report.html").read_text()


def test_moving_through_a_group(template, page, review):
    out = review(template)
    order = [name.removesuffix(".png") for name in page.locator(".card span").all_inner_texts()]

    def position():
        return page.locator("#title").inner_text(), page.locator("#subtitle").inner_text()[:6]

    page.locator(".card").first.dblclick(delay=100)
    settle(page)
    assert (labels(out), page.locator(".selected").count()) == ([], 0)
    page.wait_for_timeout(300)
    page.locator("#accept").dblclick(delay=100)
    settle(page)
    assert (labels(out), "did not count" in message(page)) == (order[:1], True)

    page.reload()
    settle(page)
    assert position() == (f"cups/{order[1]}.png", "2 of 5")
    accept(page)
    assert position() == (f"cups/{order[2]}.png", "3 of 5")

    with holding(page, "**/open*") as until_asked:
        page.keyboard.press("ArrowRight")
        until_asked()
        for key in ("n", "Enter", "x"):
            page.evaluate("document.querySelector('#message').replaceChildren()")
            page.keyboard.press(key)
            assert "did not count" in message(page)
        page.keyboard.press("b")
    assert labels(out) == sorted(order[:2])
    assert page.locator("[data-tool=brush]").get_attribute("aria-pressed") == "true"

    page.go_back()
    expect(page.locator(".card.labelled")).to_have_count(2)
    expect(page.locator("#gallery")).to_be_visible()


def test_slips_of_the_hand(template, page, review, cups):
    out = review(template)
    open_photo(page, NAMES[0])
    for tool in "oab":
        press(page, tool)
        drag(page, (-24, 100), (-14, 200))
    press(page, "e")
    drag(page, (20, 340), (60, 340))
    assert message(page) == "That changed nothing."
    for tool in "ob":
        press(page, tool)
        page.mouse.move(*on_screen(page, 100, 100))
        page.mouse.down()
        page.mouse.move(*on_screen(page, 200, 200))
        press(page, "Escape")
        page.mouse.move(*on_screen(page, 220, 220))
        page.mouse.up()
        settle(page)
    assert (labels(out), page.locator("#stage").is_visible()) == ([], True)

    press(page, "o")
    x, y = on_screen(page, 115, 120)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 7, y + 7)
    page.mouse.up()
    settle(page)
    assert jaccard(saved(out, "labels", 0), compose("grass", [("cat", 0.24, 0.33, 0.42)])[1]["cat"]) > 0.85

    press(page, "n", "b")
    page.mouse.move(*on_screen(page, 300, 50))
    page.mouse.down()
    page.mouse.move(*on_screen(page, 400, 50))
    width = page.locator("#canvas").bounding_box()["width"]
    page.mouse.wheel(0, -300)
    page.wait_for_function(f"() => document.querySelector('#canvas').getBoundingClientRect().width > {1.5 * width}")
    page.mouse.up()
    settle(page)
    rows_painted, columns = np.nonzero(saved(out, "labels", 0))
    assert [rows_painted.mean(), columns.mean(), np.ptp(columns)] == pytest.approx([50, 350, 113], abs=2)

    width = page.locator("#canvas").bounding_box()["width"]
    page.set_viewport_size({"width": 1000, "height": 700})
    page.evaluate("() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert page.locator("#canvas").bounding_box()["width"] == pytest.approx(width)


def test_the_keyboard_alone(template, page, review):
    out = review(template)
    second = page.locator(".card span").nth(1).inner_text()
    press(page, "ArrowRight", "Enter")
    assert page.locator("#title").inner_text() == f"cups/{second}"
    press(page, "j", "Delete")
    assert not saved(out, "labels", second[:-4]).any()
    before = page.locator("#canvas").bounding_box()
    press(page, *["Shift+ArrowLeft"] * 3, "Shift+ArrowDown", "b", "d")
    after = page.locator("#canvas").bounding_box()
    assert [after["x"] - before["x"], after["y"] - before["y"]] == pytest.approx([120, -40], abs=0.1)
    scale = 480 / after["width"]
    centre = np.mean(np.nonzero(saved(out, "labels", second[:-4])), axis=1)
    assert centre.tolist() == pytest.approx([180 + 40 * scale, 240 - 120 * scale], abs=1.5)


def test_everything_is_in_reach_in_a_small_window(template, page, review):
    review(template)
    # Only the list of tools and the cards scroll, and only downwards.
    out_of_reach = """selector => [...document.querySelectorAll(selector)].filter(each => {
        const { left, right, bottom } = each.getBoundingClientRect();
        const isLow = bottom > innerHeight && !each.closest('#tools, .cards');
        return each.checkVisibility() && !each.closest('nav') && (left < 0 || right > innerWidth || isLow);
    }).map(each => each.textContent)"""
    for width, height in ((400, 620), (1000, 620), (800, 400)):
        page.set_viewport_size({"width": width, "height": height})
        for keys in (["Enter"], ["Escape", "x"], ["Escape"]):
            assert page.evaluate(out_of_reach, "body > :not(dialog) :is(button, select)") == []
            press(page, *keys)
            if keys == ["Enter"]:
                assert page.locator("#stage").bounding_box()["height"] > height / 3


def test_a_thin_cut_shows_on_a_large_photo(cups, fast, page, review, tmp_path, save):
    size = 4000, 3000
    save(resize(cups[4][0], size[::-1]), tmp_path / "in/large.jpg")
    cosal.run(tmp_path / "in", tmp_path / "out", fast, save="masks")
    out = review()
    press(page, "Enter", *"+++++++", "e", *"[[[[[[[[")
    drag(page, (1950.5, 1500.5), (2050.5, 1500.5), size=size)
    assert np.flatnonzero(~saved(out, "labels", "large")[1490:1510, 2000]).tolist() == [10]
    is_inside = "y => document.querySelector('.object').isPointInFill(new DOMPoint(2000, y))"
    assert [page.evaluate(is_inside, y) for y in (1498, 1500, 1502)] == [True, False, True]
    expect(page.locator("#detail")).to_have_attribute("href", re.compile("detail"))


def test_a_label_deleted_between_reviews_is_gone(template, page, review, fast, tmp_path):
    shutil.copytree(template.parent, tmp_path, dirs_exist_ok=True)
    out = review()
    for index, name in enumerate(NAMES[:2]):
        open_photo(page, name)
        press(page, "n", "Escape")
        if index == 0:  # After a run, no prediction lies under the label.
            review.stop()
            cosal.run(tmp_path / "in", out, fast)
            review()
    review.stop()
    shutil.rmtree(out / "labels")
    review()
    assert (page.locator(".card.labelled").count(), page.locator(".card.absent").count()) == (0, 1)


def test_the_reports_links_land_on_their_targets_in_a_narrow_window(template, page):
    page.set_viewport_size({"width": 500, "height": 700})
    page.goto((template / "report.html").as_uri())
    # Batches that were never laid out have only an estimated height.
    page.evaluate("""() => {
        const batch = document.querySelector('.cards');
        for (let count = 0; count < 55; count++) batch.append(batch.firstElementChild.cloneNode(true));
        batch.after(batch.cloneNode(true), batch.cloneNode(true));
    }""")
    page.get_by_role("link", name="skipped").click()
    page.wait_for_timeout(200)
    assert 0 <= page.locator("table").bounding_box()["y"] < 650
    captions = page.locator("figcaption span", has_text=LONG).first
    assert captions.evaluate("each => each.scrollWidth <= each.clientWidth")
