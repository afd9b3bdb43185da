"""The optimizer in the places where torch's is used."""

import copy
import inspect
import pickle
import subprocess
import sys
import weakref

import pytest
import torch
from torch.optim import lr_scheduler as schedulers
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from ravine.torch import SGD
from tests.torch.devices import cpu_only, on_each_device
from tests.torch.stepping import (
    NESTEROV,
    assert_identical,
    assert_same,
    ones,
    params_of,
    step,
    step_together,
    twins,
)

pytestmark = on_each_device
FLAGS = pytest.mark.parametrize("flags", [{}, {"foreach": True}, {"fused": True}], ids=str)


def test_the_constructor_starts_as_torchs_does():
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(make).parameters.values()]
        for make in (SGD, torch.optim.SGD)
    )
    assert ours[: len(theirs)] == theirs
    assert SGD([ones()]).defaults.items() >= torch.optim.SGD([ones()]).defaults.items()


@cpu_only
def test_without_torch_the_import_says_how_to_install_it():
    code = "import sys; sys.modules['torch'] = None; import ravine.torch"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[torch]"' in result.stderr


def test_no_gradient_skips_and_a_zero_gradient_coasts(path):
    skipped, coasting = ones(), ones()
    optimizer = SGD([skipped, coasting], lr=0.1, momentum=0.9)
    step(optimizer)
    skipped.grad, coasting.grad = None, torch.zeros(())
    optimizer.step()
    assert [skipped.item(), coasting.item()] == pytest.approx([0.9, 0.81])


def test_the_first_step_is_not_dampened(path):
    p = ones()
    step(SGD([p], lr=0.1, momentum=0.9, dampening=0.5), times=2)
    assert p.item() == pytest.approx(1 - 0.1 - 0.14)


def test_momentum_zero_stores_no_state(path):
    optimizer = SGD([ones(3)], lr=0.1, restart=True, track_statistics=True)
    step(optimizer, times=2)
    with optimizer.at_position():
        assert not optimizer.state


@FLAGS
def test_a_late_first_gradient(path, flags):
    early, late = ones(), ones()
    optimizer = SGD([early, late], lr=0.1, momentum=0.9, **flags)
    early.grad = torch.ones(())
    optimizer.step()
    step(optimizer)
    assert [early.item(), late.item()] == pytest.approx([0.71, 0.9])


@FLAGS
@pytest.mark.parametrize("options", [{}, {"maximize": True}, {"weight_decay": 0.1}], ids=str)
def test_the_gradient_is_never_changed(path, flags, options):
    p = ones(3)
    step(SGD([p], lr=0.1, momentum=0.9, nesterov=True, **flags, **options), times=3)
    assert p.grad.tolist() == [1, 1, 1]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("saved", ["parameter", "momentum_buffer"])
def test_autograd_refuses_a_graph_built_before_the_step(path, dtype, saved):
    p = ones(3, dtype=dtype)
    optimizer = SGD([p], **NESTEROV)
    step(optimizer, times=2)
    loss = (ones(3) * optimizer.state[p].get(saved, p)).sum()
    step(optimizer)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@FLAGS
def test_grad_scaler_skips_an_overflow_and_unscales(path, flags, device):
    p = ones()
    optimizer = SGD([p], lr=0.1, momentum=0.9, **flags)
    scaler = torch.amp.GradScaler(device)
    seen = []
    for gradient in (float("inf"), 1.0, float("nan"), 1.0):
        optimizer.zero_grad()
        scaler.scale(p * gradient).backward()
        scaler.step(optimizer)
        scaler.update()
        seen.append((pytest.approx(p.item()), len(optimizer.state)))
    assert seen == [(1, 0), (0.9, 1), (0.9, 1), (0.71, 1)]
    assert p.grad.item() == 1


@FLAGS
def test_gradients_unscaled_for_clipping_are_not_unscaled_twice(flags, device):
    p = ones()
    optimizer, scaler = SGD([p], lr=0.1, **flags), torch.amp.GradScaler(device)
    scaler.scale(p * 1).backward()
    scaler.unscale_(optimizer)
    scaler.step(optimizer)
    assert p.item() == pytest.approx(0.9)


def test_a_closure_runs_with_gradients_and_its_loss_comes_back():
    p = ones()
    optimizer = SGD([p], lr=0.25)

    def closure():
        loss = 3 * p**2 / 2
        loss.backward()
        return loss

    with torch.no_grad():
        assert optimizer.step(closure).item() == 1.5
    assert p.item() == 0.25


def test_hooks_fire_once_also_in_a_subclass():
    class Logged(SGD):
        def step(self, closure=None):
            return super().step(closure)

    calls = []
    for make in (torch.optim.SGD, SGD, Logged):
        optimizer = make([ones()])
        optimizer.register_step_pre_hook(lambda *_: calls.append("pre"))
        optimizer.register_step_post_hook(lambda *_: calls.append("post"))
        step(optimizer)
    assert calls == ["pre", "post"] * 3


def test_groups_have_their_own_settings_and_can_be_added_later(path):
    def build(make, params):
        groups = [{"params": params[:1], "momentum": 0}, {"params": params[1:2], "lr": 0.3}]
        return make([*groups, {"params": []}], **NESTEROV)

    a, b = twins(*torch.randn(3, 5))
    ours, theirs = build(SGD, a), build(torch.optim.SGD, b)
    step_together(ours, theirs, times=3)
    for optimizer, params in ((ours, a), (theirs, b)):
        optimizer.add_param_group({"params": params[2], "maximize": True})
        optimizer.param_groups.reverse()
    step_together(ours, theirs, times=3)
    assert_same(ours, theirs)


SCHEDULES = {
    "ChainedScheduler": lambda o: [[schedulers.ConstantLR(o), schedulers.ExponentialLR(o, 0.9)]],
    "ConstantLR": lambda o: [o],
    "CosineAnnealingLR": lambda o: [o, 5],
    "CosineAnnealingWarmRestarts": lambda o: [o, 3],
    "CyclicLR": lambda o: [o, 0.01, 0.1, 3],
    "ExponentialLR": lambda o: [o, 0.9],
    "LambdaLR": lambda o: [o, lambda k: k / 10],
    "LinearLR": lambda o: [o],
    "MultiStepLR": lambda o: [o, [2, 5]],
    "MultiplicativeLR": lambda o: [o, lambda k: 0.9],
    "OneCycleLR": lambda o: [o, 0.1, 10],
    "PolynomialLR": lambda o: [o],
    "ReduceLROnPlateau": lambda o: [o, "min", 0.5, 1],
    "SequentialLR": lambda o: [o, [schedulers.LinearLR(o), schedulers.StepLR(o, 2)], [3]],
    "StepLR": lambda o: [o, 2],
}


@pytest.mark.filterwarnings("error", "ignore:The epoch parameter")
@pytest.mark.parametrize("name", SCHEDULES)
def test_every_scheduler(name):
    a, b = twins(torch.randn(5))
    pair = SGD(a, **NESTEROV), torch.optim.SGD(b, **NESTEROV)
    schedules = [getattr(schedulers, name)(*SCHEDULES[name](optimizer)) for optimizer in pair]
    for _ in range(10):
        step_together(*pair)
        for schedule in schedules:
            schedule.step(*[1.0] * (name == "ReduceLROnPlateau"))
    assert_same(*pair)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_on_alone_and_exactly(clone):
    params = [ones(4), ones(4, dtype=torch.bfloat16)]
    original = SGD(params, convention="paper", restart=True, track_statistics=True, **NESTEROV)
    step_together(original, times=3)
    original.param_groups[0]["lr"] = 0.01
    other = clone(original)
    step_together(original, other, times=3)
    assert_identical(original, other)
    assert other.statistics == original.statistics is not None
    assert params_of(other)[0] is not params[0]


@pytest.mark.parametrize("compiled", ["model", "step", "training"])
def test_torch_compile(compiled):
    def maybe(what, function):
        return torch.compile(function, backend="aot_eager") if what == compiled else function

    torch.compiler.reset()
    x, model = torch.randn(8, 4), torch.nn.Linear(4, 2)
    reference = copy.deepcopy(model)
    ours = SGD(model.parameters(), **NESTEROV)
    theirs = torch.optim.SGD(reference.parameters(), **NESTEROV)
    schedules = [schedulers.ExponentialLR(optimizer, 0.9) for optimizer in (ours, theirs)]
    forward, update = maybe("model", model), maybe("step", ours.step)

    def train():
        ours.zero_grad()
        forward(x).square().mean().backward()
        update()

    train = maybe("training", train)
    for _ in range(4):
        train()
        theirs.zero_grad()
        reference(x).square().mean().backward()
        theirs.step()
        for schedule in schedules:
            schedule.step()
    assert_same(ours, theirs)


def test_no_gradient_is_kept_alive_after_zero_grad():
    p = ones(3)
    optimizer = SGD([p], **NESTEROV)
    step(optimizer, times=3)
    grad = weakref.ref(p.grad)
    optimizer.zero_grad()
    assert grad() is None


def test_a_subclass_that_goes_straight_to_the_base_constructor():
    class Bare(SGD):
        def __init__(self, params):
            defaults = torch.optim.SGD([ones()], lr=0.25).defaults
            torch.optim.Optimizer.__init__(self, params, defaults)

    p = ones()
    step(Bare([p]))
    assert p.item() == 0.75


def test_global_hooks_and_the_profiler_see_a_step():
    optimizer, calls = SGD([ones()]), []
    for register in (register_optimizer_step_pre_hook, register_optimizer_step_post_hook):
        with register(lambda *_: calls.append(1)):
            step(optimizer)
    with torch.profiler.profile() as profile:
        step(optimizer)
    assert calls == [1, 1]
    assert "Optimizer.step#SGD.step" in [event.name for event in profile.events()]
