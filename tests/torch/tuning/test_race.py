import math

from torch import nn

from ravine.torch.problem import Problem
from ravine.torch.tuning.race import Race, Trial
from ravine.torch.tuning.recipe import Schedule, read_groups
from ravine.torch.tuning.trainer import Trainer
from tests.torch.networks import data, in_batches, mse, network


def race(model, loss_fn, steps):
    groups = read_groups(model, None, 0)
    trainer = Trainer(Problem(model, loss_fn), groups, True, in_batches(*data()), None, int)
    return Race(trainer, Schedule.over(steps), 4 * steps, (2, 2), repr)


def test_a_setting_just_below_a_failure_loses_to_a_safer_one():
    contest = race(network(), mse, 4)
    for rung, score, failure in (0, 0.5, None), (1, 0.4, None), (2, 0.1, "diverged"):
        contest.trials[0.9, rung] = Trial(rung, 0.9, [1.0], {1: score}, failure)
    assert [trial.rung for trial in contest.ranking()] == [0, 1]


def test_a_finite_collapse_is_a_failure_and_the_search_goes_lower():
    def loss(output, targets):
        return nn.functional.cross_entropy(output, (targets[:, 0] > 0).long())

    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 2))
    contest = race(model, loss, 300)
    contest.run(lr=2.8, momentum=0.9, tune_momentum=False)
    first = next(iter(contest.trials.values()))
    assert "spiked and collapsed" in first.failure
    assert all(map(math.isfinite, first.losses))
    assert contest.ranking()[0].score < 0.3
