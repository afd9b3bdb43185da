import functools
import multiprocessing
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

from ravine.torch import sharpness, tune
from tests.torch.devices import cpu_only, models_on_each_device
from tests.torch.networks import data, everything, in_batches, loss_on, mse, network, placed, train

pytestmark = models_on_each_device
X, Y = data(40)
GLOBAL_TEACHER, GLOBAL_RANDOM = nn.BatchNorm1d(1), np.random.default_rng(0)


def short_tune(model, loss_fn, batches):
    return tune(model, loss_fn, batches, 16, progress=False)


both = pytest.mark.parametrize("measure", [sharpness, short_tune])


def assert_the_users_run_is_the_plans(model, batches):
    plan = short_tune(model, mse, batches)
    train(model, *plan.build(model.parameters()), batches, plan.steps)
    torch.testing.assert_close(plan.weights, model.state_dict(), rtol=0, atol=0, check_device=False)


class Noisy(Dataset):
    def __init__(self, draw):
        self.draw = draw

    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        return X[index] + 0.1 * float(self.draw()), Y[index]


class Reshuffling:
    def __init__(self, order):
        self.order, self.epoch = order, 0

    def __iter__(self):
        self.epoch += 1
        np.random.default_rng(self.epoch).shuffle(self.order)
        self.position = 0
        while self.position < len(X):
            rows = self.order[self.position : self.position + 8]
            self.position += 8
            yield X[rows], Y[rows]


def persistent(dataset):
    return DataLoader(dataset, 8, shuffle=True, num_workers=1, persistent_workers=True)


class Wrapped:
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        yield from self.loader


@pytest.mark.parametrize(
    "make",
    [
        lambda: persistent(TensorDataset(X, Y)),
        lambda: Wrapped(persistent(TensorDataset(X, Y))),
        lambda: Reshuffling(list(range(40))),
    ],
)
def test_measuring_inside_the_loop_leaves_the_epoch_whole(make):
    loader, model, seen = make(), network(), []
    for x, _ in loader:
        seen += x[:, 0].tolist()
        if len(seen) == 16:
            top = sharpness(model, mse, loader, tolerance=0.03)
    assert sorted(seen) == sorted(X[:, 0].tolist())
    assert top == pytest.approx(sharpness(model, mse, [(X, Y)]), rel=0.03)


@pytest.mark.parametrize("started", [False, True])
def test_persistent_workers_give_the_trials_the_users_batches(started):
    # What running workers have drawn is out of reach, but the shuffle is not.
    loader = persistent(TensorDataset(X, Y) if started else Noisy(random.random))
    if started:
        list(loader)
    assert_the_users_run_is_the_plans(network(nn.Dropout(0.1)), loader)


@cpu_only
def test_no_worker_is_left_running():
    before = set(multiprocessing.active_children())
    loader = DataLoader(TensorDataset(X, Y), 2, num_workers=1)
    tune(nn.Linear(4, 1), mse, loader, 16, budget=1, method="adamw", progress=False)
    assert set(multiprocessing.active_children()) <= before


def own_torch_generator():
    return functools.partial(torch.rand, (), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    "make",
    [
        lambda: DataLoader(Noisy(own_torch_generator()), 8),
        lambda: DataLoader(Noisy(np.random.default_rng(0).random), 8),
        lambda: DataLoader(Noisy(np.random.RandomState(0).rand), 8),
        lambda: DataLoader(Noisy(random.Random(0).random), 8),
        lambda: DataLoader(Noisy(lambda: GLOBAL_RANDOM.random()), 8),
        lambda: Reshuffling(list(range(40))),
        lambda: Reshuffling(np.arange(40)),
    ],
)
def test_a_data_sets_own_randomness_is_rewound(make):
    assert_the_users_run_is_the_plans(network(), make())


@both
@pytest.mark.parametrize("held", ["closure", "global", "partial"])
def test_what_the_loss_only_refers_to_is_handed_back(measure, held):
    teacher = placed(GLOBAL_TEACHER if held == "global" else nn.BatchNorm1d(1))
    scale = torch.ones((), requires_grad=True)
    loss_fn = {
        "closure": lambda a, b: scale * mse(a, teacher(b)),
        "global": lambda a, b: scale * mse(a, GLOBAL_TEACHER(b)),
        "partial": functools.partial(lambda t, a, b: scale * mse(a, t["net"](b)), {"net": teacher}),
    }[held]
    model = network()
    before = everything(teacher)
    measure(model, loss_fn, in_batches(X, Y))
    assert everything(teacher) == before
    assert scale.grad is None


@both
@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")
def test_torchscript_is_handed_back(measure, whole):
    norm = nn.BatchNorm1d(12)
    model = torch.jit.script(network(norm)) if whole else network(torch.jit.script(norm))
    loss_on(model.eval(), (X, Y)).backward()
    before = everything(model)
    measure(model, mse, in_batches(X, Y))
    assert everything(model) == before
