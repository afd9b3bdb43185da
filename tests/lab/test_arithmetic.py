"""The arithmetic panel's lines are read back as a student would, and must give the run."""

import math
import re

import numpy as np
import pytest
from playwright.sync_api import expect

import ravine
from ravine.engine.work import finish
from ravine.lab.model.scenario import Scenario
from ravine.lab.views.arithmetic import arithmetic
from ravine.rules import RULES
from tests.lab.driving import button


@ravine.rule
def tangled(x, gradient, state, step, lr=0.05, g=2.0):
    """Swaps its state, keeps its inputs, branches, and takes the names that the lab would use."""
    slope = gradient(x + 0.1 * (x - np.where(step == 0, x, state.x)))
    if np.linalg.norm(slope) > g:
        slope = slope * g / np.linalg.norm(slope)
    state.a, state.b = state.b - slope, state.a * 0.5 + np.maximum(slope, -1) ** 3 / 9
    state.x, state.one, state.lr = x, np.ones_like(x), np.mean(abs(slope))
    return x + lr * (state.a - (slope > 0) * state.b / 2) / (1 + state.lr) * (
        1 - (slope < -1.5) / 2
    )


@ravine.rule
def periodic(x, gradient, state, step, lr=0.05):
    """Its first update differs, and it counts in threes."""
    g = gradient(x)
    state.mean = 0.5 * (state.mean + g) if hasattr(state, "mean") else g
    return x - lr * (1 + step % 3) / (1 + step // 3) * state.mean


@ravine.rule
def indexing(x, gradient, state, lr):
    return x - lr * gradient(x)[0]


def worked(objective, method, **settings):
    lab = ravine.Lab(objective, methods=[method], steps=6, **settings)
    (answer,) = finish(arithmetic(lab._workbench.scene(Scenario.read(lab.scenario))))
    return answer, lab.runs.runs[0]


def texts(working, field="formula"):
    return [f"{one['symbol']} ← " + "".join(t for _, t in one[field]) for one in working["lines"]]


def as_python(text):
    for old, new in {"×": "*", "−": "-", "²": "**2", "^": "**", " = ": " == ", "√": "sqrt"}.items():
        text = text.replace(old, new)
    text = text.replace(" mod ", " % ").replace("⌊", "floor(").replace("⌋", ")")
    return re.sub(r"\|(.*?)\|", r"abs(\1)", text.replace(", else", " else"))


@pytest.mark.parametrize("method", [*RULES, tangled, periodic])
def test_every_line_adds_up_and_the_last_position_is_the_runs(method):
    own = {"lr": "cosine(0.01)"} | ({"weight_decay": 0.1} if method in ("adam", "lion") else {})
    answer, run = worked("beale", {"method": method, **own}, noise=0.2)
    functions = {"sqrt": math.sqrt, "sign": np.sign, "maximum": max, "floor": math.floor}
    for axis, update in np.ndindex(2, run.steps):
        numbers = [float(part[axis][update % part.shape[1]]) for part in answer["paper"]["numbers"]]
        results = {}
        for line in answer["paper"]["lines"]:
            results[line["symbol"]] = numbers[line["result"]]
            if text := "".join(text for _, text in line["filled"]):
                text = re.sub(r"\{(\d+)!?\}", r"(numbers[\1])", as_python(text))
                value = eval(text, functions | {"numbers": numbers})
                assert value == pytest.approx(results[line["symbol"]], rel=1e-12), text
        assert results["x"] == pytest.approx(run.positions[update + 1, axis], rel=1e-12)


@pytest.mark.parametrize(
    ("method", "lines"),
    [
        ("gd", ["g ← f′(x)", "x ← x − ηg"]),
        ("nesterov", ["ahead ← x + μv", "g ← f′(ahead)", "v ← μv − ηg", "x ← x + v"]),
        ("adagrad", ["g ← f′(x)", "squares ← squares + g²", "x ← x − ηg/(√squares + ε)"]),
        # The move needs the old mean, so it comes first.
        ("lion", ["g ← f′(x)", "x ← x − η·sign(μ·mean + (1 − μ)g)", "mean ← β₂·mean + (1 − β₂)g"]),
    ],
)
def test_rules_read_as_their_papers_write_them(method, lines):
    assert texts(worked("parabola", method)[0]["paper"]) == lines


def test_pytorchs_form_is_only_for_a_run_that_pytorch_would_make():
    answer, _ = worked("parabola", "nesterov")
    assert texts(answer["torch"]) == ["g ← f′(p)", "b ← μb + g", "p ← p − η(g + μb)"]
    assert "torch" not in worked("parabola", "nesterov", lr="step(0.2)")[0]
    assert "torch" not in worked("parabola", "nesterov-restart")[0]


def test_a_rule_with_no_trace_shows_its_ends_and_says_why():
    answer, run = worked("parabola", indexing)
    assert texts(answer["paper"]) == ["g ← f′(x)", "x ← indexing(x, g)"]
    assert answer["paper"]["numbers"][3].tolist() == [run.positions[1:, 0].tolist()]
    assert answer["note"].endswith(f"cannot be recorded: {indexing.why_untraced()}.")


def test_explore_works_out_either_coordinate(page, visit):
    page.route("**/api/*maps", lambda route: route.fulfill(json={"error": "Not needed here."}))
    visit('lesson=explore&objective=x^2%2B2y^2&start=[3,-1]&methods=["adagrad"]&updates=1')
    button(page, "Work out this update").click()
    expect(page.locator(".working")).to_contain_text("3 − 0.5 × 6/(√36 + 1e−10) = 2.5")
    page.get_by_label("Coordinate").select_option(label="along y")
    expect(page.locator(".working")).to_contain_text("0 + (−4)² = 16")
