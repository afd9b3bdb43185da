import numpy as np
import pytest

from ravine.torch.loss_spikes import SpikeDetector

NOISE = 0.03 * np.random.default_rng(0).standard_normal(400)
LEARNING = 0.3 + 2 * np.exp(-np.arange(400) / 30) + NOISE


def collapse(losses):
    watch = SpikeDetector()
    for step, loss in enumerate(losses, 1):
        watch.add(step, float(loss))
    return watch.collapse


@pytest.mark.parametrize("step", [3, 200])
def test_names_the_spike_that_the_loss_never_came_back_from(step):
    spike = collapse([*LEARNING[: step - 1], 40, *(2.29 + NOISE)])
    assert (spike.step, spike.loss) == (step, 40)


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
def test_other_runs_have_not_collapsed(losses):
    assert collapse(losses) is None
