"""A user's training loop, with room for the mistakes that the monitor names."""

import functools

import pytest
import torch

from ravine.torch import SGD, Monitor, Muon
from tests.torch.networks import data, in_batches, loss_on, network

BATCHES = in_batches(*data())
both = pytest.mark.parametrize("sgd", [SGD, functools.partial(torch.optim.SGD, foreach=True)])
# Each at a step size that suits `network`, times a factor.
OPTIMIZERS = {
    "sgd": lambda model, by=1, mu=0.9: SGD(model.parameters(), 0.05 * by, mu, nesterov=True),
    "adamw": lambda model, by=1, mu=0.9: torch.optim.AdamW(
        model.parameters(), 0.03 * by, (mu, 0.999)
    ),
    "muon": lambda model, by=1, mu=0.9: Muon(model, 0.03 * by, momentum=mu),
}
every = pytest.mark.parametrize("make", OPTIMIZERS.values(), ids=OPTIMIZERS)


def run(
    model,
    optimizer,
    monitor,
    steps,
    batches=BATCHES,
    before_step=lambda step: None,
    after_step=lambda step: None,
    zero_grad=None,
    first=1,
):
    losses = []
    for step in range(first, steps + 1):
        (zero_grad or optimizer.zero_grad)()
        loss = loss_on(model, batches[step % len(batches)])
        loss.backward()
        before_step(step)
        optimizer.step()
        if monitor:
            monitor.record(loss)
        after_step(step)
        losses.append(loss.item())
    return losses


def watched(make, length, model=None, batches=BATCHES, **options):
    model = model or network()
    monitor = Monitor(optimizer := make(model), model, **options)
    run(model, optimizer, monitor, length, batches)
    return monitor
