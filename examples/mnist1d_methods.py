"""MNIST-1D: tuned plain SGD, heavy ball, Nesterov and the tuner's own choice on one CNN.

    pip install mnist1d
    python examples/mnist1d_methods.py

The data set is Sam Greydanus's, and is generated here and not downloaded. A few minutes on a CPU.
"""

import statistics

import torch
from mnist1d.data import get_dataset_args, make_dataset
from torch import nn

from ravine.torch import tune

STEPS, BATCH, WEIGHT_DECAY = 2000, 100, 1e-3
loss_fn = nn.CrossEntropyLoss()


def make_model():
    torch.manual_seed(0)
    layers = []
    for inputs, width in (1, 5), (25, 3), (25, 3):
        layers += [nn.Conv1d(inputs, 25, width, stride=2, padding=1), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(125, 10))


class Shuffled:
    """Like a DataLoader, without the cost of gathering examples one at a time."""

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __iter__(self):
        return ((self.x[i], self.y[i]) for i in torch.randperm(len(self.x)).split(BATCH))


def main():
    data = make_dataset(get_dataset_args())
    x, x_test = (torch.tensor(data[key]).float()[:, None] for key in ("x", "x_test"))
    y, y_test = (torch.tensor(data[key]) for key in ("y", "y_test"))

    results = []
    for method in ("gd", "heavy-ball", "nesterov", "auto"):
        model = make_model()
        plan = tune(model, loss_fn, Shuffled(x, y), STEPS, method=method, weight_decay=WEIGHT_DECAY)
        print(plan, end="\n\n")
        # The winning trial was a whole run, so there is nothing left to train.
        model.load_state_dict(plan.weights)
        accuracy = (model(x_test).argmax(1) == y_test).float().mean().item()
        epoch, losses = len(x) // BATCH, plan.winner.losses
        curve = {
            end: statistics.fmean(losses[end - epoch : end])
            for end in range(epoch, STEPS + 1, epoch)
        }
        results.append((plan, curve, accuracy))

    target = max(min(curve.values()) for _, curve, _ in results)
    print(f"{'plan':54} {f'steps to loss {target:.3f}':>20} {'test accuracy':>14}")
    for plan, curve, accuracy in results:
        steps = next(step for step, loss in curve.items() if loss <= target)
        print(f"{plan.headline:54} {steps:20,} {accuracy:14.1%}")


if __name__ == "__main__":
    main()
