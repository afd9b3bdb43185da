import math

import numpy as np
import pytest
import torch

from ravine.torch import SGD
from tests.torch.stepping import ones, step

BAD = [
    *(
        (name, value)
        for name in ("lr", "momentum", "dampening", "weight_decay")
        for value in (-0.1, math.nan, math.inf, "0.1", None, torch.tensor(math.nan), torch.ones(2))
    ),
    ("dampening", 1.5),
    ("convention", "keras"),
    ("nesterov", "False"),
    ("restart", "no"),
]


@pytest.mark.parametrize(("name", "value"), BAD, ids=str)
def test_a_bad_setting_is_named_wherever_it_enters(name, value):
    with pytest.raises(ValueError, match=name):
        SGD([ones()], **{"momentum": 0.9, name: value})
    with pytest.raises(ValueError, match=name):
        SGD([{"params": [ones()], name: value}])

    first, second = ones(), ones()
    optimizer = SGD([{"params": [first]}, {"params": [second]}], momentum=0.9)
    with pytest.raises(ValueError, match=name):
        optimizer.add_param_group({"params": [ones()], name: value})
    assert len(optimizer.param_groups) == 2

    optimizer.param_groups[1][name] = value
    with pytest.raises(ValueError, match=f"{name}.*group 1"):
        step(optimizer)
    assert first.item() == second.item() == 1
    assert not optimizer.state


def test_nesterov_takes_no_dampening_in_a_group_either():
    with pytest.raises(ValueError, match="zero dampening"):
        SGD([{"params": [ones()], "dampening": 0.5}], momentum=0.9, nesterov=True)


@pytest.mark.parametrize("lr", [np.float32(0.25), torch.tensor(0.25), torch.tensor([[0.25]])])
def test_other_kinds_of_number(path, lr):
    p = ones(2)
    step(SGD([p], lr=lr, momentum=lr, weight_decay=lr), times=2)
    assert p.tolist() == [0.31640625] * 2


def test_a_schedule_that_misses_zero_by_rounding_is_not_an_error():
    lowest = 0.0
    for start in np.linspace(0.1, 0.9, 9).tolist():
        optimizer = SGD([ones()], lr=0.1)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, start, 0.0, total_iters=7)
        for _ in range(9):
            step(optimizer)
            schedule.step()
        lowest = min(lowest, optimizer.param_groups[0]["lr"])
    assert lowest < 0


def test_a_tensor_listed_twice_is_refused_at_construction():
    p = ones()
    with pytest.raises(ValueError, match="parameter 2 of group 0 is the same tensor as param"):
        SGD([p, ones(), p])
    with pytest.raises(ValueError, match=r"'head'.*'embedding'"):
        SGD([("embedding", p), ("head", p)])
    with pytest.raises(ValueError, match="more than one parameter group"):
        SGD([{"params": [p]}, {"params": [p]}])


@pytest.mark.parametrize(("convention", "third"), [("paper", 0.540625), ("torch", 0.821875)])
def test_the_conventions_part_when_the_step_size_changes(path, convention, third):
    x = torch.tensor(2.0, dtype=torch.float64)
    optimizer = SGD([x], momentum=0.5, convention=convention)
    for lr in (0.25, 0.25, 0.025):
        optimizer.param_groups[0]["lr"] = lr
        step(optimizer, gradient=x.item())
    assert x.item() == pytest.approx(third, rel=1e-14)


@pytest.mark.parametrize("nesterov", [False, True])
def test_the_paper_convention_is_the_textbook_recipe(path, nesterov):
    """Through step sizes of 0, momentum of 0 and missing gradients."""
    params = list(torch.zeros(2, 1, dtype=torch.float64))
    optimizer = SGD(params, momentum=0.9, nesterov=nesterov, convention="paper")
    w, v = np.zeros(2), np.zeros(2)
    lrs = [0, 0.1, 0.3, 0, 0, 1e-30, 0.2, 1e-18, 0.05, 0.4, 0.1, 0.2]
    for k, lr in enumerate(lrs):
        momentum = 0 if k in (1, 9) else 0.9 - k / 50
        optimizer.param_groups[0].update(lr=lr, momentum=momentum)
        for i, p in enumerate(params):
            p.grad = None if i == 1 and k % 4 in (0, 3) else torch.randn_like(p)
            if p.grad is not None:
                v[i] = momentum * v[i] - lr * p.grad.item()
                w[i] += momentum * v[i] - lr * p.grad.item() if nesterov else v[i]
        optimizer.step()
        assert [p.item() for p in params] == pytest.approx(w, rel=1e-12)
