import pytest
import torch

from ravine.torch import SGD
from tests.torch.devices import on_each_device
from tests.torch.stepping import NESTEROV, assert_identical, ones, step, step_together

pytestmark = on_each_device


def worked_example(**options):
    x = torch.tensor(2.0)
    optimizer = SGD([x], lr=0.25, momentum=0.5, **options)
    for _ in range(2):
        step(optimizer, gradient=x.item())
    return x, optimizer


@pytest.mark.parametrize("convention", ["torch", "paper"])
def test_the_worked_example_after_a_scheduler_has_moved_on(path, convention):
    x, optimizer = worked_example(nesterov=True, convention=convention)
    optimizer.param_groups[0].update(lr=0.025, momentum=0.9)
    with optimizer.at_position():
        with optimizer.at_position():
            assert x.item() == 0.9375
        assert x.item() == 0.9375
    assert x.item() == 0.65625


def test_heavy_ball_is_already_there():
    x, optimizer = worked_example()
    with optimizer.at_position():
        assert x.item() == 0.875


def test_a_parameter_that_sat_out_keeps_its_own_step_size():
    x, y = ones(), ones()
    optimizer = SGD([x, y, ones()], lr=0.25, momentum=0.5, nesterov=True)
    x.grad = y.grad = torch.ones(())
    optimizer.step()
    x.grad, optimizer.param_groups[0]["lr"] = None, 0.125
    optimizer.step()
    with optimizer.at_position():
        assert (x.item(), y.item()) == (0.75, 0.5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64])
def test_a_visit_leaves_no_trace_even_after_an_error(dtype):
    visited, control = (SGD([ones(500, dtype=dtype)], **NESTEROV) for _ in range(2))
    for _ in range(3):
        step_together(visited, control)
        with pytest.raises(RuntimeError, match="before taking a step"), visited.at_position():
            visited.step()
        assert_identical(visited, control)


def test_parameters_that_share_memory_come_back():
    x = torch.ones(6)
    optimizer = SGD([x[:4], x[2:]], lr=0.25, momentum=0.5, nesterov=True)
    step(optimizer)
    with optimizer.at_position():
        assert x.tolist() == [0.75, 0.75, 0.5, 0.5, 0.75, 0.75]
    assert x.tolist() == [0.625, 0.625, 0.25, 0.25, 0.625, 0.625]


def test_autocast_does_not_reuse_its_casts(device):
    layer = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.ones_(layer.weight)
    optimizer = SGD(layer.parameters(), lr=0.25, momentum=0.5, nesterov=True)
    step(optimizer)
    with torch.autocast(device):
        seen = [layer(torch.ones(1, 1)).item()]
        with optimizer.at_position():
            seen.append(layer(torch.ones(1, 1)).item())
        seen.append(layer(torch.ones(1, 1)).item())
    assert seen == [0.625, 0.75, 0.625]


@pytest.mark.parametrize(
    "write",
    [
        lambda layer, _: layer.load_state_dict({"weight": torch.zeros(2, 2)}),
        lambda layer, _: layer.weight.data.neg_(),
        lambda _, optimizer: optimizer.load_state_dict(optimizer.state_dict()),
    ],
)
def test_what_is_loaded_or_written_inside_is_not_undone_in_silence(write):
    layer = torch.nn.Linear(2, 2, bias=False)
    optimizer = SGD(layer.named_parameters(), **NESTEROV)
    step(optimizer)
    before = layer.weight.tolist()
    with pytest.raises(RuntimeError, match=r"at_position"), optimizer.at_position():
        write(layer, optimizer)
    assert layer.weight.tolist() == before
