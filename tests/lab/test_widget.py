import numpy as np
import pytest
from playwright.sync_api import expect

import ravine
from tests.lab.driving import box, button, position, run_cell, running_notebook


def test_settings_are_attributes_and_runs_follow_them():
    lab = ravine.Lab()
    assert lab.runs["nesterov"].positions[2, 0] == 0.9375
    lab.momentum, lab.parameters, lab.updates = 0, {"a": 2}, 30
    assert (lab.steps, lab.runs["nesterov"].positions[2, 0]) == (30, 0.5)
    assert ravine.Lab(**lab.scenario).scenario == lab.scenario

    lab.objective = "beale"
    assert (lab.lesson, lab.start) == ("explore", [1, 1.5])
    lab.update(steps=7, start=np.array([2, 0]))
    assert (lab.updates, lab.runs["gd"].positions[0].tolist()) == (7, [2, 0])


def test_a_bad_setting_is_refused_and_changes_nothing():
    lab = ravine.Lab("beale")
    before = dict(lab.scenario)
    for name, value in [("momentum", 2), ("start", [1]), ("objective", "x +"), ("steps", "many")]:
        with pytest.raises(ValueError, match=r"\S"):
            setattr(lab, name, value)
    assert lab.scenario == before


@pytest.mark.parametrize("objective", ["beale", ravine.Objective(lambda x: x @ x, lambda x: 2 * x)])
def test_assigned_runs_are_the_runs_shown(objective):
    lrs = {"gd": 0.01, "adam": 0.2}
    runs = ravine.compare(objective, list(lrs), lr=lrs, start=(1, 1), steps=9, noise=0.1, seed=3)
    lab = ravine.Lab()
    lab.runs = runs
    for method, run in runs.items():
        np.testing.assert_array_equal(lab.runs[method].positions, run.positions)


CELLS = [
    "import ravine\nfirst = ravine.Lab()\nfirst",
    "second = ravine.Lab(updates=1)\nsecond",
    "print('seen', first.lr, first.updates, first.runs['nesterov'].positions[2, 0], second.lr)\n"
    "second.lr = 0.75",
    "first.update(objective=ravine.Objective(lambda x: x @ x, lambda x: 2 * x), start=[1, 1])",
]


@pytest.fixture
def notebook(tmp_path):
    with running_notebook(CELLS, tmp_path) as address:
        yield address


def test_two_widgets_in_jupyterlab(browser, notebook):
    page = browser.new_page(viewport={"width": 1300, "height": 2800})
    page.goto(notebook)
    run_cell(page, 0)
    run_cell(page, 1)
    first, second = page.locator(".lab").nth(0), page.locator(".lab").nth(1)
    expect(position(second, "nesterov")).to_have_text("1.5", timeout=60_000)

    # Typed key by key: to JupyterLab, a digit alone means "make this cell a heading".
    box(first, "Updates").select_text()
    page.keyboard.type("2")
    expect(position(first, "nesterov")).to_have_text("0.9375")
    box(first, "Step size").fill("0.5")
    expect(position(first, "nesterov")).to_have_text("0.25")
    expect(position(second, "nesterov")).to_have_text("1.5")

    run_cell(page, 2)
    expect(page.locator(".jp-OutputArea").nth(2)).to_contain_text("seen 0.5 2 0.25 0.25")
    expect(position(second, "nesterov")).to_have_text("0.5")
    expect(box(first, "Step size")).to_have_value("0.5")

    button(second, "Write a rule").click()
    editor = second.get_by_role("textbox", name="Your rule")
    editor.fill("def mine(x, gradient, state, lr):\n    return x - gradient(x) / ")
    page.keyboard.type("8")
    expect(position(second, "mine")).to_have_text("1.75")
    expect(first.locator(".editor")).to_have_count(0)

    run_cell(page, 3)
    expect(first.locator(".picker option:checked")).to_have_text("your loss")
    expect(first.get_by_role("textbox", name="Formula")).to_have_value("")
