"""Momentum for PyTorch networks: two optimizers, a tuner, a monitor and a landscape."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError(
        "ravine.torch needs PyTorch. Install it with: pip install torch, "
        'or in the checkout with: pip install ".[torch]"',
        name="torch",
    )

from ravine.torch.curvature import sharpness
from ravine.torch.landscape import objective
from ravine.torch.monitor import Monitor
from ravine.torch.optimizers import SGD, Muon, Statistics
from ravine.torch.tuning import Plan, tune

__all__ = ["SGD", "Monitor", "Muon", "Plan", "Statistics", "objective", "sharpness", "tune"]
