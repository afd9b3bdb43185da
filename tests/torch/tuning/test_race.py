import math

from torch import nn

from ravine.torch.problem import Problem
from ravine.torch.tuning.field import Field
from ravine.torch.tuning.race import Race
from ravine.torch.tuning.recipe import Schedule, read_groups
from ravine.torch.tuning.trainer import Trainer
from tests.torch.networks import data, in_batches


def test_a_finite_collapse_is_a_failure_and_the_search_goes_lower():
    def loss(output, targets):
        return nn.functional.cross_entropy(output, (targets[:, 0] > 0).long())

    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 2))
    groups, batches = read_groups(model, None, 0), in_batches(*data())
    trainer, field = (
        Trainer(Problem(model, loss, batches), groups, True, batches, None, int),
        Field(0.9),
    )
    Race(trainer, field, Schedule.over(300), 900, (2, 2), repr).run(2.8, tune_momentum=False)
    first = next(iter(field.trials.values()))
    assert "spiked and collapsed" in first.failure
    assert all(map(math.isfinite, first.losses))
    assert field.ranking()[0].score < 0.3
