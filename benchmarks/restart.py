"""Measures where `restart=True` helps Nesterov, by batch size, on scikit-learn's digits.

    python -m benchmarks.restart

Each cell takes its best step size on one seed, and is scored by the median of three other seeds.
The score is the training objective at the position after 300 steps, less the minimum.
"""

import math
import statistics

import torch
from sklearn.datasets import load_digits
from torch import nn

import ravine.torch

STEPS = 300
STEP_SIZES = [2.0**k for k in range(-6, 3)]
WEIGHT_DECAY = 1e-3
PIXELS, LABELS = map(torch.tensor, load_digits(return_X_y=True))
PIXELS = PIXELS / 16
MODELS = {
    "logistic regression": lambda: nn.Linear(64, 10),
    "64-32-10 tanh network": lambda: nn.Sequential(nn.Linear(64, 32), nn.Tanh(), nn.Linear(32, 10)),
}


def objective(model):
    penalty = sum(p.square().sum() for p in model.parameters())
    return nn.functional.cross_entropy(model(PIXELS), LABELS) + WEIGHT_DECAY / 2 * penalty


def minimum(build):
    """By L-BFGS. For the network it is the lowest of three local minima."""

    def descend(seed):
        torch.manual_seed(seed)
        model = build().double()
        optimizer = torch.optim.LBFGS(
            model.parameters(),
            max_iter=1000,
            tolerance_grad=1e-12,
            tolerance_change=0,
            line_search_fn="strong_wolfe",
        )

        def closure():
            optimizer.zero_grad()
            (loss := objective(model)).backward()
            return loss

        optimizer.step(closure)
        return objective(model).item()

    return min(map(descend, range(3)))


def train(build, batch, momentum, restart, lr, seed):
    """The final objective, and the number of restarts."""
    torch.manual_seed(seed)
    model = build().double()
    options = {"nesterov": True, "restart": restart, "track_statistics": True}
    optimizer = ravine.torch.SGD(model.parameters(), lr, momentum, 0, WEIGHT_DECAY, **options)
    restarts = 0
    for _ in range(STEPS):
        rows = torch.randperm(len(LABELS))[:batch]
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(PIXELS[rows]), LABELS[rows]).backward()
        optimizer.step()
        restarts += optimizer.statistics.restarted
    with optimizer.at_position():
        loss = objective(model).item()
    return (loss if math.isfinite(loss) else math.inf), restarts


def tuned(*case):
    lr = min(STEP_SIZES, key=lambda lr: train(*case, lr, seed=0))
    return statistics.median_low(train(*case, lr, seed) for seed in (1, 2, 3))


def main():
    torch.set_num_threads(1)
    columns = ("batch", "momentum", "no restart", "restart", "restarts")
    for name, build in MODELS.items():
        lowest = minimum(build)
        print(f"{name}: objective above {lowest:.6f}\n" + "".join(f"{c:>12}" for c in columns))
        for batch in (len(LABELS), 512, 32):
            for momentum in (0.9, 0.99):
                plain, _ = tuned(build, batch, momentum, False)
                loss, restarts = tuned(build, batch, momentum, True)
                gaps = f"{plain - lowest:12.1e}{loss - lowest:12.1e}"
                print(f"{batch:12}{momentum:12}{gaps}{restarts:12}", flush=True)


if __name__ == "__main__":
    main()
