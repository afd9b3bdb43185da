"""Choosing the method, step size and momentum for a network, within a budget."""

from ravine.torch.tuning.entry import tune
from ravine.torch.tuning.plan import Plan

__all__ = ["Plan", "tune"]
