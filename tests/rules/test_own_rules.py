"""Rules as users write them. The answer to compare with is a plain loop over their function."""

import inspect
import math
import random
import warnings
from fractions import Fraction
from math import cos

import numpy as np
import pytest

import ravine
from ravine import theory
from ravine.rules.form import TAKEN_NAMES
from tests.engine.test_sweep import assert_cells_match_runs
from tests.objectives.table.samples import HOUSES
from tests.rules.plain_loop import plain_loop


@ravine.rule
def mine(x, gradient, state, lr, momentum=0.9, nu=0.7):
    g = gradient(x)
    state.mean = momentum * state.mean + (1 - momentum) * g
    return x - lr * ((1 - nu) * g + nu * state.mean)


@ravine.rule
def course(x, gradient, state, lr, momentum):
    state.v *= momentum
    state.v += lr * gradient(x - state.v)
    x -= state.v
    return x


@ravine.rule
def own_adam(x, gradient, state, step, lr=0.1, momentum=0.9, b2=0.99):
    g = gradient(x)
    state.m = momentum * state.m + (1 - momentum) * g
    state.v = np.maximum(state.v, b2 * state.v + (1 - b2) * g**2)
    return x - lr * state.m / (1 - momentum ** (step + 1)) / (np.sqrt(state.v) + 1e-8)


@ravine.rule
def clipped(x, gradient, state, lr, momentum=0.5, most=2.0):
    g = gradient(x)
    if (norm := np.linalg.norm(g)) > most:
        g = g * most / norm
    state.v = 0 * x if g @ state.v > 0 else momentum * state.v
    state.v = state.v - lr * g / max(1, abs(g).max()) + 0.01 * np.mean(state.v)
    return x + state.v


@ravine.rule
def signs(x, gradient, state, step, lr, momentum=0.5, period=3, damped=True):
    g = gradient(x)
    state.m = np.where((g * state.m < 0) | (step % period == 0), g, momentum * state.m + g)
    return x - lr * np.sign(state.m) * (np.clip(abs(g), 0.1, 1) if damped else 1)


@ravine.rule
def one_by_one(x, gradient, state, step, lr, momentum=0.5, rounds=2):
    g = gradient(x + momentum * state.v)
    for i in range(len(x)):
        for _ in range(rounds):
            state.v[i] = 0 if g[i] * state.v[i] > 0 else momentum * state.v[i] - lr * g[i]
    return x + state.v / math.sqrt(step + 1)


@ravine.rule
def with_math(x, gradient, state, step, lr, momentum=0.5):
    g = gradient(x)
    size = math.sqrt(float(g @ g) / len(x)) + cos(step / x.size) ** 2
    size += sum(abs(g)) / max(max(abs(x)), 1) / math.log(step + 2, 2)
    state.v = momentum * state.v - np.full_like(x, lr * math.exp(-step / 50)) * g / (1 + size)
    return x + state.v


TRACED = [mine, course, own_adam, clipped, signs, with_math]
EVERY = pytest.mark.parametrize("rule", [*TRACED, one_by_one], ids=lambda rule: rule.name)


def by_hand(rule, objective, x, steps, **settings):
    return plain_loop(rule.function, objective.gradient, x, steps, zeros=True, **settings)


@EVERY
def test_a_run_is_the_plain_loop(rule):
    settings = {"lr": 0.003, "momentum": 0.6}
    typed = ravine.run("beale", method=rule, steps=40, **settings)
    functions = ravine.Objective(typed.objective.value, typed.objective.gradient)
    own = ravine.run(functions, method=rule, start=(1, 1.5), steps=40, **settings)
    expected = by_hand(rule, typed.objective, (1, 1.5), 40, **settings)
    np.testing.assert_allclose(typed.positions, expected, rtol=1e-11)
    np.testing.assert_allclose(own.positions, expected, rtol=1e-11)
    np.testing.assert_allclose(
        typed.gradients, typed.objective.gradients(typed.lookaheads[:-1].T).T
    )
    assert (rule.trace is not None) == (rule in TRACED)


@EVERY
def test_each_cell_is_its_single_run(rule):
    assert_cells_match_runs("himmelblau", [1e-3, 0.02, 0.3, 40], method=rule, steps=90)
    bowl = ravine.Objective(lambda x: x @ x, lambda x: 2 * x)
    assert_cells_match_runs(bowl, [0.02, 3], [0.4], method=rule, start=[1, 2, 3], steps=40)


@EVERY
@pytest.mark.parametrize("target", ["Größe", "garden"])
def test_a_fit_takes_the_same_steps(rule, target):
    fit = ravine.fit(HOUSES, target, methods=[rule], lr=0.01, momentum=0.6, steps=8)
    expected = by_hand(rule, fit.objective, fit.objective.start, 8, lr=0.01, momentum=0.6)
    # The intercept starts at its best, where a rule that rescales would magnify rounding.
    np.testing.assert_allclose(fit.runs[rule.name].weights[:, 1:], expected[:, 1:], atol=1e-3)
    assert rule.name in repr(fit)


def test_a_long_sweep_without_a_trace_names_the_line_before_it_starts():
    line = r"one_by_one.*for i in range\(len\(x\)\)"
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match=line):
        ravine.sweep("beale", method=one_by_one)


def test_a_fit_tunes_it():
    fit = ravine.fit(HOUSES, "price", methods={"mine": mine, "half": {"method": mine, "nu": 0.5}})
    assert [run.outcome for run in fit.runs.values()] == ["converged"] * 2
    assert fit.runs["half"].rule.settings["nu"] == 0.5


def test_defaults_are_the_rules_own_and_else_the_losss():
    runs = ravine.compare("parabola", methods=["gd", mine, course, own_adam], nu=0.5)
    assert runs["mine"].settings == {"lr": 0.25, "momentum": 0.9, "nu": 0.5}
    assert (runs["course"].momentum, runs["own_adam"].lr) == (0.5, 0.1)
    undamped = ravine.run(method=signs, damped=False, start=0.5, lr=0.25, steps=1)
    assert undamped.positions[1, 0] == 0.25


def test_it_races_the_built_in_rule_of_the_same_name():
    def gd(x, gradient, state, lr):
        return x - 2 * lr * gradient(x)

    runs = ravine.compare("x^2/2", [gd, "gd"], lr=0.25, steps=1)
    assert {key: run.positions[1, 0] for key, run in runs.items()} == {"own gd": 0.5, "gd": 0.75}


def test_fractions():
    run = ravine.run(method=mine, steps=1, exact=True)
    assert run.positions[1, 0] == 2 - Fraction(1, 4) * (Fraction(6, 10) + Fraction(14, 100))
    with pytest.raises(ValueError, match="square root"):
        ravine.run(method=clipped, exact=True)
    with pytest.raises(ValueError, match="no exact form"):
        ravine.run(method=one_by_one, exact=True)


def test_theory_applies_to_whatever_is_linear():
    assert theory.optimal(course, 1, 100) == theory.optimal("nesterov", 1, 100)
    grid = ravine.sweep(method=mine, size=30, steps=3000, nu=0.9)
    assert grid.failed.any()
    assert (grid.failed == (grid.lr > grid.edge[:, None])).all()
    assert ravine.sweep(method=clipped, size=2).edge is None
    assert (
        ravine.run(method=one_by_one, lr=99, momentum=0, rounds=1, steps=30).outcome == "diverged"
    )


def test_an_edited_rule_never_runs_stale_code():
    scale = [1.0]

    @ravine.rule
    def scaled(x, gradient, state, lr):
        return x - scale[0] * lr * gradient(x)

    for scale[0] in (1.0, 0.5):
        last = 2 * (1 - scale[0] / 2) ** 2
        assert ravine.run(method=scaled, lr=0.5, steps=1).losses[1] == last
        assert ravine.sweep(method=scaled, lr=0.5, steps=1).losses[0, 0] == last
        fit = ravine.fit(HOUSES, "price", methods=scaled, lr=0.1 / scale[0], steps=3)
        assert fit.loss == pytest.approx(
            ravine.fit(HOUSES, "price", methods="gd", lr=0.1, steps=3).loss
        )


def test_random_numbers_in_a_rule_are_not_frozen():
    random = np.random.default_rng(0)
    jittery = ravine.rule(lambda x, gradient, state, lr: x - lr * gradient(x) + random.normal())
    assert ravine.run("0*x", method=jittery, lr=1, steps=200).velocities.std() > 0.5


def test_nor_are_rare_or_late_ones():
    own = np.random.default_rng(0)
    for draw in (own.random, lambda: np.random.random(), lambda: random.random()):  # noqa: NPY002
        rare = ravine.rule(lambda x, gradient, state, lr: x - gradient(x) + (draw() < 1e-9))  # noqa: B023
        assert rare.trace is None

    @ravine.rule
    def late(x, gradient, state, lr, step):
        return x - lr * gradient(x) + (own.normal() if step > 50 else 0)

    assert ravine.run("0*x", method=late, lr=1, steps=200).velocities[52:].std() > 0.5


@pytest.mark.parametrize("call", [ravine.run, ravine.sweep])
def test_memory_outside_the_state_is_refused(call):
    v, count = np.zeros(2), [0]

    def coasting(x, gradient, state, lr):
        nonlocal v
        v = 0.5 * v - lr * gradient(x)
        return x + v

    def resetting(x, gradient, state, lr, step):
        count[0] = count[0] + 1 if step else 1
        return x - lr / count[0] * gradient(x)

    class Optimizer:
        def update(self, x, gradient, state, lr):
            self.v = 0.5 * getattr(self, "v", 0) - lr * gradient(x)
            return x + self.v

    for function, name in ((coasting, "v"), (resetting, "count"), (Optimizer().update, "self.v")):
        with pytest.raises(ValueError, match=f"keeps something in {name},"):
            call("beale", method=ravine.rule(function))


def test_truth_values_add_up_as_in_numpy():
    either = ravine.rule(lambda x, gradient, state, lr: x - (((g := gradient(x)) > 0) + (g > 99)))
    assert ravine.run("x^2", method=either, start=70, lr=1, steps=1).positions[1, 0] == 69


def test_theory_does_not_take_arithmetic_for_linearity():
    @ravine.rule
    def counting(x, gradient, state, lr):
        momentum = state.t / (state.t + 3)
        state.t += 1
        state.v = momentum * state.v - lr * gradient(x + momentum * state.v)
        return x + state.v

    damped = ravine.rule(lambda x, gradient, state, lr: x - lr * gradient(x) / (1 + x * x))
    for rule in (counting, damped):
        assert ravine.sweep("(x - 3)^2", method=rule, size=2, steps=2).edge is None
        with pytest.raises(ValueError, match="no closed form"):
            theory.max_lr(rule)
    # Its momentum tends to 1, where Nesterov's bound is 4/3.
    assert theory.stability_bound(counting, np.zeros(1)) == pytest.approx(4 / 3)


def test_an_adam_with_no_trace_is_judged_as_adam():
    @ravine.rule
    def adam(x, gradient, state, lr):
        g = gradient(x)
        state.t += 1
        state.m, state.v = 0.9 * state.m + 0.1 * g, 0.999 * state.v + 0.001 * g * g
        root = np.sqrt(state.v) / math.sqrt(1 - 0.999 ** state.t[0])
        return x - lr * state.m / (1 - 0.9**state.t) / (root + 1e-8)

    ours = ravine.run("x^2 + 5y^2", method=adam, lr=0.1, steps=500)
    built_in = ravine.run("x^2 + 5y^2", method="adam", lr=0.1, steps=500)
    assert (adam.trace, adam.adaptive) == (None, True)
    np.testing.assert_allclose(ours.positions, built_in.positions, atol=1e-12)
    assert "only for now" in ours.reason
    assert ravine.rule(
        lambda x, gradient, state, lr, step: x - step * np.sign(gradient(x))
    ).adaptive


def test_an_update_with_no_number_is_not_divergence():
    unit = ravine.rule(lambda x, gradient, state, lr: x - lr * (g := gradient(x)) / abs(g))
    run = ravine.run("x^2", method=unit, lr=0.5)
    assert (run.outcome, run.steps) == ("undefined", 2)
    assert ravine.sweep("x^2", method=unit, lr=[0.5]).outcomes[0, 0] == "undefined"
    eager = ravine.rule(lambda x, gradient, state, lr, step: x - lr * gradient(x) / step)
    assert "counts from 0" in ravine.run(method=eager).reason


def test_an_overflow_in_python_ends_only_its_cell():
    steep = ravine.rule(lambda x, gradient, state, lr: x - lr * gradient(x) * math.cosh(x[0]))
    assert ravine.sweep("x^2", method=steep, lr=[0.1, 9]).failed.tolist() == [[False, True]]


def test_a_counter_in_the_state_can_decide():
    @ravine.rule
    def late(x, gradient, state, lr):
        state.count += 1
        return x - (lr if state.count > 2 else 0) * gradient(x)

    assert ravine.run("x + y", method=late, lr=1, steps=4).positions[:, 0].tolist() == [
        1,
        1,
        1,
        0,
        -1,
    ]


@pytest.mark.parametrize("call", [ravine.run, ravine.sweep])
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, gradient, state, lr: np.sum(x - gradient(x)), r"returns shape \(\), but"),
        (lambda x, gradient, state, lr: (x - gradient(x), state), "returns a tuple"),
        (lambda x, gradient, state, lr: gradient(x).fill(0), "returns None"),
        (lambda x, gradient, state, lr: x - gradient(x[:1]), "asks for a gradient at shape"),
        (lambda x, gradient, state, lr: x - gradient(), r"as in gradient\(x\)"),
        (lambda x, gradient, state, lr: x - gradient(x) * (-1) ** 0.5, "complex"),
        (lambda x, gradient, state, lr: math.sqrt(state.s + gradient(x)), "needs one number"),
        (lambda x, gradient, state, lr: x - lr, "asks for no gradient"),
        (lambda x, gradient, state, lr, noise=1: x - gradient(x), "setting named 'noise'"),
        (lambda x, gradient, state, lr, nu: x - nu * gradient(x), "no default for nu"),
        (lambda x, gradient: x - gradient(x), r"must take \(x, gradient, state, lr\)"),
    ],
)
def test_a_mistake_is_named(call, function, message):
    with pytest.raises(ValueError, match=message):
        call("beale", method=ravine.rule(function))


def test_every_keyword_is_reserved():
    keywords = set()
    for function in (ravine.run, ravine.compare, ravine.sweep, ravine.fit):
        keywords |= inspect.signature(function).parameters.keys()
    assert keywords - {"lr", "momentum", "settings"} <= TAKEN_NAMES
