"""Starting the real server and the real browser, for the tests and the benchmark."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

RAVINE = Path(sys.executable).with_name("ravine")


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
def chromium():
    """The Chromium on PATH, or else Playwright's own."""
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


def settled(scope):
    """Wait until the picture and every panel show the scenario as it now is."""
    expect(scope.locator(".picture [data-path]").first).to_be_attached()
    expect(scope.locator("[aria-busy=true]")).to_have_count(0)


def slider(scope, name):
    return scope.get_by_role("slider", name=name, exact=True)


def box(scope, name):
    return scope.get_by_role("textbox", name=f"{name}, exact value", exact=True)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def position(scope, method):
    """Where the legend says that a method stands on a curve."""
    return scope.locator(f".legend [data-method={method}] data")
