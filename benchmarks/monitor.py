"""The monitor's overhead, and how often each verdict is right.

    python -m benchmarks.monitor [overhead] [verdicts]

The overhead takes seconds, the verdicts a few minutes.
"""

import contextlib
import math
import random
import statistics
import sys
import time
from collections import defaultdict

import torch
from torch import nn

from benchmarks.runs import TASKS, constant_loss, grid_best, remembered
from benchmarks.tuning import FAILURE
from ravine.torch import SGD, Monitor

# Of the grid's best step size, at its momentum.
FACTORS = {1 / 100: "small", 1 / 30: "small", 1 / 2: "good", 1: "good", 4: "large", 8: "large"}
LONGEST_RUN = 600


def step(model, loss_fn, batch, optimizer, monitor):
    optimizer.zero_grad()
    loss = loss_fn(model(batch[0]), batch[1])
    loss.backward()
    optimizer.step()
    if monitor:
        monitor.record(loss)
    return loss


def overhead(rounds=100, block=32):
    """One model trains in blocks, watched and unwatched by turns. The median pair counts.

    A block's whole CPU time is taken, since the monitor puts work off to every 32nd step.
    """
    print(f"{'mnist_bn_cnn':18} {'step':>9} {'overhead':>9}")
    for name, sgd in ("ravine.torch.SGD", SGD), ("torch.optim.SGD", torch.optim.SGD):
        model, loss_fn, batches, _ = TASKS["mnist_bn_cnn"]()
        optimizer, times = sgd(model.parameters(), 0.03, 0.9, nesterov=True), ([], [])
        for watched in (False, True) * rounds:
            with Monitor(optimizer) if watched else contextlib.nullcontext() as monitor:
                sample, start = random.choices(batches, k=block), time.thread_time()
                for batch in sample:
                    step(model, loss_fn, batch, optimizer, monitor)
            times[watched].append((time.thread_time() - start) / block)
        ratio = statistics.median(b / a for a, b in zip(*times, strict=True))
        print(f"{name:18} {1e6 * statistics.median(times[0]):6.0f} µs {ratio - 1:9.1%}")


@remembered
def watch(task, lr, momentum, nesterov):
    """The verdicts on one run, its loss, and where a plain check first saw a bad gradient."""
    model, loss_fn, batches, steps = TASKS[task](1)
    optimizer = SGD(model.parameters(), lr, momentum, nesterov=nesterov)
    monitor, first_bad = Monitor(optimizer, model), None
    torch.manual_seed(1)
    for index in range(min(steps, LONGEST_RUN)):
        step(model, loss_fn, batches[index % len(batches)], optimizer, monitor)
        bad = [name for name, p in model.named_parameters() if not p.grad.isfinite().all()]
        if bad:
            first_bad = [index + 1, bad[0]]
            break
    with torch.no_grad():
        loss = statistics.fmean(loss_fn(model(x), y).item() for x, y in batches)
    said = {v.kind: [v.step, v.parameter] for v in monitor.report().verdicts}
    return said, loss, first_bad


@remembered
def watch_edge(seed, lr, momentum, nesterov, steps=1500):
    """The verdict on a full-batch run, and whether its gradient really flips from step to step."""
    torch.manual_seed(seed)
    x = torch.linspace(-1, 1, 32)[:, None]
    batch = x, torch.cos(5 * torch.acos(x))
    model = nn.Sequential(
        nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1)
    )
    optimizer = SGD(model.parameters(), lr, momentum, nesterov=nesterov)
    monitor, gradients = Monitor(optimizer), []
    for index in range(steps):
        if not math.isfinite(step(model, nn.MSELoss(), batch, optimizer, monitor).item()):
            return None
        if steps - index <= 200:
            gradients.append(torch.cat([p.grad.flatten() for p in model.parameters()]))
            if index % 60 == 59:
                monitor.measure_sharpness(model, nn.MSELoss(), [batch])
    gradients = torch.stack(gradients)
    reverses = torch.cosine_similarity(gradients[1:], gradients[:-1]).min().item() < -0.5
    return "edge-of-stability" in monitor.report().kinds, reverses


def verdicts():
    tally = defaultdict(list)
    for task in TASKS:
        best, _ = grid_best(task)
        for factor, size in FACTORS.items():
            said, loss, first_bad = watch(task, factor * best.lr, best.momentum, best.nesterov)
            works = loss < FAILURE * constant_loss(task)
            if first_bad:
                tally["non-finite gradient", True].append(said.get("non-finite") == first_bad)
                continue
            tally["non-finite gradient", False].append("non-finite" in said)
            tally["collapsed", size != "small" and not works].append("collapsed" in said)
            tally["too small", size == "small"].append("too-small" in said)
    for seed in range(2):
        for lr in (0.01, 0.03, 0.06, 0.1):
            for method in (0, False), (0.5, False), (0.5, True):
                if result := watch_edge(seed, lr, *method):
                    tally["edge of stability", result[1]].append(result[0])

    print(f"{'verdict':20} {'hits':>10} {'false alarms':>13}")
    for verdict in dict.fromkeys(name for name, _ in tally):
        rates = [
            f"{sum(said)} of {len(said)}" for said in (tally[verdict, t] for t in (True, False))
        ]
        print(f"{verdict:20} {rates[0]:>10} {rates[1]:>13}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    for part in (overhead, verdicts):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
