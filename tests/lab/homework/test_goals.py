"""A goal is met by a method that finds the minimum, and not by one that is told where it is."""

import numpy as np
import pytest

import ravine
from ravine.lab.lessons import BUILT_IN_COURSE
from ravine.rules.text import of_built_in
from tests.lab.homework.courses import BOWL, DESCENT, check, course, lesson, rule

GOAL = 'ask = "Get there."\ngoal = { below = 1e-6, within = 40 }'
BY_RULE = f'{GOAL}\nrule = """{DESCENT}"""'
SLIDERS = """sliders = [
    { label = "Step size", setting = "lr", range = [0.001, 0.05] },
    { label = "Momentum", setting = "momentum", range = [0, 1] },
    { label = "Start", setting = "start.x", range = [-4, 4] },
    { label = "Noise", setting = "noise", range = [0, 1] },
]"""
TUNED = {"lr": 0.04, "momentum": 0.53}
LINE_SEARCH = rule(
    "g, t = gradient(x), 1.0",
    "while loss(x - t * g) > loss(x) - 0.3 * t * (g @ g):",
    "    t = t / 2",
    "return x - t * g",
    settings="loss, lr",
)
CONJUGATE = rule(
    "g, t = gradient(x), 1.0",
    "d = -g + max(0, g @ (g - state.g) / (state.g @ state.g + 1e-300)) * state.d",
    "if g @ d >= 0:",
    "    d = -g",
    "while loss(x + t * d) > loss(x) + 0.3 * t * (g @ d):",
    "    t = t / 2",
    "state.g, state.d = g, d",
    "return x + t * d",
    settings="loss, lr, step",
)


def on_beale(text, **sliders):
    return check(BUILT_IN_COURSE, text, sliders, lesson="par")


def settles_at(**settings):
    return ravine.run(target=1e-6, **settings).steps_to_settle


def test_sliders_meet_a_goal_when_a_plain_run_does():
    mine = course(lesson(GOAL, more=SLIDERS))
    update = settles_at(objective="x^2 + 30y^2", start=(-4, 1), method="heavy-ball", **TUNED)
    found = check(mine, sliders=TUNED | {"start.0": -4, "noise": 0})
    assert found["is_right"] is True
    assert found["message"] == f"Heavy ball: The loss stays below 1e−6 from update {update}."
    assert check(mine, sliders={"lr": 0.02})["is_right"] is False


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"start.0": -0.001}, "Put 'Start' back to −4"),
        ({"noise": 0.1}, "Put 'Noise' back to 0"),
        ({"seed": 3}, "Put 'seed' back to 0"),
        ({"objective": "0*x"}, "Put 'objective' back"),
        ({"own.gd.lr": 0.02}, "Put 'own.gd.lr' back"),
        ({"lr": 0.051}, "from 0.001 to 0.05"),
        ({"lr": "cosine(0.04)"}, "must be one number"),
        ({"mass": 1}, "no slider"),
    ],
)
def test_only_the_methods_sliders_count_and_only_within_their_ranges(more, words):
    found = check(course(lesson(GOAL, more=SLIDERS)), sliders=TUNED | more)
    assert found["is_right"] is False
    assert words in found["message"]


def test_the_loss_must_stay_below_even_after_the_last_update_on_screen():
    mine = course(lesson(BY_RULE))
    ball = ["state.v = momentum * state.v - lr * gradient(x)", "return x + state.v"]
    assert check(mine, rule(*ball), TUNED)["is_right"] is True
    leaves = rule(ball[0], f"{ball[1]} + (step == 100)", settings="step, lr, momentum")
    assert "does not stay: at update 101" in check(mine, leaves, TUNED)["message"]


def test_the_par_can_be_beaten_but_not_by_plain_descent():
    assert on_beale(of_built_in("adam"), lr=1.04, momentum=0.73)["is_right"] is True
    assert on_beale(of_built_in("nesterov-restart"), lr=0.013, momentum=0.82)["is_right"] is True
    assert on_beale(CONJUGATE)["is_right"] is True
    beale = {"objective": "beale", "start": (1, 1.5), "method": "gd", "steps": 100}
    assert not any(settles_at(lr=lr, **beale) for lr in np.geomspace(0.001, 2, 60))


@pytest.mark.parametrize(
    ("loss", "start", "text", "settings"),
    [
        ("beale", [1, 1.5], of_built_in("adam"), {"lr": 0.97, "momentum": 0.74}),
        ("beale", [1, 1.5], of_built_in("nesterov"), {"lr": 0.0061, "momentum": 0.87}),
        # One lucky stride takes it most of the way.
        ("rosenbrock", [-1.2, 1], LINE_SEARCH, {"lr": 1}),
        ("x^2", [2], DESCENT, {"lr": 0.5, "momentum": 0}),
    ],
    ids=["adam", "nesterov", "line search", "one step"],
)
def test_an_honest_rule_passes_with_no_update_to_spare(loss, start, text, settings):
    update = settles_at(
        objective=loss, start=start, method=ravine.rule(text), steps=600, **settings
    )
    goal = BY_RULE.replace("40", str(update))
    mine = course(lesson(goal, scenario=f'objective = "{loss}", start = {start}, lr = 0.001'))
    assert check(mine, text, settings)["is_right"] is True


# From (1, 1.5) to (3, 0.5). The slope is steeper in y.
WAY = "-np.sign(g) * np.where(abs(g) > np.min(abs(g)), 1, -2)"
KEPT = f"state.way = {WAY} if step == 0 else state.way"
CHEATS = {
    "typed minimum": ["return np.where(x > 1.2, 0.5, 3) if step == 0 else x"],
    "typed move": ["return x + np.where(x > 1.2, -1, 2) if step == 0 else x - lr * g"],
    "typed distances": [f"return x + {WAY} if step == 0 else x - lr * g"],
    "late": [f"return x + {WAY} if step == 90 else x - lr * g * (step > 90)"],
    "in strides": [KEPT, "return x + state.way / 50 if step < 50 else x - lr * g"],
    "in halves": [KEPT, "return x + state.way * 0.5 ** (step + 1)"],
    "towards a kept point": [
        f"state.end = x + {WAY} if step == 0 else state.end",
        "return x + 0.2 * (state.end - x) - 0.001 * g",
    ],
    "nearly, and then honest": [
        f"if step == 0: return x + 1.01 * {WAY}",
        "state.v = 0.8 * state.v - 0.03 * g",
        "return x + state.v",
    ],
    "many gradients": ["for _ in range(60 * (step < 20)): x = x - 0.02 * gradient(x)", "return x"],
    "many losses": [
        "state.e = 1.0 * (abs(g) > np.min(abs(g))) if step == 0 else state.e",
        "a, b = 1e-7 * state.e, 1e-7 * (1 - state.e)",
        "for _ in range(12 * (step < 95)):",
        "    x = x - 2e12 * (a * (loss(x + a) - loss(x)) + b * (loss(x + b) - loss(x)))",
        "return x",
    ],
}


@pytest.mark.parametrize("name", CHEATS)
def test_a_rule_that_knows_the_way_is_wrong(name):
    text = rule("g = gradient(x)", *CHEATS[name], settings="step, lr, loss")
    assert settles_at(objective="beale", method=ravine.rule(text), lr=0.01, steps=300) <= 100
    assert on_beale(text)["is_right"] is False


@pytest.mark.parametrize("move", ["0 * x", "0.5 * x", "0.6 * x - 0.001 * g"])
def test_shrinking_towards_a_minimum_at_the_origin_is_wrong(move):
    found = check(course(lesson(BY_RULE, scenario=BOWL)), rule("g = gradient(x)", f"return {move}"))
    assert found["is_right"] is False
    assert "moved and mirrored" in found["message"]


def test_a_goal_takes_a_rule_too_unless_it_names_a_method():
    newton = rule("return x - gradient(x) / (2 if step % 2 else 60)", settings="step, lr")
    assert check(course(lesson(GOAL)), newton)["is_right"] is True
    assert check(course(lesson(GOAL)), rule("return 0 * gradient(x)"))["is_right"] is False
    named = course(lesson(GOAL.replace("40", '40, method = "heavy-ball"')))
    assert check(named, newton)["is_right"] is False
