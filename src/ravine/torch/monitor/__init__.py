"""Watching a training run without changing it."""

from ravine.torch.monitor.recorder import Monitor
from ravine.torch.monitor.verdicts import Report, Verdict

__all__ = ["Monitor", "Report", "Verdict"]
