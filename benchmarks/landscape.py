"""Runs and the landscape of a user's model, against plain PyTorch loops.

    python benchmarks/landscape.py [runs] [landscape] [--model large] [--steps 1000] [--threads 1]

A plain run records what Ravine's does, at the same steps: a copy of the weights, the loss on the
training sample, and the held-out loss. A plain landscape sets the weights for each of 25 × 25
points of a plane, and scores them on the same sample. Accuracy is the error of the picture at
random places: Ravine's, and that of a 25 × 25 grid of the same sheet. On one thread, times are the
processor's. A rule's own arithmetic has one thread, however many torch has.
"""

import argparse
import copy
import itertools
import math
import time
from functools import partial

import numpy as np
import torch
from scipy.interpolate import RegularGridInterpolator
from threadpoolctl import threadpool_limits
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import ravine
from ravine.engine.ground import surveying
from ravine.engine.problem import make_problem
from ravine.engine.sheet import PathSurface
from ravine.engine.work import finish
from ravine.torch import Muon, objective

BATCH, SIDE, COLUMNS, ROWS, CHECKED_PLACES = 64, 25, 84, 76, 400
REPEATS = 3
OPTIMIZERS = {
    "gd": (0.1, lambda model, lr: torch.optim.SGD(model.parameters(), lr)),
    "nesterov": (
        0.02,
        lambda model, lr: torch.optim.SGD(model.parameters(), lr, 0.9, nesterov=True),
    ),
    "adam": (1e-3, lambda model, lr: torch.optim.Adam(model.parameters(), lr)),
    "muon": (1e-3, lambda model, lr: Muon(model, lr, ns_precision="full")),
}
loss_fn = nn.functional.cross_entropy


def mlp(*widths):
    layers = [[nn.Linear(*pair), nn.ReLU()] for pair in itertools.pairwise(widths)]
    return nn.Sequential(*itertools.chain(*layers))[:-1]


def cnn():
    layers = [nn.Unflatten(1, (1, 12, 12))]
    for pair in (1, 8), (8, 16):
        layers += nn.Conv2d(*pair, 3, padding=1), nn.BatchNorm2d(pair[1]), nn.ReLU()
    return nn.Sequential(*layers, nn.MaxPool2d(2), nn.Flatten(), nn.Linear(576, 10))


# With the width of each one's input. They have a million, 7,000 and 2,000 weights.
MODELS = {
    "large": (784, partial(mlp, 784, 700, 640, 10)),
    "cnn": (144, cnn),
    "small": (16, partial(mlp, 16, 32, 32, 10)),
}


def task(name):
    """A model, and data that a small network has labelled."""
    torch.manual_seed(0)
    width, build = MODELS[name]
    x = torch.randn(160 * BATCH, 16)
    labels = nn.Sequential(nn.Linear(16, 32), nn.Tanh(), nn.Linear(32, 10))(3 * x).argmax(1)
    batches = list(
        zip((x @ torch.randn(16, width) / 4).split(BATCH), labels.split(BATCH), strict=True)
    )
    return build(), batches[:128], batches[128:]


def race(*works):
    """Each work's result and its least time, over interleaved repeats."""
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    results, seconds = [None] * len(works), [math.inf] * len(works)
    for index, work in REPEATS * list(enumerate(works)):
        results[index], began = None, clock()
        results[index] = work()
        seconds[index] = min(seconds[index], clock() - began)
    return results, seconds


@torch.no_grad()
def score(model, batches):
    return np.mean([loss_fn(model(x), y).item() for x, y in batches])


def plain_run(model, method, batches, held_out, sample, scored_steps):
    model, (lr, build) = copy.deepcopy(model), OPTIMIZERS[method]
    optimizer = build(model, lr)
    record, stream = [], itertools.cycle(batches)
    for step in range(scored_steps[-1] + 1):
        if step in scored_steps:
            weights = parameters_to_vector(model.parameters()).detach()
            record.append((weights, score(model, sample), score(model, held_out)))
        if step < scored_steps[-1]:
            x, y = next(stream)
            optimizer.zero_grad()
            loss_fn(model(x), y).backward()
            optimizer.step()
    return record


def compare_runs(model, batches, held_out, steps):
    loss = objective(model, loss_fn, batches, validation=held_out, progress=False)
    sample = [batch.data for batch in loss.model.sample]
    print(f"{'method':10}{'steps':>7}{'plain':>9}{'Ravine':>9}{'ratio':>7}   last losses")
    for method, (lr, _) in OPTIMIZERS.items():
        # On a large model, Muon's steps take thirty times as long.
        count = steps // 25 if method == "muon" and loss.model.size > 100_000 else steps
        scored = make_problem(loss, steps=count).snapshot_steps
        (run, record), (ours, plain) = race(
            partial(ravine.run, loss, method=method, lr=lr, steps=count),
            partial(plain_run, model, method, batches, held_out, sample, scored),
        )
        losses = f"{record[-1][1]:.3g}, {run.losses[-1]:.3g}"
        print(f"{method:10}{count:7,}{plain:8.2f}s{ours:8.2f}s{ours / plain:7.2f}   {losses}")


def plain_landscape(model, sample, sheet):
    origin, (first, second) = torch.from_numpy(sheet.origin), torch.from_numpy(sheet.directions)
    losses = []
    for across, up in itertools.product(*(np.linspace(*ends, SIDE) for ends in sheet.view)):
        vector_to_parameters(origin + across * first + up * second, model.parameters())
        losses.append(score(model, sample))
    return losses


def compare_landscapes(model, loss, runs):
    paths, losses = [run.positions for run in runs], [run.losses for run in runs]
    sheet = PathSurface(paths, losses, COLUMNS, ROWS, [run.buffers for run in runs])
    sample = [batch.data for batch in loss.model.sample]
    (ground, _), (ours, plain) = race(
        lambda: finish(surveying(runs, COLUMNS, ROWS)),
        partial(plain_landscape, copy.deepcopy(model), sample, sheet),
    )
    print(f"landscape: plain {plain:.2f}s, Ravine {ours:.2f}s, ratio {ours / plain:.2f}")

    def true_losses(places):
        parts = np.array_split(places, len(places) // 16)
        return np.concatenate([loss.values(sheet.weights(part).T) for part in parts])

    axes = [np.linspace(*ends, SIDE) for ends in sheet.view]
    grid = true_losses(np.array([*itertools.product(*axes)])).reshape(SIDE, SIDE)
    pictures = {
        "25 × 25 grid": RegularGridInterpolator(axes, np.log(grid)),
        "Ravine": RegularGridInterpolator((ground.across, ground.up), np.log(ground.losses.T)),
    }
    anywhere = np.random.default_rng(0).uniform(*sheet.view.T, (CHECKED_PLACES, 2))
    checks = {"anywhere": (anywhere, true_losses(anywhere))}
    for run, track in zip(runs, ground.tracks, strict=True):
        checks[f"under {run.key}"] = track.places, track.losses
    print(f"{'error: median, mean':22}" + "".join(f"{name:>18}" for name in pictures))
    for where, (places, truth) in checks.items():
        errors = [np.abs(picture(places) - np.log(truth)) for picture in pictures.values()]
        print(f"{where:22}" + "".join(f"{np.median(e):11.1%}{e.mean():7.1%}" for e in errors))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["runs", "landscape"])
    parser.add_argument("--model", choices=MODELS, default="large")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    threadpool_limits(options.threads, "blas")
    model, batches, held_out = task(options.model)
    if "runs" in options.parts:
        compare_runs(model, batches, held_out, options.steps)
    if "landscape" in options.parts:
        loss = objective(model, loss_fn, batches, progress=False)
        lrs = {method: OPTIMIZERS[method][0] for method in ("gd", "nesterov", "adam")}
        runs = ravine.compare(loss, list(lrs), lr=lrs, steps=options.steps).runs
        compare_landscapes(model, loss, runs)


if __name__ == "__main__":
    main()
