"""Choosing step size and momentum for a network, within a budget."""

from ravine.torch.tuning.plan import Plan
from ravine.torch.tuning.search import tune

__all__ = ["Plan", "tune"]
