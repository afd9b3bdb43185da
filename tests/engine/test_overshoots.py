import numpy as np
import pytest

import ravine

RINGING = {"method": "heavy-ball", "lr": 0.08, "momentum": 0.6, "steps": 30}


def crossings(values):
    return np.count_nonzero(np.diff(np.sign(values)))


@pytest.mark.parametrize(
    ("loss", "start"),
    [
        ("0.3x^2 + 2y^2", (-5, -2)),
        ("0.3(0.6x + 0.8y)^2 + 2(0.6y - 0.8x)^2", (-1.4, -5.2)),
        ("0.3x^2 + 2(y - 7)^2 + 0.1z^2", (-5, 5, 9)),
    ],
)
def test_ringing_across_a_valley_counts_however_the_valley_lies(loss, start):
    across = ravine.run("2y^2", start=-2, **RINGING).positions[:, 0]
    assert ravine.run(loss, start=start, **RINGING).overshoots == crossings(across) > 4


def test_ringing_in_one_direction_of_many_counts():
    across = ravine.run("2y^2", start=-2, **RINGING).positions[:, 0]
    turn, _ = np.linalg.qr(np.random.default_rng(0).standard_normal((300, 300)))
    hessian = turn * [4, *[0.2, 0.4, 0.6] * 99, 0.1, 0.1] @ turn.T
    bowl = ravine.Objective(lambda x: x @ hessian @ x / 2, lambda x: hessian @ x)
    run = ravine.run(bowl, start=turn @ np.full(300, -2), **RINGING)
    assert run.overshoots == crossings(across)


@pytest.mark.parametrize("loss", ["rosenbrock", "beale", "himmelblau", "saddle"])
def test_following_a_bend_in_small_steps_is_no_overshoot(loss):
    assert ravine.run(loss, method="gd", lr=2e-4, steps=3000).overshoots == 0


def test_the_ravine_preset_shows_a_zigzag_that_momentum_calms():
    runs = ravine.compare("ravine", ["gd", "heavy-ball", "nesterov", "nesterov-restart"])
    plain, *others = (run.positions[:, 1] for run in runs.values())
    assert crossings(plain) == len(plain) - 1
    for across in others:
        assert np.abs(np.diff(across)).sum() < np.abs(np.diff(plain)).sum() / 3
    assert max(runs.values(), key=lambda run: run.losses[-1]).method == "gd"
