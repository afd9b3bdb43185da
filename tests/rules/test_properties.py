from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ravine
from ravine.rules import RULES

LOSS = "x^2 + xy + 2y^2"
HESSIAN = np.array([[2, 1], [1, 4]])
FUNCTIONS = ravine.Objective(lambda x: x @ HESSIAN @ x / 2, lambda x: HESSIAN @ x)
DESCENTS = ["heavy-ball", "nesterov", "nesterov-restart"]

settings = st.fixed_dictionaries(
    {
        "lr": st.integers(1, 30).map(lambda n: n / 100),
        "momentum": st.integers(0, 99).map(lambda n: n / 100),
        "start": st.tuples(st.integers(1, 5), st.integers(-5, 5)),
        "steps": st.integers(0, 15),
    }
)


@given(st.sampled_from(sorted(RULES)), settings)
def test_a_formula_and_numpy_functions_take_the_same_path(method, settings):
    typed, own = (ravine.run(f, method=method, noise=0.1, **settings) for f in (LOSS, FUNCTIONS))
    for name in ("positions", "velocities", "lookaheads", "gradients", "losses"):
        np.testing.assert_allclose(getattr(typed, name), getattr(own, name), atol=1e-9)


@given(st.sampled_from(["gd", "heavy-ball", "nesterov", "qhm", "schedule-free"]), settings)
def test_fractions_and_floats_take_the_same_path(method, settings):
    exact, rounded = (ravine.run(LOSS, method=method, exact=e, **settings) for e in (True, False))
    assert all(isinstance(x, Fraction) for x in [*exact.lookaheads.flat, *exact.losses])
    np.testing.assert_allclose(exact.positions.astype(float), rounded.positions, atol=1e-9)


@given(st.sampled_from(DESCENTS), settings)
def test_without_momentum_all_are_plain_descent(method, settings):
    plain, other = (
        ravine.run(LOSS, method=m, **settings | {"momentum": 0}) for m in ("gd", method)
    )
    np.testing.assert_array_equal(other.positions, plain.positions)


@given(settings)
def test_restart_drops_the_velocity_exactly_when_the_move_was_uphill(settings):
    run = ravine.run(LOSS, method="nesterov-restart", exact=True, **settings)
    lr = Fraction(str(settings["lr"]))
    for k, g in enumerate(run.gradients):
        move = run.positions[k + 1] - run.positions[k]
        assert list(run.positions[k + 1]) == list(run.lookaheads[k] - lr * g)
        assert list(run.velocities[k + 1]) == ([0, 0] if g @ move > 0 else list(move))


def test_compared_methods_get_the_same_noise():
    runs = ravine.compare("0*x + 0*y", list(RULES), noise=0.5, seed=3, steps=5000)
    draws = runs["gd"].gradients
    assert draws.std() == pytest.approx(0.5, rel=0.03)
    for run in runs.values():
        np.testing.assert_array_equal(run.gradients, draws)
    assert (ravine.run("0*x + 0*y", noise=0.5, seed=4, steps=9).gradients != draws[:9]).all()
