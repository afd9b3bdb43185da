"""Whole training runs of the tasks, kept on disk, and the grid that tuners are scored against."""

import functools
import json
import math
import statistics
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks import more_tasks, tasks

TASKS = tasks.TASKS | more_tasks.DESIGN | more_tasks.HELD_OUT
SEEDS = (0, 1, 2)
CACHE = Path(".benchmark_cache")

# (momentum, nesterov): plain SGD, Nesterov four times and heavy ball.
METHODS = ((0.0, False), (0.5, True), (0.9, True), (0.97, True), (0.99, True), (0.9, False))
# The grid's largest step size, as a power of two, where 2³ would miss the best.
TOP_EXPONENT = {"diabetes_raw": -12, "factorization": 6}
FINALISTS = 12


class Setting(NamedTuple):
    lr: float
    momentum: float
    nesterov: bool = True
    warmup: int = 0
    decay: int = 0


def remembered(function):
    """Keep results on disk: the whole benchmark takes an hour. Delete CACHE to start afresh."""
    path = CACHE / f"{function.__name__}.jsonl"
    known = dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}

    @functools.wraps(function)
    def lookup(*arguments):
        key = json.dumps(arguments)
        if key not in known:
            known[key] = function(*arguments)
            CACHE.mkdir(exist_ok=True)
            with path.open("a") as file:
                file.write(json.dumps([key, known[key]]) + "\n")
        return known[key]

    return lookup


@remembered
def train(task, seed, setting):
    """The loss over the whole training set after the last step, and the share of steps taken."""
    model, loss_fn, batches, steps = TASKS[task](seed)
    lr, momentum, nesterov, warmup, decay = setting
    optimizer = torch.optim.SGD(model.parameters(), lr, momentum, nesterov=nesterov, fused=True)
    torch.manual_seed(seed)
    for step in range(steps):
        factor = min(1, (step + 1) / max(warmup, 1), (steps - step) / max(decay, 1))
        optimizer.param_groups[0]["lr"] = lr * factor
        inputs, targets = batches[step % len(batches)]
        model.zero_grad()
        loss = loss_fn(model(inputs), targets)
        if not math.isfinite(loss.item()):
            return math.inf, (step + 1) / steps
        loss.backward()
        optimizer.step()
    with torch.no_grad():
        final = statistics.fmean(loss_fn(model(x), y).item() for x, y in batches)
    return (final if math.isfinite(final) else math.inf), 1.0


def step_sizes(task):
    top = TOP_EXPONENT.get(task, 3)
    return [float(f"{2.0**exponent:.3g}") for exponent in range(top - 12, top + 1)]


@functools.cache
def grid_best(task):
    """The best of 78 constant settings, and its loss as a geometric mean over the seeds.

    All 78 run on the first seed. Only the best twelve of them run on the others.
    """

    def mean_loss(setting, seeds=SEEDS):
        return statistics.geometric_mean(max(train(task, s, setting)[0], 1e-30) for s in seeds)

    grid = [Setting(lr, *method) for lr in step_sizes(task) for method in METHODS]
    finalists = sorted(grid, key=lambda setting: mean_loss(setting, SEEDS[:1]))[:FINALISTS]
    best = min(finalists, key=mean_loss)
    return best, mean_loss(best)


@functools.cache
def constant_loss(task):
    return tasks.constant_guess(TASKS[task]()[2])
