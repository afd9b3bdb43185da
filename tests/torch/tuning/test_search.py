import copy
import itertools
import math

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from ravine import theory
from ravine.torch.snapshot import Snapshot
from ravine.torch.tuning import search, tune
from ravine.torch.tuning.trainer import Trainer
from tests.torch.devices import models_on_each_device
from tests.torch.networks import (
    data,
    everything,
    in_batches,
    loss_on,
    mse,
    network,
    placed,
    restless_network,
    train,
)

pytestmark = models_on_each_device
BATCHES = in_batches(*data())


def quiet(model, loss_fn, batches, steps, **options):
    return tune(placed(model), loss_fn, batches, steps, progress=False, **options)


def final_loss(plan, lr=None):
    model = network()
    optimizer, scheduler = plan.build(model.parameters())
    scheduler.base_lrs = [lr or plan.lr]
    train(model, optimizer, scheduler, BATCHES, plan.steps)
    return loss_on(model, data()).nan_to_num(math.inf).item()


def test_the_plan_is_about_as_good_as_the_best_of_a_grid():
    plan = quiet(network(), mse, BATCHES, 150, method="nesterov", momentum=0.9)
    assert final_loss(plan) < 1.5 * min(final_loss(plan, 2.0**k) for k in range(-6, 1))
    assert not plan.momentum_tuned
    assert "as you asked" in str(plan)


@pytest.mark.parametrize("scale", [1e-3, 1e3])
@pytest.mark.parametrize("method", ["gd", "heavy-ball", "nesterov"])
def test_a_quarter_run_finds_a_stable_step_on_a_quadratic_of_any_scale(method, scale):
    x, _ = data()
    x = scale * x * torch.tensor([1, 0.3, 0.1, 0.03])
    batches = [(x, x.sum(1, keepdim=True))]
    plan = quiet(nn.Linear(4, 1, bias=False), mse, batches, 400, budget=0.25, method=method)
    curvature = torch.linalg.eigvalsh(2 * x.T @ x / len(x))[-1].item()
    bound = theory.max_lr(method, plan.momentum, curvature)
    assert bound / 20 < plan.lr < bound
    assert (plan.nesterov, plan.weights) == (method == "nesterov", None)


def test_an_ill_conditioned_problem_gets_more_momentum():
    curvatures = placed(torch.logspace(-4, 0, 20))

    def loss(model, batch):
        return (curvatures * (model.weight - 10) ** 2).sum()

    plan = quiet(nn.Linear(20, 1, bias=False), loss, [None], 800, method="nesterov")
    assert plan.momentum > 0.9
    assert plan.momentum_tuned
    assert "chosen by trial" in str(plan)


@pytest.mark.parametrize(
    ("steps", "budget"), [(1, 30), (7, 4), (120, 0.25), (60, 1), (60, 2), (30, 4), (30, 9)]
)
@pytest.mark.parametrize("method", ["auto", "nesterov"])
def test_every_forward_pass_is_within_the_budget(steps, budget, method):
    calls = itertools.count()

    def loss(output, targets):
        next(calls)
        return mse(output, targets)

    plan = quiet(network(), loss, BATCHES, steps, budget=budget, method=method)
    assert next(calls) <= round(plan.cost * steps) <= budget * steps
    assert plan.lr > 0


class Stream(IterableDataset):
    def __iter__(self):
        while True:
            yield data(16, seed=torch.randint(99, ()).item())


SHUFFLED = DataLoader(TensorDataset(*data()), 20, shuffle=True)


@pytest.mark.parametrize(
    ("batches", "method"),
    [
        (BATCHES, "nesterov"),
        *((SHUFFLED, method) for method in ("muon", "adamw", "nesterov")),
        (DataLoader(SHUFFLED.dataset, 20, shuffle=True, generator=torch.Generator()), "muon"),
        (DataLoader(Stream(), batch_size=None), "adamw"),
    ],
    ids=["list", "muon", "adamw", "nesterov", "own generator", "endless"],
)
def test_the_winners_weights_are_those_of_the_users_own_run(batches, method):
    model = restless_network()
    before = everything(model)
    plan = quiet(model, mse, batches, 40, weight_decay=0.01, method=method)
    assert everything(model) == before
    train(model, *plan.build(model.parameters()), batches, 40)
    torch.testing.assert_close(plan.weights, model.state_dict(), rtol=0, atol=0, check_device=False)


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
@pytest.mark.parametrize("call", [1, 4, 20, 70])
def test_an_interruption_leaves_no_trace(error, call):
    model, calls = restless_network(), itertools.count()
    before = everything(model)

    def loss(output, targets):
        if next(calls) == call:
            raise error
        return mse(output, targets)

    with pytest.raises(error):
        quiet(model, loss, BATCHES, 40, validation=BATCHES)
    assert everything(model) == before


def test_an_interruption_of_the_restoring_leaves_no_trace(monkeypatch):
    model, restore = restless_network(), Snapshot.restore
    before = everything(model)

    def interrupted_once(self):
        monkeypatch.setattr(Snapshot, "restore", restore)
        raise KeyboardInterrupt

    def run(self):
        model[0].weight.data += 1
        monkeypatch.setattr(Snapshot, "restore", interrupted_once)
        raise KeyboardInterrupt

    monkeypatch.setattr(search.Search, "run", run)
    with pytest.raises(KeyboardInterrupt):
        quiet(model, mse, BATCHES, 40)
    assert everything(model) == before


@pytest.mark.parametrize("method", ["muon", "adamw", "nesterov"])
def test_clipping_and_accumulation_are_those_of_the_usual_loop(method):
    model, stream = network(nn.Dropout(0.1)), itertools.cycle(BATCHES)
    plan = quiet(model, mse, BATCHES, 30, method=method, max_grad_norm=0.2, accumulate=4)
    optimizer, scheduler = plan.build(model)
    for _ in range(plan.steps):
        optimizer.zero_grad()
        for batch in itertools.islice(stream, plan.accumulate):
            (loss_on(model, batch) / plan.accumulate).backward()
        nn.utils.clip_grad_norm_(model.parameters(), plan.max_grad_norm)
        optimizer.step()
        scheduler.step()
    torch.testing.assert_close(plan.weights, model.state_dict(), rtol=0, atol=0, check_device=False)
    assert "clip_grad_norm_(model.parameters(), 0.2)" in plan.code()
    assert "(loss / 4).backward()" in plan.code()


def test_a_training_step_that_steps_its_own_optimizers_is_refused():
    model = network()
    model.automatic_optimization = False
    with pytest.raises(ValueError, match="steps its own optimizers"):
        quiet(model, None, BATCHES, 30)


def test_validation_chooses_by_held_out_loss():
    model, held_out = network(nn.Dropout(0.1)), in_batches(*data(32, seed=1))
    plan = quiet(model, mse, BATCHES, 60, validation=held_out)
    trained = copy.deepcopy(model).eval()
    trained.load_state_dict(plan.weights)
    assert plan.loss == pytest.approx(loss_on(trained, data(32, seed=1)).item(), rel=1e-5)
    assert plan.loss == min(t.score for t in plan.trials if t.steps == 60)
    assert "held-out" in str(plan)


@pytest.mark.parametrize("error", [1e-4, 1e4])
def test_ramps_recover_from_a_misleading_curvature(monkeypatch, error):
    options = {"budget": 0.25, "method": "nesterov"}
    usual, curvature = quiet(network(), mse, BATCHES, 1000, **options), Trainer.check_start
    monkeypatch.setattr(Trainer, "check_start", lambda *given: error * curvature(*given))
    assert 1 / 4 < quiet(network(), mse, BATCHES, 1000, **options).lr / usual.lr < 4


@pytest.mark.parametrize(
    ("loss_fn", "batches"),
    [
        (mse, in_batches(*data(), size=1)),
        (lambda output, targets: mse(output, targets) - 1, BATCHES),
        (mse, [*BATCHES * 3, (data(1)[0], data(1)[1] + 5)]),
    ],
    ids=["single examples", "a loss near zero", "an outlier"],
)
@pytest.mark.parametrize("method", ["auto", "nesterov"])
def test_hard_batches_are_not_blamed_on_the_step_size(loss_fn, batches, method):
    assert 1e-3 < quiet(network(), loss_fn, batches, 200, method=method).lr < 0.3


def test_a_bad_batch_is_named():
    batches = [*BATCHES[:3], (BATCHES[0][0] * math.nan, BATCHES[0][1])]
    with pytest.raises(ValueError, match="batch 4 is NaN"):
        quiet(network(), mse, batches, 60)


def test_a_model_without_a_second_derivative_is_tuned_too():
    batches = [(torch.tensor([[0, 1], [1, 2]]), torch.tensor([[3.0], [-3.0]]))]
    assert quiet(nn.EmbeddingBag(3, 1, sparse=True), mse, batches, 60).loss < 0.01


@pytest.mark.parametrize("budget", [0.5, 4])
@pytest.mark.parametrize(
    ("loss_fn", "batches"),
    [(lambda output, _: 1 + 0 * output.sum(), BATCHES), (mse, [(0 * x, y) for x, y in BATCHES])],
    ids=["no gradient", "blank inputs"],
)
def test_recommends_nothing_if_nothing_learns(loss_fn, batches, budget):
    model = network()
    plan = quiet(model, loss_fn, batches, 60, budget=budget)
    assert (plan.lr, plan.momentum, plan.weights) == (None, None, None)
    assert "Nothing learned" in str(plan)
    with pytest.raises(ValueError, match="recommends nothing"):
        plan.build(model.parameters())


def test_progress_goes_to_standard_error(capsys):
    plan = tune(network(), mse, BATCHES, 30)
    shown = capsys.readouterr()
    assert f"{plan.headline}: loss" in shown.err
    assert not shown.out
    quiet(network(), mse, BATCHES, 30)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 0}, "steps must be positive"),
        ({"budget": 0.1}, "allows 3 steps"),
        ({"method": "adam"}, "not adam"),
        ({"accumulate": 0}, "accumulate must be positive"),
        ({"max_grad_norm": -1}, "max_grad_norm must be positive"),
        ({"momentum": 1}, "below 1"),
        ({"method": "gd", "momentum": 0.9}, "has no momentum"),
        ({"weight_decay": -1}, "weight_decay must not be negative"),
        ({"validation": []}, "validation gave no batches"),
        ({"validation": [(data()[0], data()[1] * math.nan)]}, "validation is NaN"),
        ({"params": []}, "nothing to train"),
        ({"params": [torch.ones(1)]}, "not a parameter of the model"),
        ({"params": [{"params": [], "amsgrad": True}]}, "not amsgrad"),
        ({"params": [{"params": [], "betas": 0.9}]}, "betas must be a pair"),
        ({"params": [{"params": [], "lr": 1}, {"params": []}]}, "every group an lr"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        quiet(network(), mse, BATCHES, **{"steps": 30} | options)
