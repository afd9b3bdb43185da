"""Rules that take the loss, or several gradients, in the lab."""

import csv
import json

import pytest
from playwright.sync_api import expect

import ravine
from ravine.lab.views.registry import VIEWS
from tests.lab.driving import settled
from tests.rules.documented import EXAMPLES

LOSSES = {
    "formula": {"objective": "ravine"},
    "table": {"table": {"file": "houses", "target": "price"}},
    "network": {"objective": ravine.network("xor", 2, points=9)},
}


@pytest.mark.parametrize("kind", LOSSES)
def test_every_quick_view_serves_them_and_has_their_counts(kind):
    lab = ravine.Lab(**LOSSES[kind], methods=["heavy-ball", EXAMPLES["conjugate"]], steps=3)
    answers = {}
    for name in (name for name, view in VIEWS.items() if not view.is_slow):
        reply = lab._workbench.reply(name, json.dumps(lab.scenario))
        assert reply.is_good or f"The view of {name} is for" in reply.text
        answers[name] = json.loads(reply.text).get("answer")
    built_in, searching = answers["runs"]
    assert built_in["calls"] is None
    assert searching["calls"]["total"].startswith("6 gradient + ")
    rows = csv.DictReader(answers["csv"].splitlines())
    assert [row["calls_of_gradient"] for row in rows] == list("01230246")


def test_the_loss_is_charted_by_gradient_calls_until_that_is_switched_off(page, tmp_path):
    lab = ravine.Lab("parabola", methods=["gd", EXAMPLES["sam"]], steps=4, updates=4)
    lab.save(tmp_path / "race.html")
    page.goto((tmp_path / "race.html").as_uri())
    settled(page)

    def lengths(axis):
        chart = page.get_by_role("img", name=f"Each method's loss by {axis}")
        expect(chart).to_be_visible()
        return chart.locator(".series").evaluate_all("all => all.map(line => line.getBBox().width)")

    expect(page.locator(".calls")).to_contain_text("sam: 8 gradient calls")
    plain, sam = lengths("gradient call")
    assert sam == pytest.approx(2 * plain, abs=1)
    page.get_by_role("switch", name="By gradient calls").click()
    assert lengths("update") == pytest.approx([sam, sam], abs=1)
