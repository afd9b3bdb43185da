"""Runs and sweeps on a user's model, against the PyTorch loop that the user would write."""

import tracemalloc

import numpy as np
import pytest
import torch
from torch import nn, optim
from torch.utils.data import DataLoader, TensorDataset

import ravine
from ravine.engine.curvature import sharpness
from ravine.engine.loop import snapshots
from ravine.engine.methods import entries
from ravine.engine.problem import make_problem
from ravine.engine.run import running
from ravine.torch import Muon, objective
from ravine.torch import sharpness as users_sharpness
from tests.torch.landscape.models import cnn, evaluated, mlp, train, transformer, weights
from tests.torch.networks import data, everything, in_batches, mse, network, restless_network

LR = 0.02
OPTIMIZERS = {
    "gd": lambda model: optim.SGD(model.parameters(), LR),
    "heavy-ball": lambda model: optim.SGD(model.parameters(), LR, momentum=0.9),
    "nesterov": lambda model: optim.SGD(model.parameters(), LR, momentum=0.9, nesterov=True),
    "adagrad": lambda model: optim.Adagrad(model.parameters(), LR),
    "rmsprop": lambda model: optim.RMSprop(model.parameters(), LR),
    "adam": lambda model: optim.Adam(model.parameters(), LR),
    "adamw": lambda model: optim.AdamW(model.parameters(), LR),
    "nadam": lambda model: optim.NAdam(model.parameters(), LR),
    "muon": lambda model: Muon(model, LR, ns_precision="full"),
}


def in_float64(model, loss_fn, batches):
    return model.double(), loss_fn, [(x.double() if x.dim() > 2 else x, y) for x, y in batches]


@pytest.mark.parametrize(
    ("method", "make"),
    [
        *((method, cnn) for method in OPTIMIZERS),
        # In float32, Adam would magnify the rounding in the keys' bias, which has no gradient.
        ("muon", lambda: in_float64(*transformer())),
    ],
)
def test_a_built_in_rule_gives_what_torchs_optimizer_gives(method, make):
    model, loss_fn, batches = make()
    pairs = TensorDataset(*map(torch.cat, zip(*batches, strict=True)))
    loader = DataLoader(pairs, batch_size=24, shuffle=True)
    loss = objective(model, loss_fn, loader, validation=batches, sample=1)
    run = ravine.run(loss, method=method, lr=LR, steps=8)

    ours = run.positions.copy()
    if method == "nesterov":  # torch's weights are the lookahead, x + μv.
        ours[1:] += 0.9 * np.diff(run.positions, axis=0)
    for step, _ in enumerate(train(model, loss_fn, loader, OPTIMIZERS[method](model), 8)):
        np.testing.assert_allclose(ours[step], weights(model), atol=2e-5)
        if method != "nesterov":
            theirs = evaluated(model, loss_fn, batches)
            assert run.held_out_losses[step] == pytest.approx(theirs, rel=1e-4)
    assert step == run.steps == 8


def test_the_loss_and_its_curvature_are_those_of_the_sample_without_dropout():
    model, loss_fn, batches = cnn()
    batches[-1] = tuple(part[:5] for part in batches[-1])
    loss = objective(model, loss_fn, batches, sample=2)
    sample, start = [batches[0], batches[-1]], loss.preset.start
    assert sharpness(loss, start) == pytest.approx(users_sharpness(model, loss_fn, sample), 0.02)
    model[4].eval()
    mean = sum(len(y) * loss_fn(model(x), y) for x, y in sample) / 37
    mean.backward()
    assert loss.value(start) == pytest.approx(mean.item())
    slope = torch.cat([p.grad.flatten() for p in model.parameters()])
    np.testing.assert_allclose(loss.gradient(start), slope, atol=1e-6)


@pytest.mark.parametrize("make", [mlp, cnn])
def test_the_default_step_sizes_learn(make, monkeypatch):
    monkeypatch.setattr("ravine.torch.landscape.loss.MOST_SNAPSHOTS", 2)
    loss = objective(*make(), sample=2)
    for run in ravine.compare(loss, ravine.rules.ALL_RULES.keys(), steps=60).values():
        assert run.losses[-1] < 0.85 * run.losses[0], run.label


def test_a_rule_that_asks_many_times_sees_one_mask_and_moves_the_buffers_once():
    @ravine.rule
    def fussy(x, gradient, state, lr, loss):
        loss(100 * x)
        first = gradient(x)
        gradient(-x)
        return x - lr * (first + gradient(x)) / 2 + (loss(x) - loss(x))

    text = ravine.rule("def typed(x, gradient, state, lr):\n    return x - lr * gradient(x)")
    model, loss_fn, batches = cnn()
    loss = objective(model, loss_fn, batches, validation=batches, sample=1)
    plain, *others = ravine.compare(loss, ["gd", fussy, text], lr=0.1, steps=4).values()
    for run in others:
        np.testing.assert_allclose(run.positions, plain.positions, atol=1e-6)
        np.testing.assert_allclose(run.held_out_losses, plain.held_out_losses, rtol=1e-5)
    assert (others[0].gradient_calls[-1], others[0].loss_calls[-1]) == (12, 12)


def test_runs_in_turns_leave_everything_as_it_was_and_do_not_disturb_each_other(monkeypatch):
    model = restless_network()
    loader = DataLoader(TensorDataset(*data()), 32, shuffle=True, generator=torch.Generator())
    before = everything(model), loader.generator.get_state().tolist()
    loss = objective(model, mse, loader, validation=in_batches(*data(16)), sample=1)
    loss.snapshot_count = 3
    alone = ravine.run(loss, method="adam", steps=8)

    monkeypatch.setattr(snapshots, "_SECONDS_IN_A_PIECE", 0)
    problem = make_problem(loss, steps=8)
    works = [running(problem, entry) for entry in entries(["adam", "lion"])]
    for so_far, _ in zip(*works, strict=True):  # noqa: B007
        assert (everything(model), loader.generator.get_state().tolist()) == before
    np.testing.assert_array_equal(so_far.positions, alone.positions)
    np.testing.assert_array_equal(so_far.held_out_losses, alone.held_out_losses)

    # What the user does next changes nothing. Another seed shuffles differently.
    for _ in train(model.eval(), mse, loader, optim.SGD(model.parameters(), 0.1), 2):
        pass
    np.testing.assert_array_equal(ravine.run(loss, method="adam", steps=8).losses, alone.losses)
    assert ravine.run(loss, method="adam", steps=8, seed=1).losses[-1] != alone.losses[-1]


def test_ctrl_c_leaves_everything_as_it_was():
    def interrupted(outputs, targets):
        if next(countdown) == 0:
            raise KeyboardInterrupt
        return mse(outputs, targets)

    model, countdown = restless_network(), iter(range(7, -1, -1))
    before = everything(model)
    loss = objective(model, interrupted, in_batches(*data()), sample=1)
    with pytest.raises(KeyboardInterrupt):
        ravine.run(loss, lr=0.1)
    assert everything(model) == before


def test_a_lightning_module_with_dict_batches_skips_what_it_skips():
    class Module(nn.Linear):
        automatic_optimization = True

        def training_step(self, batch, index):
            return None if index == 1 else {"loss": mse(self(batch["x"]), batch["y"])}

    model, pairs = Module(4, 1), in_batches(*data(48))
    loss = objective(model, None, [{"x": x, "y": y} for x, y in pairs])
    run = ravine.run(loss, method="gd", lr=0.1, steps=4)
    *_, _ = train(model, mse, pairs[::2], optim.SGD(model.parameters(), 0.1), 4)
    np.testing.assert_allclose(run.positions[-1], weights(model), atol=1e-6)


def test_memory_does_not_grow_with_the_steps():
    model = nn.Linear(20_000, 1)
    loss = objective(model, mse, [(torch.randn(2, 20_000), torch.ones(2, 1))])
    peaks = []
    for steps in (40, 160):
        tracemalloc.start()
        run = ravine.run(loss, method="adam", lr=1e-5, steps=steps)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert run.positions.shape == (41, 20_001)
        assert run.scored_steps[[0, -1]].tolist() == [0, steps] == [0, run.steps]
    assert peaks[1] < 1.1 * peaks[0] < 2 * run.positions.nbytes


def test_a_sweeps_cell_is_the_run_at_its_settings():
    loss = objective(*cnn(), sample=1)
    grid = ravine.sweep(loss, lr=[0.01, 0.1, 1e38], momentum=[0, 0.9], steps=6, target=0.6)
    run = ravine.run(loss, lr=0.1, momentum=0.9, steps=6, target=0.6)
    assert (grid.losses[1, 1], grid.steps_to_settle[1, 1]) == (run.losses[-1], run.steps_to_settle)
    assert grid.failed.tolist() == [[False, False, True]] * 2
    assert (grid.best.lr, grid.best.momentum) == (0.1, 0.9)


def test_a_run_that_overflows_ends_at_its_last_finite_weights():
    loss = objective(network(), mse, in_batches(*data()), sample=1)
    run = ravine.run(loss, method="gd", lr=1e3, steps=5000)
    assert run.outcome == "diverged"
    assert run.steps < 30
    assert np.isfinite(run.positions).all()
    assert "stopped being finite" in run.reason


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_16_bit_model_keeps_its_small_updates(dtype):
    model = nn.Linear(1, 1, bias=False).to(dtype)
    nn.init.ones_(model.weight)
    loss = objective(model, lambda outputs, _: outputs.sum(), [(torch.ones(1, 1).to(dtype), 0)])
    run = ravine.run(loss, method="gd", lr=1e-4, steps=10)
    assert run.positions[-1, 0] == pytest.approx(0.999, abs=1e-6)


def test_long_work_shows_progress(capsys, monkeypatch):
    monkeypatch.setattr("ravine.torch.tuning.progress._SECONDS_BETWEEN_LINES", 0)
    for shown in (True, False):
        ravine.compare(objective(*mlp(), sample=1, progress=shown), lr=0.1, steps=2)
        assert ("Training: 100%" in capsys.readouterr().err) == shown


def flattened():
    model = network()
    model[0].weight._is_flat_param = True
    return model


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Linear(3000, 3000, device="meta"), "9,003,000, and the limit is 5,000,000"),
        (lambda: nn.Linear(4, 1, device="meta"), "meta device"),
        (lambda: nn.Linear(4, 1, dtype=torch.cfloat), "complex weights"),
        (flattened, "FSDP"),
        (lambda: network(nn.Threshold(9, torch.nan)), "NaN or infinite at the start"),
    ],
)
def test_a_model_that_cannot_be_followed_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        objective(make(), mse, in_batches(*data()))


def test_settings_that_do_not_fit_a_model_are_refused():
    loss = objective(*mlp())
    with pytest.raises(ValueError, match="takes the batches that it was given"):
        ravine.run(loss, batch_size=8)
    with pytest.raises(ValueError, match="has 163 weights to train, not 2"):
        ravine.run(loss, start=[1, 2])


def test_a_training_step_sees_how_far_the_run_has_come():
    seen = []

    class Module(nn.Linear):
        automatic_optimization = True

        def training_step(self, batch):
            trainer = self.trainer
            seen.append((trainer.global_step, trainer.current_epoch, trainer.max_steps))
            return self(batch).square().mean()

    loss = objective(Module(2, 1), None, [torch.ones(3, 2)] * 2)
    ravine.run(loss, method="gd", lr=0.1, steps=5)
    scoring = (0, 0, 1)
    assert [one for one in seen if one != scoring] == [(step, step // 2, 5) for step in range(5)]
    assert seen[-1] == scoring


def test_a_rule_that_draws_noise_gets_new_noise_each_time():
    def langevin(x, gradient, state, lr):
        first = np.random.randn()  # noqa: NPY002
        gradient(x)
        second = np.random.randn()  # noqa: NPY002
        gradient(x)
        return np.array([first, second, np.random.randn()])  # noqa: NPY002

    loss = objective(nn.Linear(2, 1), mse, [(torch.ones(4, 2), torch.ones(4, 1))])
    draws = ravine.run(loss, method=langevin, lr=0.1, steps=3).positions[1:]
    assert len(np.unique(draws)) == 9


def test_freezing_or_unfreezing_a_layer_later_changes_neither_the_runs_nor_the_model():
    model, loss_fn, batches = mlp()
    first, last = model[0].requires_grad_(False), model[-1]
    loss = objective(model, loss_fn, batches)
    before = ravine.run(loss, method="gd", lr=0.1, steps=3)
    first.requires_grad_(True)
    last.requires_grad_(False)
    after = ravine.run(loss, method="gd", lr=0.1, steps=3)
    np.testing.assert_array_equal(after.positions, before.positions)
    assert (first.weight.requires_grad, last.weight.requires_grad) == (True, False)
    assert first.weight.grad is None


def test_a_rule_that_takes_the_loss_keeps_its_own_step_size():
    def polyak(x, gradient, state, loss, lr=50.0):
        g = gradient(x)
        return x - min(lr, loss(x) / (g @ g)) * g

    run = ravine.run(objective(*mlp(), sample=1), method=polyak, steps=1)
    assert run.settings["lr"] == 50
