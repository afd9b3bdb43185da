"""A small CNN under plain descent, Nesterov and Muon: their paths over its own loss.

    python examples/cnn_landscape.py [picture.png]

The network learns to tell rings, crosses, bars and squares apart in noisy pictures, which are
drawn here, so nothing is downloaded.
"""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import ravine
from ravine.torch import objective

SIDE = 16


def shapes(count):
    """Pictures of four kinds of shape, each at a random place, size and angle, and their kinds."""
    kinds = torch.randint(4, (count,))
    across, up, size, angle = torch.rand(4, count, 1, 1)
    pixels = torch.linspace(-1, 1, SIDE)
    x, y = pixels + 0.6 * (across - 0.5), pixels[:, None] + 0.6 * (up - 0.5)
    cos, sin, radius = (torch.pi * angle).cos(), (torch.pi * angle).sin(), 0.4 + 0.3 * size
    u, v = (cos * x + sin * y).abs(), (cos * y - sin * x).abs()
    longer, shorter = torch.maximum(u, v), torch.minimum(u, v)
    distances = torch.stack(
        [
            torch.hypot(u, v) - radius,  # From a ring.
            torch.maximum(shorter, longer - radius),  # From a cross.
            torch.maximum(v, u - radius),  # From a bar.
            longer - radius,  # From a square.
        ]
    )
    ink = torch.exp(-((distances[kinds, torch.arange(count)] / 0.1) ** 2))
    return TensorDataset((ink + 0.4 * torch.randn_like(ink))[:, None], kinds)


def block(inputs, outputs):
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))


class SmallCNN(nn.Sequential):
    def __init__(self):
        blocks = block(1, 8), block(8, 16), block(16, 32)
        super().__init__(*blocks, nn.Flatten(), nn.Dropout(0.1), nn.Linear(32 * 2 * 2, 4))


def main(picture="cnn_landscape.png"):
    torch.manual_seed(0)
    batches = DataLoader(shapes(4096), batch_size=64, shuffle=True)
    held_out = DataLoader(shapes(1024), batch_size=128)

    loss = objective(SmallCNN(), nn.CrossEntropyLoss(), batches, validation=held_out)
    runs = ravine.compare(loss, methods=["gd", "nesterov", "muon"], steps=300)
    print(runs)
    runs.plot(picture)
    print(f"\nThe picture is in {picture}.")


if __name__ == "__main__":
    main(*sys.argv[1:2])
