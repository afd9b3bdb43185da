import math

import pytest
import torch

from ravine.torch import SGD
from tests.torch.devices import on_each_device
from tests.torch.stepping import NESTEROV, assert_identical, ones, step, step_together

pytestmark = on_each_device


def flat(tensors):
    reals = (torch.view_as_real(t) if t.is_complex() else t for t in tensors)
    return torch.cat([t.detach().double().flatten() for t in reals])


def test_they_describe_all_groups_as_one_vector(path):
    a, b, c = ones(70_000), ones(3, 2, dtype=torch.complex128), ones(4, dtype=torch.float64)
    groups = [{"params": [a, b]}, {"params": [c], "lr": 3, "momentum": 0, "maximize": True}]
    optimizer = SGD(groups, lr=0.1, momentum=0.9, weight_decay=0.5, track_statistics=True)
    step_together(optimizer, times=3)
    before = flat([a, b, c])
    step_together(optimizer)
    gradient = flat([a.grad, b.grad, -c.grad]) + 0.5 * before
    velocity = flat([a, b, c]) - before
    cosine = torch.cosine_similarity(velocity, -gradient, dim=0)
    expected = (gradient.norm().item(), velocity.norm().item(), cosine.item(), False)
    assert optimizer.statistics == pytest.approx(expected, rel=1e-6)


def test_tracking_changes_no_result_and_can_start_late(path):
    tracked, control = (SGD([ones(999)], **NESTEROV) for _ in range(2))
    step_together(tracked, control, times=3)
    tracked.track_statistics = True
    step_together(tracked, control, times=3)
    assert_identical(tracked, control)
    assert control.statistics is None is not tracked.statistics
    tracked.zero_grad()
    tracked.step()
    assert tracked.statistics is None


@pytest.mark.parametrize("size", [1e-30, 1e-21, 1e-13, 1e17, 1e19, 1e30])
def test_squares_neither_overflow_nor_vanish(path, size):
    optimizer = SGD([ones(100)], lr=0.5, momentum=0.9, track_statistics=True)
    step(optimizer, size)
    assert optimizer.statistics[:3] == pytest.approx((10 * size, 5 * size, 1), rel=1e-6, abs=0)


@pytest.mark.parametrize("momentum", [0, 0.9])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_stretches_of_very_different_sizes_all_count(path, dtype, momentum):
    p = ones(100_003, dtype=dtype)
    p.grad = torch.randn_like(p)
    p.grad[5_000:20_000] = 0
    p.grad[30_000:60_000] *= 1e17
    p.grad[70_000:70_100] *= 2e18
    optimizer = SGD([p], lr=0.5, momentum=momentum, track_statistics=True)
    optimizer.step()
    norm = p.grad.double().norm().item()
    assert optimizer.statistics[:3] == pytest.approx((norm, norm / 2, 1), rel=1e-6)


@pytest.mark.parametrize("gradient", [0, math.inf, math.nan])
def test_the_cosine_is_nan_where_there_is_no_angle(path, gradient):
    optimizer = SGD([ones(20)], momentum=0.9, track_statistics=True)
    step(optimizer, gradient)
    assert optimizer.statistics.gradient_norm == pytest.approx(gradient, nan_ok=True)
    assert math.isnan(optimizer.statistics.cosine)


@pytest.mark.parametrize(("second", "restarted"), [(0.1, True), (1.0, False)])
def test_one_restart_is_decided_for_all_the_groups_that_ask(path, second, restarted):
    x, y, other = ones(), ones(), ones()
    groups = [{"params": [x]}, {"params": [y]}, {"params": [other], "restart": False}]
    optimizer = SGD(groups, lr=0.1, momentum=0.9, restart=True, track_statistics=True)
    step(optimizer)
    x.grad.fill_(-0.5)
    y.grad.fill_(second)
    optimizer.step()
    assert optimizer.statistics.restarted == restarted
    assert x.item() == pytest.approx(0.86)
    stopped = [optimizer.state[p]["momentum_buffer"].item() == 0 for p in (x, y, other)]
    assert stopped == [restarted, restarted, False]
