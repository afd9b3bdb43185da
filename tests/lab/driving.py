"""Starting the real server and the real browser, for the tests and the benchmark."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import parse_qsl

from playwright.sync_api import expect, sync_playwright

from ravine.lab.lessons.lesson import FREE
from ravine.lab.workbench import Workbench

RAVINE = Path(sys.executable).with_name("ravine")
LAPTOP = {"viewport": {"width": 1360, "height": 860}}
PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}


@contextmanager
def running_lab(*options):
    """`ravine lab` in a process of its own. Yields the address that it prints."""
    command = [RAVINE, "lab", "--no-browser", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


@contextmanager
def running_notebook(sources, folder):
    """A notebook of these cells, in a JupyterLab of its own. Yields its address."""
    # As plain JSON, since importing nbformat takes seconds.
    unrun = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    notebook = {
        "nbformat": 4,
        "nbformat_minor": 4,
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        "cells": [unrun | {"source": source} for source in sources],
    }
    (folder / "lab.ipynb").write_text(json.dumps(notebook))
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += ["--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    command += [
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment = os.environ | {name: str(folder / name) for name in folders}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            found = (
                re.search(r"(http://127\S+/lab)(\?token=\w+)", line) for line in process.stderr
            )
            address, token = next(filter(None, found)).groups()
            yield f"{address}/tree/lab.ipynb{token}"
        finally:
            process.terminate()


def run_cell(page, index):
    expect(page.get_by_text("| Idle")).to_be_visible(timeout=90_000)
    page.locator(".jp-Cell .cm-content").nth(index).click()
    page.keyboard.press("Control+Enter")


@contextmanager
def chromium():
    """The Chromium on PATH, or else Playwright's own. The shell does without a costly window."""
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@contextmanager
def watched_page(browser, **options):
    """A page that fails on any uncaught error, or any request that leaves the machine."""
    local, faults = ("http://127.0.0.1:", "file:", "blob:", "data:"), []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda one: one.url.startswith(local) or faults.append(one.url))
        yield page
    assert not faults, "\n".join(faults)


def settled(scope):
    """Wait until the picture and every panel show the scenario as it now is."""
    expect(scope.locator(".picture [data-path]").first).to_be_attached()
    # A network's panels train it some 200 times.
    expect(scope.locator("[aria-busy=true]")).to_have_count(0, timeout=120_000)


def slider(scope, name):
    return scope.get_by_role("slider", name=name, exact=True)


def box(scope, name):
    return scope.get_by_role("textbox", name=f"{name}, exact value", exact=True)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def go_to(page, tab):
    """Opens a lesson from the contents."""
    button(page, "Contents").click()
    page.get_by_role("dialog").get_by_role("button").filter(
        has=page.locator("b").get_by_text(tab, exact=True)
    ).click()


def run_question(scope, index=0, prediction=None):
    """Picks a prediction, or else the first, and presses "Run it"."""
    question = scope.locator(".experiments")
    if index or button(question, "Question 1").count():
        button(question, f"Question {index + 1}").click()
    question.get_by_role("radio", name=prediction, exact=True).first.check()
    button(question, "Run it").click()


def hand_in(page, name, folder):
    """Saves the student's file in this folder, and leaves the dialog open."""
    button(page, "Hand in").click()
    page.get_by_label("Your name").fill(name)
    with page.expect_download() as started:
        button(page, "Save my file").click()
    started.value.save_as(file := folder / started.value.suggested_filename)
    return file


def position(scope, method):
    """Where the legend says that a method stands on a curve."""
    return scope.locator(f".legend [data-method={method}] data")


def delay_answers(page, milliseconds=300):
    """Holds back every answer, from the next page load on."""
    page.add_init_script(
        f"""const promptly = fetch;
        globalThis.fetch = (...request) => promptly(...request).then((response) =>
          new Promise((resolve) => setTimeout(resolve, {milliseconds}, response)));"""
    )


def type_keys(field, text, *, at=None, pause=40):
    """Types key by key: over the whole text, or with the caret after `at` characters."""
    field.focus()
    if at is None:
        field.press("ControlOrMeta+a")
    else:
        field.evaluate("(input, at) => input.setSelectionRange(at, at)", at)
    field.page.keyboard.type(text, delay=pause)


def drag(page, element, by):
    bounds = element.bounding_box()
    x, y = bounds["x"] + bounds["width"] / 2, bounds["y"] + bounds["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + by[0], y + by[1], steps=3)
    page.mouse.up()


def swipe(element, by, *, spread=None):
    """Drags a finger from an element's middle. With `spread`, two fingers that start 60 px apart
    and end that many times as far apart."""
    element.evaluate("element => element.scrollIntoView({block: 'center'})")
    bounds, moves = element.bounding_box(), 8
    x, y = bounds["x"] + bounds["width"] / 2, bounds["y"] + bounds["height"] / 2
    screen = element.page.context.new_cdp_session(element.page)

    def touch(kind, share):
        offsets = [side * 30 * spread**share for side in (-1, 1)] if spread else [0]
        points = [{"x": x + by[0] * share + off, "y": y + by[1] * share} for off in offsets]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    touch("touchStart", 0)
    for move in range(1, moves + 1):
        touch("touchMove", move / moves)
    element.page.wait_for_timeout(120)  # A finger that rests before it lifts starts no fling.
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    screen.detach()


def link_of(page):
    """The fields in the page's URL, once a pending write has reached it."""
    fragment = page.evaluate(
        "new Promise((resolve) => setTimeout(() => resolve(location.hash.slice(1)), 200))"
    )
    return {
        name: text if name in ("lesson", "objective") else json.loads(text)
        for name, text in parse_qsl(fragment)
    }


def _patched(before, changes):
    if not (isinstance(before, dict) and isinstance(changes, dict)):
        return changes
    merged = before | {key: _patched(before.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in merged.items() if value is not None}


def linked(page):
    """The scenario that the page's URL stands for, with a built-in lesson's settings filled in."""
    fields = link_of(page)
    is_of_changes = fields.get("version") == 2 or fields.keys() == {"lesson"}
    if not is_of_changes or fields["lesson"] in FREE:
        return fields
    preset = Workbench().open({"lesson": fields["lesson"]}).model_dump(mode="json")
    return _patched(preset, fields | {"version": 1})


class _StaticFiles(SimpleHTTPRequestHandler):
    def do_GET(self):
        if not self.server.intercept(self):
            super().do_GET()

    def log_message(self, *_):
        pass


@contextmanager
def static_host(folder):
    """`python -m http.server` on a free port. Its `intercept` may answer a request first."""
    handler = partial(_StaticFiles, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.intercept = lambda request: False
        server.handle_error = lambda *_: None  # A browser may hang up.
        server.address = f"http://127.0.0.1:{server.server_port}/"
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()
