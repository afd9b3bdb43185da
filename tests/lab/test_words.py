"""The page says what happened, in words that are on the screen."""

import pytest
from playwright.sync_api import expect

from ravine import rules, theory
from tests.lab.driving import box, button, settled, type_keys


def alarms(ask, **settings):
    return {run["method"]: run["alarm"] for run in ask("runs", **settings)}


@pytest.mark.late
@pytest.mark.phone
def test_divergence_is_said_from_the_first_update(visit):
    page = visit("lesson=lookahead")
    button(page, "Step forward").tap()
    type_keys(box(page, "Step size"), "1.6")
    expect(page.locator(".alarms p")).to_have_text(
        [
            "Nesterov diverges: η·a = 1.6 is past its limit of 1.5 at μ = 0.5, "
            "where a = 1 is the curvature."
        ]
    )
    for update in ("2", "200"):
        type_keys(box(page, "Updates"), update)
        settled(page)
        expect(page.locator(".story")).to_contain_text("throws it back, higher than it was")

    type_keys(box(page, "Step size"), "1.4")
    expect(page.locator(".alarms p")).to_have_count(0)


@pytest.mark.parametrize("method", rules.CLASSICAL)
@pytest.mark.parametrize("momentum", [0, 0.5, 0.9])
def test_the_alarm_begins_at_the_stable_limit(ask, method, momentum):
    settings = {"objective": "x^2 + 5(x + y)^2", "methods": [method], "momentum": momentum}
    limit = theory.max_lr(method, momentum, curvature=11 + 101**0.5)
    assert ask("runs", **settings)[0]["max_lr"] == pytest.approx(limit)
    assert alarms(ask, lr=0.999 * limit, steps=20, **settings) == {method: ""}
    assert " diverges: η·λ = " in alarms(ask, lr=1.001 * limit, steps=20, **settings)[method]


@pytest.mark.parametrize(
    ("settings", "method", "words"),
    [
        ({"lr": 1.50001}, "nesterov", "1.50001 is past its limit of 1.5 "),
        ({"lesson": "ravine", "lr": 0.55}, "gd", "η·λ = 2.2 is past its limit of 2, where λ = 4"),
        ({"lesson": "ravine", "lr": 0.55, "start": [-5, 0]}, "gd", "Plain descent is unstable"),
        ({"objective": "x^3"}, "heavy-ball", "Heavy ball diverges. "),
        ({"objective": "sqrt(x)", "lr": 1}, "gd", "leaves the loss's domain"),
        ({"lesson": "limit-cycle"}, "heavy-ball", "never settles"),
        ({"lesson": "rare-features", "own": {"gd": {"lr": 5, "momentum": 0}}}, "gd", "diverges"),
    ],
)
def test_each_kind_of_failure_is_named(ask, settings, method, words):
    assert words in alarms(ask, **settings)[method]


def test_the_reason_for_an_outcome_is_on_the_screen(visit):
    page = visit("lesson=saddle&start=[1.5,0]&steps=400&updates=400")
    expect(page.locator(".legend [data-method=gd]")).to_contain_text("the slope is zero")
    page = visit("lesson=local-minima")
    expect(page.locator(".key li").first).to_have_text("at 0, loss 0")


def test_both_themes_draw_in_pythons_colours(visit, ask):
    page, catalog = visit("objective=beale&methods=%5B%22nesterov%22,%22adam%22%5D"), ask("catalog")
    for theme, switch in (("light", "Dark theme"), ("dark", "Light theme")):
        inks = {name: method["ink"][theme] for name, method in catalog["methods"].items()}
        for method in ("nesterov", "adam"):
            path = page.locator(f".picture [data-path={method}]")
            expect(path).to_have_attribute("stroke", inks[method]["line"])
        button(page, switch).click()
