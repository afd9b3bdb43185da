"""A link holds what its visitor changed, and follows the teacher's edits."""

from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.lab.driving import (
    box,
    button,
    link_of,
    position,
    running_lab,
    settled,
)

SAMPLES = Path(__file__).parent / "samples"
BOWL = """
[bowl]
title = "A bowl"
text = "Raise the momentum."
claim = "It settles."
scenario = { objective = "%s", start = [-4, 1], lr = %s }
"""


@contextmanager
def course(folder, formula, lr):
    (file := folder / "course.toml").write_text(BOWL % (formula, lr))
    with running_lab("--port", "0", "--lessons", file) as address:
        yield address


def test_a_link_follows_the_teachers_edit(page, tmp_path):
    with course(tmp_path, "x^2 + 30y^2", 0.01) as address:
        page.goto(address)
        box(page, "Momentum").fill("0.5")
        assert link_of(page) == {"lesson": "bowl", "version": 2, "momentum": 0.5}
        fragment = urlsplit(page.url).fragment
        button(page, "Reset").click()
        expect(page.locator(".claim")).to_contain_text("With these settings")
        assert link_of(page) == {"lesson": "bowl"}
        settled(page)

    with course(tmp_path, "x^2 + 40y^2", 0.02) as address:
        page.goto(f"{address}#{fragment}")
        expect(page.locator("h1")).to_have_text("A bowl")
        expect(page.locator(".as-read")).to_contain_text("40")
        expect(box(page, "Step size")).to_have_value("0.02")
        expect(box(page, "Momentum")).to_have_value("0.5")

        page.goto(f"{address}#version=1&lesson=bowl&objective=x^2%2B30y^2")
        expect(page.get_by_role("alert")).to_contain_text("has another loss than this link")
        expect(page.locator(".as-read")).to_contain_text("30")
        page.goto("about:blank")


def test_a_stored_link_of_changes_opens(visit):
    page = visit((SAMPLES / "link-v2.txt").read_text().strip().removeprefix("#"))
    # On 0.5·2·x² from 2, both reach 1. Heavy ball then moves by −0.5 − 0.25 × 2.
    expect(position(page, "heavy-ball")).to_have_text("0")
    expect(position(page, "nesterov")).to_have_text("0.25")

    page.evaluate(
        "link => location.hash = link", (SAMPLES / "link-v2-rule.txt").read_text().strip()
    )
    # On x²/2 from 2, each step of 2 × 0.25 halves the position.
    expect(position(page, "twice")).to_have_text("0.5")
