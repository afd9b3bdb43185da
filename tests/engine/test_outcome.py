import math

import numpy as np
import pytest

import ravine

GD = {"method": "gd"}
CASES = [
    ("converged", "x^2", {}),
    ("converged", "x^2", {"start": 0, "steps": 0}),
    ("converged", "1e-12*(x - 3)^2", {}),
    ("converged", "1e9 + (x - 1e6)^2", {}),
    ("converged", "(x + y - 1)^2", {}),
    ("converged", "(x^2 + y^2 - 1)^2", {"start": (1, 0.5), "steps": 900}),
    ("converged", "max(x, 0)^2", {"lr": 0.6, **GD}),
    ("converged", "x^4", {"start": 0}),
    ("converged", "x - ln x", {"start": 2, "lr": 0.1}),
    ("converged", "sin(1000x)", {"start": 0.001}),
    ("converged", "cos(1e6 x)", {"lr": 5e-13, **GD}),
    ("converged", "sin(1e5 x) + cos(1e5 y)", {"lr": 5e-11, **GD}),
    ("converged", "cos(1e8 x)", {"start": 1e-8, "lr": 5e-17, **GD}),
    ("converged", "x^2 - 1e6 x^3", {"start": 1e-7, "lr": 0.2, **GD}),
    ("converged", "himmelblau", {"method": "adagrad", "steps": 3000}),
    ("saddle", "x^3", {"lr": 0.9999999 / 3, "steps": 1, **GD}),
    ("saddle", "saddle", {"start": (1.5, 0), "steps": 400}),
    ("saddle", "x^2 - y^2", {"start": (1, 0)}),
    ("saddle", "x^2 - 1e-5y^2", {"start": (1, 0)}),
    ("saddle", "1 + x^2 - y^4", {"start": (1, 0)}),
    ("saddle", "cos x", {"start": 0}),
    ("saddle", "x^3", {"start": 0}),
    ("saddle", "xyz", {"start": (0, 0, 0)}),
    ("saddle", "1e9x^2 - y^2", {"start": (1, 0)}),
    ("saddle", "(y - x^2)(y - 2x^2)", {"start": (0, 0)}),
    ("saddle", "x^2 + y^4 - 3x y^2", {"start": (1, 0)}),
    ("converged", "parabola", {"lr": 1, "steps": 1, **GD}),
    ("converged", "max(1 - x, 0)", {"start": -2, "lr": 0.3}),
    ("converged", "(x^2 + y^2 - 0.01)^2", {"start": (0.1, 0.05), "steps": 900}),
    ("converged", "(x^2 + y^2 - 1)^2 + 5", {"start": (1, 0.5), "steps": 900}),
    ("converged", "1e6x^2 + y^2", {"start": (1, 0)}),
    ("unfinished", "tanh x", {"lr": 100}),
    ("unfinished", "e^-x", {"start": -7, "lr": 1}),
    ("unfinished", "x^2 + 100y^2", {"start": (1, 1e-15), "lr": 0.0101, "steps": 900, **GD}),
    ("cycling", "parabola", {"lr": 2, "steps": 4, **GD}),
    ("cycling", "parabola", {"method": "heavy-ball", "lr": 1, "momentum": 1}),
    ("cycling", "|x|", {"lr": 0.3, **GD}),
    ("diverged", "parabola", {"lr": 2.001, "steps": 5, **GD}),
    ("diverged", "parabola", {"lr": 3, "steps": 5000, **GD}),
    ("diverged", "parabola", {"method": "nesterov-restart", "lr": 1.5, "momentum": 0.9}),
    ("diverged", "limit-cycle", {}),
    ("diverged", "x^4", {"start": 2, "lr": 1, "steps": 3}),
    ("diverged", "beale", {"lr": 1}),
    ("diverged", "e^(x^2)", {"start": 2, "lr": 1}),
    ("diverged", "x^2 + sqrt(1 + x^2)", {"lr": 9, "steps": 999}),
    ("diverged", "x^2 - y^2", {"start": (1, 0.01), "lr": 0.1, "steps": 60, **GD}),
    ("diverged", "rastrigin", {"lr": 1.5, "steps": 100, **GD}),
    ("undefined", "log(x)", {"start": -1}),
    ("undefined", "log(x)", {"lr": 0.1, **GD}),
    ("undefined", "log(x)", {"lr": 0.6, "momentum": 0.9, "steps": 2}),
    ("undefined", "1/x", {"start": 0}),
    ("undefined", "sqrt(x)", {"start": 0}),
    ("undefined", "x^2 + 1/x", {"start": 0, "exact": True}),
    ("unfinished", "plateau", {"start": 7, **GD}),
    ("unfinished", "plateau", {"start": 50}),
    ("unfinished", "e^-x", {"start": 30, "lr": 0.1}),
    ("unfinished", "x^2 + 1e-9y^2", {}),
    ("unfinished", "x^2", {"lr": 0}),
    ("unfinished", "x^2", {"lr": 1e-12}),
    ("unfinished", "x^2", {"noise": 0.1}),
    ("unfinished", "rastrigin", {"start": (0.1, 0.1), "lr": 0.5, **GD}),
]


@pytest.mark.parametrize(("outcome", "loss", "settings"), CASES)
def test_outcome(outcome, loss, settings):
    run = ravine.run(loss, **settings)
    assert run.outcome == outcome, run.reason


def test_a_transient_rise_is_not_divergence_wherever_the_run_stops():
    best = ravine.theory.optimal("heavy-ball", 1, 1000)
    settings = {"method": "heavy-ball", "lr": best.lr, "momentum": best.momentum}
    runs = [ravine.run("(x^2 + 1000y^2)/2", steps=n, **settings) for n in (*range(1, 40), 500)]
    assert [run.outcome for run in runs] == ["unfinished"] * 39 + ["converged"]
    assert round(runs[-1].losses.max() / runs[-1].losses[0]) == 135


def test_a_diverging_run_keeps_its_true_numbers_to_the_first_that_is_not_finite():
    run = ravine.run(method="gd", lr=3, steps=5000)
    assert run.positions[:, 0].tolist() == [2 * (-2.0) ** k for k in range(512)]
    assert np.isfinite(run.losses[:-1]).all()
    assert run.losses[-1] == math.inf
    assert len(run.gradients) == len(run.velocities) - 1 == len(run.lookaheads) - 1 == 511


def test_a_gradient_with_the_wrong_sign_is_named():
    run = ravine.run(ravine.Objective(lambda x: x @ x, lambda x: -2 * x), start=1)
    assert run.outcome == "diverged"
    assert "does not match" in run.reason
    assert "match" not in ravine.run(ravine.Objective(np.cos, lambda x: -np.sin(x)), start=1).reason


def test_functions_that_raise_end_like_formulas():
    root = ravine.Objective(lambda x: math.sqrt(x[0]), lambda x: 0.5 / math.sqrt(x[0]))
    steep = ravine.Objective(lambda x: math.cosh(x[0]), lambda x: math.sinh(x[0]))
    assert ravine.run(root, start=1, lr=0.5).outcome == "undefined"
    assert ravine.run(steep, start=3, lr=2).outcome == "diverged"


@pytest.mark.parametrize(("last", "outcome"), [(1, "converged"), (-1, "saddle")])
def test_a_thousand_coordinates(last, outcome):
    a = np.append(np.linspace(1, 5, 999), last)
    bowl = ravine.Objective(lambda x: x @ (a * x) / 2, lambda x: a * x)
    assert ravine.run(bowl, start=np.append(np.ones(999), 0)).outcome == outcome


@pytest.mark.parametrize("loss", ["x^3", "x^5", "x^3 + y^2", "e^-x"])
def test_no_run_is_said_to_close_in_on_a_minimum_that_is_not_there(loss):
    for steps in (300, 3000):
        assert "minimum" not in ravine.run(loss, method="gd", steps=steps).reason
    assert "closing in on a minimum" in ravine.run("x^2", method="gd", lr=0.1, steps=30).reason


@pytest.mark.parametrize("method", ravine.rules.RULES)
@pytest.mark.parametrize("loss", ["x^2 + 3y^2", "himmelblau", "(x - 3)^2"])
def test_a_run_called_converged_stays_where_it_is(loss, method):
    long = ravine.run(loss, method=method, steps=15_000)
    for steps in (200, 400, 1000):
        if ravine.run(loss, method=method, steps=steps).outcome == "converged":
            assert np.abs(long.positions[steps:] - long.positions[steps]).max() < 1e-5


def test_adam_is_told_that_it_will_not_stay():
    run = ravine.run("x^2 + 3y^2", method="adam", steps=400)
    assert (
        run.losses[-1]
        < 1e-15
        < 1e-9
        < ravine.run("x^2 + 3y^2", method="adam", steps=15_000).losses[400:].max()
    )
    assert run.outcome == "unfinished"
    assert "only for now" in run.reason
