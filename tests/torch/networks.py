"""Small problems for the tests of the curvature, the tuner and the monitor."""

import random

import numpy as np
import torch
from torch import nn

from tests.torch import devices

mse = nn.functional.mse_loss


def data(examples=96, seed=0):
    x = torch.randn(examples, 4, generator=torch.Generator().manual_seed(seed), device="cpu")
    return x, torch.sin(x[:, :1]) + 0.5 * x[:, 1:2] * x[:, 2:3]


def in_batches(x, y, size=16):
    return list(zip(x.split(size), y.split(size), strict=True))


def network(*middle):
    """With the same weights on every device."""
    torch.manual_seed(0)
    first, last = nn.Linear(4, 12, device="cpu"), nn.Linear(12, 1, device="cpu")
    return placed(nn.Sequential(first, *middle, nn.Tanh(), last))


def placed(thing):
    """A module or a tensor, on the device that the test runs on."""
    return thing.to(devices.current)


def loss_on(model, batch, loss_fn=mse):
    return loss_fn(model(placed(batch[0])), placed(batch[1]))


def train(model, optimizer, scheduler, batches, steps, loss_fn=mse):
    """The loop that a user writes."""
    while steps:
        for batch in batches:
            optimizer.zero_grad()
            loss_on(model, batch, loss_fn).backward()
            optimizer.step()
            scheduler.step()
            if not (steps := steps - 1):
                break


def everything(model):
    """All that measuring or tuning must leave as it was, in a form that `==` compares."""
    return {
        "values": {name: value.tolist() for name, value in model.state_dict().items()},
        "tensors": [id(tensor) for tensor in (*model.parameters(), *model.buffers())],
        "gradients": [
            p.grad is not None and (id(p.grad), p.grad.tolist()) for p in model.parameters()
        ],
        "modes": [module.training for module in model.modules()],
        "hooks": [len(module._forward_hooks) for module in model.modules()],
        "torch": torch.get_rng_state().tolist(),
        "gpu": [state.tolist() for state in torch.cuda.get_rng_state_all()],
        "python": random.getstate(),
        "numpy": np.random.get_state()[1].tolist(),  # noqa: NPY002
    }


class Restless(nn.Module):
    """Changes everything that a forward pass can change."""

    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))
        self.frozen = nn.Parameter(torch.zeros(()), requires_grad=False)

    def forward(self, h):
        self.calls = self.calls + 1
        self.frozen.data += 1
        return h + 0.01 * (random.random() + np.random.rand())  # noqa: NPY002


def restless_network():
    model = network(nn.BatchNorm1d(12), nn.Dropout(0.1), Restless(), nn.BatchNorm1d(12))
    model[4].eval()
    loss_on(model, data()).backward()
    model[0].bias.grad = None
    return model
