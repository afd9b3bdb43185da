import base64
import json

import numpy as np
import pytest

from ravine.lab.workbench import Workbench
from tests.lab.driving import chromium, running_lab, settled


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
def page(browser):
    """A page that fails its test on any uncaught error, or any request that leaves the machine."""
    context = browser.new_context(viewport={"width": 1360, "height": 860})
    page, faults = context.new_page(), []
    local = ("http://127.0.0.1:", "file:", "blob:", "data:")
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    yield page
    context.close()
    assert not faults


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
        direct = kind in ("open", "file", "catalog")
        return send(kind, settings if direct else send("open", settings))

    return ask
