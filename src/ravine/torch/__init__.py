"""Momentum for PyTorch networks: an optimizer, a tuner and a monitor."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError(
        "ravine.torch needs PyTorch. Install it with: pip install torch, "
        'or in the checkout with: pip install ".[torch]"',
        name="torch",
    )

from ravine.torch.curvature import sharpness
from ravine.torch.monitor import Monitor
from ravine.torch.sgd import SGD
from ravine.torch.statistics import Statistics
from ravine.torch.tuning import Plan, tune

__all__ = ["SGD", "Monitor", "Plan", "Statistics", "sharpness", "tune"]
