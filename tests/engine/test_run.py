import math
from fractions import Fraction

import numpy as np
import pytest

import ravine


def test_steps_to_target():
    halving = {"method": "gd", "lr": 0.5, "steps": 20}
    assert ravine.run(target=2 / 4**5, **halving).steps_to_target == 5
    assert ravine.run(target=-1, **halving).steps_to_target is None
    # 4¹⁰ is the first power of 4 above a million, whatever the height of the minimum.
    assert ravine.run("x^2/2 - 7", **halving).steps_to_target == 10
    assert ravine.run("x", **halving).target is None


@pytest.mark.parametrize(
    ("loss", "start"),
    [("x^3", 1), ("1/x", -1), ("tan x", 1), ("sin x", math.pi / 2), ("1 - exp(-x^2/2)", 9)],
)
def test_no_default_target_where_descent_finds_no_minimum(loss, start):
    assert ravine.run(loss, start=start, steps=0).target is None


@pytest.mark.parametrize("loss", ["|x - 0.3|", "x^4", "x - ln x", "1e9 + (x - 1e6)^2"])
def test_a_default_target_at_awkward_minima(loss):
    run = ravine.run(loss, start=2, steps=0)
    assert run.target < run.losses[0]


@pytest.mark.parametrize(
    ("loss", "start", "top_curvature"), [("1 - exp(-x^2/2)", 9, 1), ("log(1 + e^-x)", -10, 0.25)]
)
def test_the_default_step_suits_the_well_beyond_a_plateau(loss, start, top_curvature):
    assert ravine.run(loss, start=start).lr == pytest.approx(0.5 / top_curvature, rel=0.25)


def test_decimals_are_exact_in_an_exact_run():
    run = ravine.run("0.1a x²", parameters={"a": 0.3}, start=0.7, lr=0.1, steps=1, exact=True)
    assert run.positions[1, 0] == Fraction(7, 10) * (1 - Fraction(6, 1000))


def test_schedules_count_from_zero_and_may_end_with_the_run():
    momenta = [0, 0.5, 0.25]
    run = ravine.run("x", lr=lambda t: t + 1, momentum=lambda t: momenta[t], start=0, steps=3)
    assert run.velocities[:, 0].tolist() == [0, -1, -2.5, -3.625]
    assert run.lookaheads[:3, 0].tolist() == [0, -1.5, -4.125]


def test_functions_may_edit_their_argument_and_reuse_their_result():
    out = np.empty(1)

    def gradient(x):
        out[:] = x
        x[:] = 99
        return out

    own = ravine.Objective(lambda x: x**2 / 2, gradient)
    run = ravine.run(own, start=2, lr=0.25, momentum=0.5, steps=2)
    assert run.positions[:, 0].tolist() == [2, 1.5, 0.9375]
    assert run.gradients[:, 0].tolist() == [2, 1.25]


def test_compare_takes_settings_by_method():
    runs = ravine.compare(methods=["gd", "Heavy Ball"], lr={"gd": 1}, steps=1)
    assert {name: run.positions[1, 0] for name, run in runs.items()} == {"gd": 0, "heavy-ball": 1.5}
    with pytest.raises(ValueError, match="not among the methods"):
        ravine.compare(lr={"adam": 1})


def test_progress_rises_to_the_whole_and_changes_nothing():
    calls = []
    runs = ravine.compare(steps=950, noise=1, progress=lambda *call: calls.append(call))
    assert calls == sorted(calls)
    assert calls[-1] == (2850, 2850)
    assert (runs["nesterov"].positions == ravine.run(steps=950, noise=1).positions).all()


@pytest.mark.parametrize(
    ("loss", "settings", "message"),
    [
        ("beale", {"lr": math.nan}, "lr must be a finite number"),
        ("beale", {"lr": -0.1}, "lr must not be negative"),
        ("beale", {"lr": "0.1"}, "lr must be a number"),
        ("beale", {"lr": lambda t: 1 - t}, "lr at step 2 must not be negative"),
        ("beale", {"lr": [0.1]}, "fewer values"),
        ("beale", {"momentum": 1.01}, "between 0 and 1"),
        ("beale", {"momentum": 1, "method": "adam"}, "below 1 for Adam"),
        ("beale", {"start": (1, 2, 3)}, "has 2 coordinate"),
        ("beale", {"start": (1, math.inf)}, "start must be a finite"),
        ("beale", {"start": []}, "flat list"),
        ("beale", {"method": "nestrov"}, "Did you mean 'nesterov'"),
        ("beale", {"steps": 2.5}, "whole number"),
        ("beale", {"steps": 10**12}, "limit is 10,000,000"),
        ("beale", {"noise": -1}, "noise must not be negative"),
        ("beale", {"convention": "keras"}, "'paper' or 'torch'"),
        ("parabola", {"parameters": {"a": math.nan}}, "a must be a finite"),
        ("5", {}, "no coordinate"),
        (abs, {}, "ravine.Objective"),
        (ravine.Objective(sum, abs), {}, "Give a start"),
        (ravine.Objective(abs, abs), {"start": (1, 2)}, "one number"),
        (ravine.Objective(sum, sum), {"start": (1, 2)}, "gradient has 1 entries"),
        ("x^4", {"exact": True, "lr": 0.1, "steps": 30}, "20,000 digits"),
        ("(x^9999)^9999", {"exact": True, "start": 3}, "20,000 digits"),
        ("x^2", {"exact": True, "lr": 0.1, "steps": 10_000}, "total work"),
        ("x^2", {"exact": True, "steps": 10_001}, "limit is 10,000"),
        ("sin x", {"exact": True}, "it uses sin"),
        ("πx²", {"exact": True}, "irrational"),
        ("x^2", {"exact": True, "method": "adam"}, "square root"),
        ("x^2", {"exact": True, "noise": 1}, "Noise has no exact form"),
    ],
)
def test_bad_input(loss, settings, message):
    with pytest.raises(ValueError, match=message):
        ravine.run(loss, **settings)
