import numpy as np
import pytest

from ravine.torch.failure import FailureWatch

NOISE = 0.03 * np.random.default_rng(0).standard_normal(400)
LEARNING = 0.3 + 2 * np.exp(-np.arange(400) / 30) + NOISE


def failure(losses, scale=0.0):
    watch = FailureWatch(scale)
    for step, loss in enumerate(losses, 1):
        watch.add(step, float(loss))
    return watch.failure


@pytest.mark.parametrize("step", [3, 200])
def test_names_the_spike_that_the_loss_never_came_back_from(step):
    spike = failure([*LEARNING[: step - 1], 40, *(2.29 + NOISE)])
    assert spike[:3] == ("collapsed", step, 40)


@pytest.mark.parametrize(
    "losses",
    [
        LEARNING,
        [*LEARNING[:200], 1e30, *LEARNING[200:]],
        [*LEARNING, 40, *[2.3] * 10],
        2.3 + NOISE,
        LEARNING - 5,
    ],
    ids=["healthy", "recovered", "too soon to say", "plateau", "negative"],
)
def test_other_runs_have_not_failed(losses):
    assert failure(losses) is None


def test_a_blow_up_is_dated_from_its_start():
    assert failure([2, 1, 50, 3e3, 1e9])[:3] == ("diverged", 4, 3e3)
    assert failure([2, 1, np.inf, 1, np.nan])[:3] == ("non-finite", 3, np.inf)


def test_a_first_loss_near_zero_is_measured_by_the_scale():
    assert failure([1e-9, 0.1], scale=1) is None
