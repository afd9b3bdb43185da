"""The menus and a question's answer. test_lessons.py examines each lesson's page."""

import subprocess
from pathlib import Path

import pytest
from deno import find_deno_bin

from tests.lab.driving import button, run_question

FRONTEND = Path(__file__).parents[2] / "frontend"
# The rules that are switched off are slow, and their findings are never serious.
SERIOUS = """async () => (await axe.run({
  resultTypes: ["violations"],
  selectors: false,
  rules: Object.fromEntries(["region", "landmark-one-main", "form-field-multiple-labels"]
    .map((rule) => [rule, { enabled: false }])),
})).violations
  .filter(({ impact }) => impact === "serious" || impact === "critical")
  .flatMap(({ id, nodes }) => nodes.map((node) => [id, node.html, node.failureSummary]))"""


@pytest.fixture(scope="module")
def axe():
    script = "import axe from 'axe-core'; console.log(axe.source)"
    return subprocess.check_output([find_deno_bin(), "eval", "-q", script], cwd=FRONTEND).decode()


@pytest.mark.parametrize(("scheme", "width"), [("light", 1360), ("dark", 360)])
def test_menus_and_answers_have_no_serious_violation(page, visit, axe, scheme, width):
    page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
    page.set_viewport_size({"width": width, "height": 800})
    visit("updates=2&torch=true")
    page.evaluate(axe)
    button(page, "Take away").click()
    page.get_by_role("group", name="Code").wait_for()
    assert page.evaluate(SERIOUS) == []
    page.keyboard.press("Escape")
    for question, prediction in enumerate(["Heavy ball", "Both converge"]):
        run_question(page, question, prediction)
        page.locator(".answer").wait_for()
    assert page.evaluate(SERIOUS) == []
    button(page, "Contents").press("Enter")
    assert page.evaluate(SERIOUS) == []
