import itertools

import pytest

from ravine.torch.tuning.field import Field, Trial


def search(score, cliff, most, tune_momentum=False):
    """Enter settings from a step size of 1, on a made-up landscape that fails from `cliff` up."""
    field = Field(0.9)
    for momentum, rung in itertools.islice(field.entrants(1, 1000, tune_momentum, 3), most):
        failure = "diverged" if rung >= cliff else None
        trial = Trial(rung, momentum, [1.0], {1: score(momentum, rung)}, failure)
        field.trials[momentum, rung] = trial
    return field.ranking()[0]


@pytest.mark.parametrize("best", [-12, -1, 0, 3, 14])
def test_the_range_widens_until_the_best_is_inside(best):
    assert search(lambda _, rung: 1 + abs(rung - best), cliff=99, most=13).rung == best


@pytest.mark.parametrize("cliff", [-15, 0, 5])
def test_the_winner_keeps_a_rung_away_from_a_failure(cliff):
    assert search(lambda _, rung: 100 - rung, cliff, most=12).rung == cliff - 2


@pytest.mark.parametrize(("gain", "chosen"), [(0.05, 0.9), (5, 0.99)])
def test_momentum_moves_only_for_a_clear_gain(gain, chosen):
    def score(momentum, rung):
        return (
            1 + 0.01 * (rung + {0.9: 0, 0.97: 2, 0.99: 4}[momentum]) ** 2 - gain * (momentum - 0.9)
        )

    assert search(score, cliff=99, most=12, tune_momentum=True).momentum == chosen
