"""Serve a review in this process, and use its page."""

import json
import re
import threading
from contextlib import closing, contextmanager

import uvicorn
from playwright.sync_api import expect

from cosal.formats.masks import read_mask
from cosal.review.app import make_app
from cosal.review.assistant import Assistant
from cosal.review.server import listening
from cosal.runs.folder import open_folder

expect.set_options(timeout=60_000)


@contextmanager
def serving(out, port=0):
    with open_folder(out, must_hold_run=True) as folder, listening(port) as listener:
        port, token = listener.getsockname()[1], f"token-{id(folder)}"
        with closing(Assistant(folder, "cpu", None)) as assistant:
            server = uvicorn.Server(uvicorn.Config(make_app(assistant, port, token), log_config=None))
            (thread := threading.Thread(target=server.run, args=[[listener]])).start()
            try:
                yield f"http://127.0.0.1:{port}/?token={token}"
            finally:
                server.should_exit = True
                thread.join()


def settle(page):
    page.wait_for_function("() => !document.body.classList.contains('is-busy')", timeout=60_000)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def click(page, selector, **filters):
    page.locator(selector, **filters).click()
    settle(page)


def open_photo(page, name):
    click(page, "#gallery .card", has_text=f"{name}.png")
    expect(page.locator("#title")).to_have_text(re.compile(rf"{re.escape(str(name))}\.png$"))


def accept(page):
    page.wait_for_timeout(300)  # The page takes a quicker press for a slip.
    press(page, "Enter")


def on_screen(page, x, y, size=(480, 360)):
    """Return where a pixel of the photo is."""
    box = page.locator("#canvas").bounding_box()
    return box["x"] + x * box["width"] / size[0], box["y"] + y * box["height"] / size[1]


def drag(page, *points, button="left", size=(480, 360)):
    for number, point in enumerate(points):
        page.mouse.move(*on_screen(page, *point, size))
        if number == 0:
            page.mouse.down(button=button)
    page.mouse.up(button=button)
    settle(page)


@contextmanager
def holding(page, pattern):
    """Hold the next such request back for the length of a block."""
    held = []
    page.route(pattern, lambda route: held.append(route), times=1)

    def until_asked():
        while not held:
            page.wait_for_timeout(10)

    yield until_asked
    until_asked()
    held[0].continue_()
    settle(page)


def saved(out, kind, name):
    [path] = (out / kind).rglob(f"*{name}.png")
    return read_mask(path)


def labels(out):
    return sorted(path.stem for path in (out / "labels").rglob("*.png"))


def rows(out):
    return {each["name"]: each for each in json.loads((out / "results.json").read_text())["images"]}
