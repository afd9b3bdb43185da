"""The closed forms against the rules themselves."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import ravine
from ravine import rules, theory


@cache
def iteration_matrix(method):
    x, v, lr, momentum, a = sympy.symbols("x v lr momentum a")
    rule, state = rules.get(method), SimpleNamespace(v=v, mean=v)
    moved = rule.function(x, lambda at: a * at, state, lr, *[momentum] * rule.uses_momentum)
    after = [moved, state.mean if method == "qhm" else state.v if rule.uses_momentum else 0]
    return sympy.lambdify((lr, momentum, a), sympy.Matrix(after).jacobian([x, v]))


def radius(method, *settings):
    return np.abs(np.linalg.eigvals(iteration_matrix(method)(*settings))).max()


methods = st.sampled_from([*rules.CLASSICAL, "qhm"])


@given(methods, st.floats(0, 3), st.floats(0, 1), st.floats(-1, 5))
def test_rate_is_the_spectral_radius(method, lr, momentum, curvature):
    expected = radius(method, lr, momentum, curvature)
    assert theory.rate(method, lr, momentum, curvature) == pytest.approx(expected, abs=1e-6)


@given(methods, st.floats(0, 0.99), st.floats(0.1, 100))
def test_max_lr_is_the_edge(method, momentum, curvature):
    edge = theory.max_lr(method, momentum, curvature)
    inside, outside = (radius(method, k * edge, momentum, curvature) for k in (0.999, 1.001))
    assert inside < 1 < outside


@pytest.mark.parametrize("method", rules.CLASSICAL)
def test_no_setting_beats_the_optimum(method):
    def worst(lr, momentum):
        return max(theory.rate(method, lr, momentum, a) for a in (1, 10, 100))

    best = theory.optimal(method, smallest=1, largest=100)
    assert worst(best.lr, best.momentum) == pytest.approx(best.rate, abs=1e-7)
    grid = [worst(lr, mu) for lr in np.linspace(0.001, 0.04, 40) for mu in np.linspace(0, 0.95, 40)]
    assert best.rate <= min(grid) < best.rate + 0.03


@pytest.mark.parametrize(
    ("method", "lr", "momentum", "regime", "sign_changes"),
    [
        ("heavy-ball", 0.01, 0.5, "smooth", {0}),
        ("heavy-ball", 0.1, 0.9, "ringing", range(2, 10)),
        ("heavy-ball", 2.95, 0.5, "alternating", {40}),
        ("nesterov", 1.3, 0.5, "alternating", {40}),
        ("gd", 2.1, 0, "unstable", {40}),
    ],
)
def test_regime_describes_the_run(method, lr, momentum, regime, sign_changes):
    run = ravine.run(method=method, lr=lr, momentum=momentum, steps=40)
    assert theory.regime(method, lr, momentum, 1) == regime
    assert run.overshoots == np.count_nonzero(np.diff(np.sign(run.positions[:, 0])))
    assert run.overshoots in sign_changes


def test_velocity_is_the_weighted_sum_of_gradients_and_has_a_terminal_value():
    run = ravine.run("x^4", method="heavy-ball", lr=0.01, momentum=0.9, steps=30)
    assert theory.gradient_weights(0.01, 0.9, 30) @ run.gradients == pytest.approx(
        -run.velocities[-1]
    )
    slope = ravine.run("3x", lr=0.1, momentum=0.9, steps=300)
    assert theory.terminal_velocity(0.1, 0.9, 3) == pytest.approx(-slope.velocities[-1, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.rate("adam", 0.1, 0.9, 1), "no closed form"),
        (lambda: theory.max_lr("gd", 0, 0), "curvature must be positive"),
        (lambda: theory.optimal("gd", 2, 1), "must not exceed"),
        (lambda: theory.terminal_velocity(0.1, 1.5), "between 0 and 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
