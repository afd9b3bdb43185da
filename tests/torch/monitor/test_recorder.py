import functools
import math

import pandas as pd
import pytest
import torch
from torch import nn

from ravine.torch import SGD
from ravine.torch.monitor import Monitor
from tests.torch.networks import data, in_batches, mse, network

BATCHES = in_batches(*data())
both = pytest.mark.parametrize("sgd", [SGD, functools.partial(torch.optim.SGD, foreach=True)])


def run(
    model, optimizer, monitor, steps, batches=BATCHES, loss_fn=mse, before_step=lambda step: None
):
    for step in range(1, steps + 1):
        x, y = batches[step % len(batches)]
        optimizer.zero_grad()
        loss = loss_fn(model(x), y)
        loss.backward()
        before_step(step)
        optimizer.step()
        if monitor:
            monitor.record(loss)


def watched(sgd, steps, model=None, batches=BATCHES, loss_fn=mse, **settings):
    model = model or network()
    optimizer = sgd(model.parameters(), **{"momentum": 0.9, "nesterov": True} | settings)
    monitor = Monitor(optimizer, model)
    run(model, optimizer, monitor, steps, batches, loss_fn)
    return monitor


@both
@pytest.mark.parametrize("order", ["before", "after", "closure"])
def test_the_worked_example(sgd, order):
    x = torch.tensor(2.0, requires_grad=True)
    optimizer = sgd([x], lr=0.25, momentum=0.5, nesterov=True)

    def closure():
        optimizer.zero_grad()
        (loss := x * x / 2).backward()
        return loss

    with Monitor(optimizer) as monitor:
        for _ in range(2):
            if order == "closure":
                optimizer.step(closure)
            elif order == "before":
                monitor.record(closure())
                optimizer.step()
            else:
                loss = closure()
                optimizer.step()
                monitor.record(loss)
    optimizer.step()
    table = pd.DataFrame(monitor.history).set_index("step").dropna(axis=1)
    assert table.to_dict("list") == {
        "lr": [0.25, 0.25],
        "loss": [2, 1.25**2 / 2],
        "gradient_norm": [2, 1.25],
        "velocity_norm": [0.5, 0.5625],
        "cosine": [1, 1],
        "terminal_share": [0.5, pytest.approx(0.5625 / 0.625)],
    }
    assert not getattr(optimizer, "track_statistics", False)


@both
@pytest.mark.parametrize("head_lr", [0.05, 0.01])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1},
        {"momentum": 0.5, "dampening": 0.3, "maximize": True},
    ],
)
def test_the_velocity_is_the_real_move_and_no_result_changes(sgd, settings, head_lr):
    def train(with_monitor):
        model = network()
        groups = [
            {"params": model[0].parameters()},
            {"params": model[2].parameters(), "lr": head_lr},
        ]
        optimizer = sgd(groups, lr=0.05, **settings)
        monitor, gradient = Monitor(optimizer) if with_monitor else None, []

        def keep(step):
            sign, decay = -1 if settings.get("maximize") else 1, settings.get("weight_decay", 0)
            gradient[:] = [sign * p.grad + decay * p.detach() for p in model.parameters()]
            if with_monitor:
                monitor.measure_sharpness(model, mse, BATCHES[:1])

        run(model, optimizer, monitor, 3, before_step=keep)
        lrs = [0.05, 0.05, head_lr, head_lr]
        buffers = [
            optimizer.state[p].get("momentum_buffer", g)
            for p, g in zip(model.parameters(), gradient, strict=True)
        ]
        velocity = torch.cat([lr * b.flatten() for lr, b in zip(lrs, buffers, strict=True)])
        return model.state_dict(), monitor, torch.cat([g.flatten() for g in gradient]), velocity

    weights, monitor, gradient, velocity = train(with_monitor=True)
    torch.testing.assert_close(weights, train(with_monitor=False)[0], rtol=0, atol=0)
    last = [monitor.history[name][-1] for name in ("gradient_norm", "velocity_norm", "cosine")]
    expected = [gradient.norm(), velocity.norm(), torch.cosine_similarity(gradient, velocity, 0)]
    assert last == pytest.approx([value.item() for value in expected], rel=1e-4)


@pytest.mark.parametrize("kind", ["large", "sparse", "complex", "bfloat16"])
def test_other_tensors_have_the_right_norm(kind):
    dtype = {"complex": torch.cfloat, "bfloat16": torch.bfloat16}.get(kind, torch.float32)
    p = torch.zeros(300_000 if kind == "large" else 9, dtype=dtype, requires_grad=True)
    gradient = torch.randn_like(p)
    p.grad = gradient.to_sparse() if kind == "sparse" else gradient
    monitor = Monitor(optimizer := torch.optim.SGD([p], 0.1, 0.9))
    optimizer.step()
    optimizer.step()
    norm = gradient.abs().double().norm().item()
    assert monitor.history["velocity_norm"] == pytest.approx([0.1 * norm, 0.19 * norm], rel=1e-4)


def test_memory_is_bounded_and_the_rows_stay_real():
    monitor = Monitor(
        optimizer := torch.optim.SGD([torch.ones(1, requires_grad=True)]), max_rows=16
    )
    for step in range(1, 1001):
        optimizer.step()
        monitor.record(step)
        assert len(monitor.history["step"]) <= 16
    assert monitor.history["step"] == monitor.history["loss"] == [*range(1, 1000, 128), 1000]


@both
@pytest.mark.parametrize(("lr", "kinds"), [(1e-4, {"too-small"}), (0.05, set())])
def test_a_step_far_too_small_is_told_from_a_healthy_one(sgd, lr, kinds):
    assert watched(sgd, 150, lr=lr).report().kinds == kinds


def test_a_long_glide_at_a_good_step_size_is_not_too_small():
    x = torch.diag(torch.tensor([1, 0.01]))
    model = nn.Linear(2, 1, bias=False)
    assert not watched(SGD, 200, model, [(x, 5 * x.sum(1, keepdim=True))], lr=1.0).report().kinds


@both
def test_the_first_non_finite_gradient_is_named(sgd):
    model = network()
    monitor = Monitor(optimizer := sgd(model.named_parameters(), 0.01, 0.9))
    run(
        model,
        optimizer,
        monitor,
        9,
        before_step=lambda s: s == 7 and model[2].bias.grad.fill_(math.inf),
    )
    [verdict] = monitor.report().verdicts
    assert verdict.message == "The first non-finite gradient was at step 7 in parameter 2.bias."
    assert monitor.plot().texts[0].get_text() == verdict.message


@both
def test_a_step_that_the_scaler_skips_is_routine(sgd):
    p = torch.ones(2, requires_grad=True)
    optimizer = (getattr(sgd, "func", sgd))([p], 0.1, 0.9, fused=True)
    monitor, scaler = Monitor(optimizer), torch.amp.GradScaler("cpu")
    for slope in (3.0, math.inf, 3.0):
        optimizer.zero_grad()
        scaler.scale(slope * p[0]).backward()
        scaler.step(optimizer)
        scaler.update()
    assert monitor.history["gradient_norm"] == [3, 3]
    assert not monitor.report().verdicts


def test_a_collapse_is_dated():
    model = network(nn.ReLU())
    monitor = Monitor(optimizer := SGD(model.parameters(), 0.05, 0.9))

    def kill(step):
        if step == 100:
            model[0].bias.data -= 1e3
            model[3].bias.data += 5

    run(model, optimizer, monitor, 200, [data()], before_step=kill)
    assert [(v.kind, v.step) for v in monitor.report().verdicts] == [("collapsed", 101)]


@pytest.mark.parametrize(("nesterov", "bound"), [(False, 3.8), (True, 3.8 / 2.8)])
@pytest.mark.parametrize(("share", "at_edge"), [(0.98, True), (0.5, False)])
def test_the_edge_is_each_methods_own(nesterov, bound, share, at_edge):
    model, batches = nn.Linear(1, 1, bias=False), [(torch.ones(1, 1), torch.zeros(1, 1))]
    monitor = watched(SGD, 3, model, batches, lr=share * bound / 2, nesterov=nesterov)
    assert monitor.measure_sharpness(model, mse, batches) == pytest.approx(2)
    assert monitor.history["stability_bound"][-1] == pytest.approx(2 / share)
    assert ("at the edge of stability" in str(monitor.report())) == at_edge


def test_says_what_it_cannot_judge():
    monitor = Monitor(SGD(network().parameters()))
    assert len(monitor.report().not_judged) == 3
    assert monitor.plot().texts[0].get_text() == "Nothing stands out"


def test_other_optimizers_are_refused():
    with pytest.raises(ValueError, match="not Adam"):
        Monitor(torch.optim.Adam(network().parameters()))


@both
@pytest.mark.parametrize("order", ["before", "after"])
def test_losses_stay_with_their_steps_when_the_scaler_skips_the_first(sgd, order):
    p = torch.ones(1, requires_grad=True)
    monitor, scaler = Monitor(optimizer := sgd([p], 0.1)), torch.amp.GradScaler("cpu")
    for loss, slope in (1, math.inf), (2, 1), (3, 1):
        optimizer.zero_grad()
        scaler.scale(slope * p[0]).backward()
        if order == "before":
            monitor.record(loss)
        scaler.step(optimizer)
        scaler.update()
        if order == "after":
            monitor.record(loss)
    assert monitor.history["loss"] == [2, 3]


@both
def test_reading_the_history_along_the_way_changes_nothing(sgd):
    model = network()
    optimizer = sgd(model.parameters(), 1e-4, 0.9, weight_decay=0.1)
    often, once = Monitor(optimizer), Monitor(optimizer)
    run(model, optimizer, None, 100, before_step=lambda _: often.history)
    assert pd.DataFrame(often.history).equals(pd.DataFrame(once.history))
    assert often.report() == once.report()


def test_a_monitor_outlives_an_earlier_one():
    model = network()
    first = Monitor(optimizer := SGD(model.parameters(), 0.01, 0.9))
    second = Monitor(optimizer)
    first.close()
    run(model, optimizer, second, 1)
    norm = torch.cat([p.grad.flatten() for p in model.parameters()]).norm().item()
    assert second.history["gradient_norm"] == [pytest.approx(norm)]
