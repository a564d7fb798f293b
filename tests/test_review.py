"""The review from end to end: the real command, SAM, and a real browser."""

import http.client
import json
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
from firefox import firefox, wait_for
from PIL import Image
from playwright.sync_api import expect
from reviews import (
    accept,
    drag,
    holding,
    labels,
    open_photo,
    press,
    saved,
    serving,
    settle,
)

import cosal
from cosal.core.instances import Instance, union
from cosal.core.maps import jaccard, outline_of, resize, resize_mask, to_png
from cosal.review.assistant import Assistant
from cosal.review.corrections import ConflictError
from cosal.runs.folder import open_folder

ODD = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def template(riders, fast, tmp_path_factory):
    (folder := (root := tmp_path_factory.mktemp("riders")) / "in" / ODD).mkdir(parents=True)
    for index, (pixels, _) in enumerate(riders[:4]):
        (folder / f"{ODD * (index == 3)}{index}.png").write_bytes(to_png(pixels))
    cosal.run(root / "in", root / "out", fast)
    return root / "out"


@pytest.fixture
def out(template, tmp_path):
    """A copy of the run, with photos of its own."""
    return shutil.copytree(template.parent, tmp_path, dirs_exist_ok=True) / "out"


@contextmanager
def running(out):
    with subprocess.Popen(
        [sys.executable, "-m", "cosal", "review", out, "--no-browser"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stdout.readline().strip(), server
        finally:
            server.kill()


def test_click_apply_reload_export_and_run_again(out, page, riders, fast, command):
    cats, astronauts = ([masks[name] for _, masks in riders[:4]] for name in ("cat", "astronaut"))
    with running(out) as (address, _):
        page.goto(address)
        expect(page.locator(".card")).to_have_count(4)
        assert page.locator("#title").inner_text() == ODD
        confidences = [float(text[-4:]) for text in page.locator(".card b").all_inner_texts()]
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
        assert labels(out) == []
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
        page.reload()
        expect(page.locator(".card.changed")).to_have_count(3)
        assert jaccard(saved(out, "masks", 2), cats[2]) > 0.85
        press(page, "u")
        assert np.array_equal(saved(out, "masks", 1), accepted)
        open_photo(page, 1)
        accept(page)
        press(page, "p")
        assert np.array_equal(saved(out, "masks", 1), accepted)

        open_photo(page, 3)
        press(page, "n")
        page.reload()
        expect(page.locator("#subtitle")).to_contain_text("saved as not in this photo")
        settle(page)
        press(page, "Escape", "x")
        for kind in ("coco", "cutouts", "yolo"):
            page.get_by_label(kind, exact=True).check()
        page.locator("#run-export").click()
        expect(page.locator("#message")).to_contain_text("Exported 4 photos")
        opaque = np.array(Image.open(out / "cutouts" / ODD / "0.png"))[..., 3] >= 128
        assert not ((opaque != label) & ~outline_of(label) & ~outline_of(opaque)).any()
        assert len(json.loads((out / "coco.json").read_text())["images"]) == 4

    with running(out) as (address, server):  # The first was killed.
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


def test_two_tabs_missing_photos_and_the_guards(out, page, review):
    review()
    (other := page.context.new_page()).goto(page.url)
    for tab in (page, other):
        open_photo(tab, 0)
    press(page, "b")
    drag(page, (20, 20))
    press(other, "n")
    expect(other.locator("#message")).to_contain_text("another tab")
    assert saved(out, "labels", 0)[20, 20]

    shutil.move(out.parent / "in" / ODD / "2.png", out.parent)
    press(page, "Escape")
    open_photo(page, 2)
    expect(page.locator("#missing")).to_contain_text("moved or deleted")

    parts = urlsplit(page.url)
    assert parts.hostname == "127.0.0.1"
    files = f"/page/{parts.query.removeprefix('token=')}"

    def status(path, query=parts.query, **headers):
        with closing(http.client.HTTPConnection(parts.netloc)) as connection:
            connection.request("GET", f"{path}?{query}", headers=headers)
            return connection.getresponse().status

    assert status("/api/run") == status(f"{files}/style.css", "") == status("/", Origin=f"http://{parts.netloc}") == 200
    guarded = "/", "/api/run", "/page/style.css", "/page/wrong/style.css"
    assert {status(path, query) for path in guarded for query in ("", "token=%C3%A9")} == {403}
    assert status("/api/run", Host="other.test") == status("/api/run", Origin="http://other.test") == 403
    absent = f"{files}/../app.py", "/api/photos/4/large", "/api/photos/-1/large", "/docs"
    assert set(map(status, absent)) == {404}


def test_every_step_can_be_undone_and_redone_after_a_restart(template, page, review):
    out = review(template)
    first = [saved(out, "masks", index) for index in range(4)]
    open_photo(page, 0)
    press(page, "b")
    drag(page, (20, 340), (60, 340))
    press(page, "r")
    drag(page, (460, 20))
    press(page, "g", "z")
    assert saved(out, "labels", 0)[340, 20:60].all()
    accept(page)
    press(page, "Escape")
    open_photo(page, 0)
    press(page, "z")
    assert saved(out, "labels", 0)[340, 20:60].all()
    press(page, "o")
    drag(page, (330, 260))
    press(page, "Escape")
    page.locator("#apply").dblclick()
    expect(page.locator("#message")).to_contain_text("3 photos changed. These labels had been applied already")
    press(page, *"ppp")
    applied, label = saved(out, "masks", 1), saved(out, "labels", 0)
    review()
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
def test_a_stale_tabs_undo_spares_the_other_tabs_stroke(is_quick, template, page, review):
    out = review(template)
    (other := page.context.new_page()).goto(page.url)
    for tab in (page, other):
        open_photo(tab, 0)
        press(tab, "b")
    drag(page, (20, 20))
    with holding(other, "**/edit*") as until_asked:
        other.locator("#stage").click()
        until_asked()
        if is_quick:
            other.keyboard.press("z")
    press(other, *"z" * (not is_quick))
    expect(other.locator("#message")).to_contain_text("another tab")
    assert saved(out, "labels", 0)[20, 20]


def test_leaving_while_strokes_wait_their_turn_gives_a_warning(template, page, review):
    would_warn = "!window.dispatchEvent(new Event('beforeunload', { cancelable: true }))"
    out = review(template)
    open_photo(page, 0)
    with holding(page, "**/edit*"):
        page.keyboard.press("n")
        page.keyboard.press("b")
        page.locator("#stage").click()
        assert page.evaluate(would_warn)
    assert not page.evaluate(would_warn)
    assert saved(out, "labels", 0)[180, 240]


@pytest.mark.usefixtures("quick_reviews")
def test_both_pages_work_in_firefox(out, riders, tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("no Firefox")
    with serving(out) as address, firefox(program, tmp_path / "profile") as send:

        def value(expression):
            return send("ExecuteScript", script=f"return {expression}", args=[])

        def perform(kind, *actions):
            send("PerformActions", actions=[{"type": kind, "id": kind, "actions": actions}])
            wait_for(lambda: value("!document.body.classList.contains('is-busy')"))

        def type_key(key):
            perform("key", {"type": "keyDown", "value": key}, {"type": "keyUp", "value": key})

        def click_at(x, y):
            box = value("document.querySelector('#canvas').getBoundingClientRect().toJSON()")
            place = {"x": round(box["x"] + x * box["width"] / 480), "y": round(box["y"] + y * box["height"] / 360)}
            presses = ({"type": each, "button": 0} for each in ("pointerDown", "pointerUp"))
            perform("pointer", {"type": "pointerMove", **place}, *presses)

        send("Navigate", url=f"{address}#0/0")
        wait_for(lambda: value("document.querySelector('.object') !== null"))
        type_key("o")
        click_at(330, 260)
        assert jaccard(saved(out, "labels", 0), riders[0][1]["cat"]) > 0.85
        type_key("a")
        type_key("j")
        for count in (0, 1):
            click_at(330, 260)
            assert value("document.querySelectorAll('.selected').length") == count
        loaded = "[...document.images].filter(image => image.naturalWidth).length == 4"
        type_key("\ue00c")  # Escape
        wait_for(lambda: value(loaded))
        send("Navigate", url=(out / "report.html").as_uri())
        wait_for(lambda: value(loaded))


@pytest.mark.usefixtures("quick_reviews")
def test_large_photos_show_at_once_and_are_finished_when_needed(riders, fast, tmp_path, save, monkeypatch):
    monkeypatch.setattr(Assistant, "_work", lambda self: None)
    for index, (pixels, _) in enumerate(riders[:4]):
        save(resize(pixels, (900, 1200)), tmp_path / "in" / ODD / f"{index}.png", compress_level=1)
    out, cats = tmp_path / "out", [resize_mask(masks["cat"], (900, 1200)) for _, masks in riders[:4]]
    cosal.run(tmp_path / "in", out, fast)
    before = [saved(out, "masks", index) for index in range(4)]
    with open_folder(out, must_hold_run=True) as folder:
        first, opened, exported, lost = folder.plan.names
        with closing(Assistant(folder, "cpu", None)) as assistant:
            corrections, photo = assistant.corrections, folder.records[lost].source
            corrections.correct(first, corrections.version(first), lambda _: [Instance.of(cats[0], ODD)])
            assistant.spread(ODD, "consensus")
            corrections.travel_group(ODD, str(corrections.group_history(ODD).revision), -1)
            assert corrections.drafted() == []
            assert all(np.array_equal(saved(out, "masks", index), before[index]) for index in (1, 2, 3))
            stale = corrections.version(opened)
            for is_repeat in (False, True):
                assert assistant.spread(ODD, "consensus") == ((opened, exported, lost), [], is_repeat, 0)
            sketched = union(corrections.sketch(exported).objects, (360, 360))
            assert jaccard(sketched, resize_mask(cats[2], (360, 360))) > 0.85
            with pytest.raises(ConflictError):
                corrections.correct(opened, stale, lambda _: [])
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
