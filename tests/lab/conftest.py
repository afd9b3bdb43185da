import base64
import json

import numpy as np
import pytest

from ravine.lab.workbench import Workbench
from tests.lab.driving import (
    LAPTOP,
    PHONE,
    chromium,
    delay_answers,
    running_lab,
    settled,
    watched_page,
)


def pytest_configure(config):
    config.addinivalue_line("markers", "phone: the page is 390 px wide and has a touch screen")
    config.addinivalue_line("markers", "late: every answer reaches the page 300 ms late")


@pytest.fixture(scope="session")
def address():
    with running_lab("--port", "0") as address:
        yield address


# Playwright runs an event loop in this thread, which must not outlast the tests that use it.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, request):
    """The marks `phone` and `late` give it a touch screen, and answers that come 300 ms late."""
    marked = request.node.get_closest_marker
    with watched_page(browser, **PHONE if marked("phone") else LAPTOP) as page:
        if marked("late"):
            delay_answers(page)
        yield page


@pytest.fixture
def visit(page, address):
    def visit(fragment=""):
        page.goto("about:blank")
        page.goto(f"{address}#{fragment}")
        settled(page)
        return page

    return visit


def _decoded(value):
    if "float64" in value:
        return np.frombuffer(base64.b64decode(value["float64"]), "<f8")
    return value


@pytest.fixture(scope="session")
def workbench():
    return Workbench()


@pytest.fixture(scope="session")
def ask(workbench):
    """Asks as the page does: first opens the settings, then asks about that scenario."""

    def send(kind, request):
        good, text = workbench.reply(kind, json.dumps(request))
        reply = json.loads(text, object_hook=_decoded)
        if not good:
            raise ValueError(reply["error"])
        return reply["answer"]

    def ask(kind, **settings):
        direct = kind in ("open", "file", "columns", "catalog")
        return send(kind, settings if direct else send("open", settings))

    return ask
