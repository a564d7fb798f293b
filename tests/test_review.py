"""The review from end to end: a real server, and a real browser."""

import http.client
import json
import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import cosal
from cosal.core.maps import jaccard, resize, resize_mask
from cosal.formats.masks import read_mask
from cosal.review.assistant import Assistant
from cosal.review.corrections import ConflictError
from cosal.review.editing import with_region, with_stroke
from cosal.runs.folder import open_folder

ODD = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=90_000)


@pytest.fixture
def out(riders, fast, tmp_path, save):
    for index, (pixels, _) in enumerate(riders[:4]):
        save(pixels, tmp_path / "in" / ODD / f"{ODD * (index == 3)}{index}.png")
    cosal.run(tmp_path / "in", tmp_path / "out", fast)
    return tmp_path / "out"


@contextmanager
def review(out):
    with subprocess.Popen(
        [sys.executable, "-m", "cosal", "review", out, "--no-browser"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stdout.readline().strip(), server
        finally:
            server.kill()


def saved(out, kind, index):
    [path] = (out / kind / ODD).glob(f"*{index}.png")
    return read_mask(path)


def settle(page):
    expect(page.locator("body")).not_to_have_class(re.compile("is-busy"))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def open_photo(page, index):
    page.locator(".card", has_text=f"{index}.png").click()
    expect(page.locator("#title")).to_contain_text(f"{index}.png")
    settle(page)


def drag(page, *points):
    """Points are x and y in the photo's pixels."""
    box = page.locator("#canvas").bounding_box()
    for number, (x, y) in enumerate(points):
        page.mouse.move(box["x"] + x * box["width"] / 480, box["y"] + y * box["height"] / 360)
        if number == 0:
            page.mouse.down()
    page.mouse.up()
    settle(page)


def test_click_apply_reload_export_and_run_again(out, page, riders, fast, command):
    cats, astronauts = ([masks[name] for _, masks in riders[:4]] for name in ("cat", "astronaut"))
    with review(out) as (address, _):
        page.goto(address)
        expect(page.locator(".card")).to_have_count(4)
        assert page.locator("#title").inner_text() == ODD
        confidences = list(map(float, page.locator(".card b").all_inner_texts()))
        assert confidences == sorted(confidences)
        assert "is using" in command("run", out.parent / "in", "-o", out).stderr

        accepted = saved(out, "masks", 1)
        open_photo(page, 0)
        expect(page.locator("#readiness")).to_have_text("Ready for clicks")
        press(page, "o")
        drag(page, (70, 20), (260, 340))
        assert jaccard(saved(out, "labels", 0), astronauts[0]) > 0.8
        press(page, "a")
        drag(page, (330, 260))
        assert saved(out, "labels", 0)[cats[0]].mean() > 0.9
        press(page, "z", "z")
        assert not list((out / "labels").rglob("*.png"))
        press(page, "o", "+")
        drag(page, (330, 260))
        press(page, "g", "g", "g", "0", "b")
        assert jaccard(saved(out, "labels", 0), cats[0]) > 0.9
        drag(page, (20, 20), (60, 20))
        assert saved(out, "labels", 0)[20, 20:60].all()
        press(page, "e", "]")
        drag(page, (20, 20), (60, 20))
        label = saved(out, "labels", 0)
        assert not label[:60].any()

        press(page, "p")
        expect(page.locator("#message")).to_contain_text("3 photos changed")
        expect(page.locator(".card.changed")).to_have_count(3)
        assert jaccard(saved(out, "masks", 2), cats[2]) > 0.85
        press(page, "u")
        assert np.array_equal(saved(out, "masks", 1), accepted)
        open_photo(page, 1)
        press(page, "Enter", "p")
        assert np.array_equal(saved(out, "masks", 1), accepted)

        open_photo(page, 3)
        press(page, "n")
        page.reload()
        expect(page.locator("#subtitle")).to_contain_text("saved as not in this photo")
        press(page, "Escape", "x")
        for kind in ("coco", "cutouts", "yolo"):
            page.get_by_label(kind, exact=True).check()
        page.locator("#run-export").click()
        expect(page.locator("#message")).to_contain_text("Exported 4 photos")
        assert np.array_equal(np.array(Image.open(out / "cutouts" / ODD / "0.png"))[..., 3] >= 128, label)
        assert len(json.loads((out / "coco.json").read_text())["images"]) == 4

    with review(out) as (address, server):  # The first was killed.
        page.goto(address)
        expect(page.locator(".card.labelled")).to_have_count(3)
        open_photo(page, 1)
        press(page, "l")
        server.send_signal(signal.SIGTERM)
        assert server.wait() == 0
    assert not json.loads((out / "results.json").read_text())["images"][1]["labelled"]
    images = cosal.run(out.parent / "in", out, fast).images
    assert [(image.labelled, image.present) for image in images] == [
        (True, True),
        (False, True),
        (False, True),
        (True, False),
    ]
    assert np.array_equal(saved(out, "masks", 0), label)


def test_two_tabs_missing_photos_and_the_guards(out, page):
    with review(out) as (address, _):
        other = page.context.new_page()
        for tab in (page, other):
            tab.goto(address)
            open_photo(tab, 0)
        press(page, "b")
        drag(page, (20, 20))
        press(other, "n")
        expect(other.locator("#message")).to_contain_text("another tab")
        assert saved(out, "labels", 0)[20, 20]

        held = []
        page.route("**/large*", lambda route: held.append(route))
        for key in ("ArrowRight" if page.locator("#subtitle").inner_text()[0] == "1" else "ArrowLeft", "n", "Enter"):
            page.keyboard.press(key)
        while not held:
            page.wait_for_timeout(20)
        held[0].continue_()
        page.unroute("**/large*")
        settle(page)
        assert len(list((out / "labels").rglob("*.png"))) == 1  # The photo that was not in sight yet has none.

        shutil.move(out.parent / "in" / ODD / "2.png", out.parent)
        press(page, "Escape")
        open_photo(page, 2)
        expect(page.locator("#missing")).to_contain_text("moved or deleted")

        parts = urlsplit(address)
        assert parts.hostname == "127.0.0.1"

        def status(path, query=parts.query, **headers):
            with closing(http.client.HTTPConnection(parts.netloc)) as connection:
                connection.request("GET", f"{path}?{query}", headers=headers)
                return connection.getresponse().status

        assert status("/api/run") == status("/page/style.css") == status("/", Origin=f"http://{parts.netloc}") == 200
        assert {
            status(path, query) for path in ("/", "/api/run", "/page/style.css") for query in ("", "token=%C3%A9")
        } == {403}
        assert status("/api/run", Host="other.test") == status("/api/run", Origin="http://other.test") == 403
        assert {
            status(path) for path in ("/page/../app.py", "/api/photos/4/large", "/api/photos/-1/large", "/docs")
        } == {404}


def test_every_step_can_be_undone_and_redone_after_a_restart(out, page, riders):
    first = [saved(out, "masks", index) for index in range(4)]
    with review(out) as (address, _):
        page.goto(address)
        open_photo(page, 0)
        expect(page.locator("#readiness")).to_have_text("Ready for clicks")
        press(page, "b")
        drag(page, (20, 340), (60, 340))
        press(page, "r")
        drag(page, (460, 20))
        press(page, "g", "z")
        assert saved(out, "labels", 0)[340, 20:60].all()
        press(page, "Enter", "Escape")
        open_photo(page, 0)
        press(page, "z")
        assert saved(out, "labels", 0)[340, 20:60].all()
        press(page, "o")
        drag(page, (330, 260))
        press(page, "Escape")
        page.locator("#apply").dblclick()
        expect(page.locator("#message")).to_contain_text("3 photos changed. These labels had been applied already")
        press(page, *"pppppp")
        applied, label = saved(out, "masks", 1), saved(out, "labels", 0)
    with review(out) as (address, _):
        page.goto(address)
        expect(page.locator("#undo-apply")).to_be_enabled()
        press(page, "u")
        expect(page.locator("#undo-apply")).to_be_disabled()
        assert np.array_equal(saved(out, "masks", 1), first[1])
        press(page, "i")
        assert np.array_equal(saved(out, "masks", 1), applied)
        open_photo(page, 0)
        press(page, "z", "z")
        assert np.array_equal(saved(out, "masks", 0), first[0])
        press(page, "y", "Control+Shift+Z")
        assert np.array_equal(saved(out, "labels", 0), label)


@pytest.mark.parametrize("is_quick", [True, False])
def test_a_stale_tabs_undo_spares_the_other_tabs_stroke(is_quick, out, page):
    with review(out) as (address, _):
        other, held = page.context.new_page(), []
        for tab in (page, other):
            tab.goto(address)
            open_photo(tab, 0)
        press(page, "b")
        drag(page, (20, 20))
        other.route("**/edit*", lambda route: held.append(route), times=1)
        other.locator("#canvas").click()
        while not held:
            other.wait_for_timeout(20)
        if is_quick:
            other.keyboard.press("z")
        held[0].continue_()
        settle(other)
        press(other, *"z" * (not is_quick))
        expect(other.locator("#message")).to_contain_text("another tab")
        assert saved(out, "labels", 0)[20, 20]


def test_leaving_while_strokes_wait_their_turn_gives_a_warning(out, page):
    would_warn = "!window.dispatchEvent(new Event('beforeunload', { cancelable: true }))"
    with review(out) as (address, _):
        page.goto(address)
        open_photo(page, 0)
        held = []
        page.route("**/edit*", lambda route: held.append(route), times=1)
        page.keyboard.press("n")
        page.keyboard.press("b")
        page.locator("#canvas").click()
        assert page.evaluate(would_warn)
        while not held:
            page.wait_for_timeout(20)
        held[0].continue_()
        settle(page)
        assert not page.evaluate(would_warn)
        assert saved(out, "labels", 0)[180, 240]


def test_large_photos_show_at_once_and_are_finished_when_needed(riders, fast, tmp_path, save, monkeypatch):
    monkeypatch.setattr(Assistant, "_work", lambda self: None)
    for index, (pixels, _) in enumerate(riders[:4]):
        save(resize(pixels, (900, 1200)), tmp_path / "in" / ODD / f"{index}.png")
    out, cats = tmp_path / "out", [resize_mask(masks["cat"], (900, 1200)) for _, masks in riders[:4]]
    cosal.run(tmp_path / "in", out, fast)
    before = [saved(out, "masks", index) for index in range(4)]
    with open_folder(out, must_hold_run=True) as folder:
        first, opened, exported, lost = folder.plan.names
        with closing(Assistant(folder, "cpu", None)) as assistant:
            corrections, photo = assistant.corrections, folder.records[lost].source
            corrections.correct(first, corrections.version(first), lambda _: cats[0])
            assistant.spread(ODD, "consensus")
            corrections.travel_group(ODD, corrections.group_card(ODD)["version"], -1)
            assert corrections.drafted() == []
            assert all(np.array_equal(saved(out, "masks", index), before[index]) for index in (1, 2, 3))
            stale = corrections.version(opened)
            for is_repeat in (False, True):
                assert assistant.spread(ODD, "consensus") == ((opened, exported, lost), [], is_repeat)
            assert jaccard(corrections.sketch(exported), resize_mask(cats[2], (360, 360))) > 0.85
            with pytest.raises(ConflictError):
                corrections.correct(opened, stale, np.logical_not)
            assert corrections.drafted() == [exported, lost]
            photo.rename(tmp_path / "away.png")
            corrections.export(["masks"], {})
            applied = [saved(out, "masks", index) for index in range(4)]
            assert np.array_equal(applied[3], before[3])
            (tmp_path / "away.png").rename(photo)
            assistant.spread(ODD, "consensus")
    assert jaccard(saved(out, "masks", 3), cats[3]) > 0.85
    cosal.run(tmp_path / "in", out, fast)
    assert all(np.array_equal(saved(out, "masks", index), applied[index]) for index in range(3))


def test_a_folder_without_a_finished_run_is_refused(command, tmp_path):
    done = command("review", tmp_path, "--no-browser")
    assert (done.returncode, "holds no run" in done.stderr) == (2, True)


def test_removing_an_object_leaves_no_rim_and_spares_thin_things_elsewhere():
    y, x = np.mgrid[:256, :256]
    pole, distance = (x == 230) & (y > 20), np.hypot(y - 128, x - 100)
    assert np.array_equal(with_region((distance < 52) | pole, 50 - distance, "remove"), pole)


def test_a_stroke_of_one_point_is_a_dot():
    dot = with_stroke(np.zeros((100, 200), bool), np.array([[0.5, 0.5]]), 0.05, "add")
    assert (dot[50, 100], dot.sum()) == (True, pytest.approx(np.pi * 10**2, rel=0.1))
