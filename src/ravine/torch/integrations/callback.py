"""What the monitor's callbacks for both trainers share."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from ravine.torch.monitor import Monitor


class Watching:
    """Keeps a `Monitor` for each run of a trainer, and gives it one loss for each update."""

    def __init__(self, **options: Any) -> None:
        # A misspelt option fails here, and not once training has begun.
        inspect.signature(Monitor).bind(None, None, **options)
        self._options = options
        self._monitor: Monitor | None = None
        self._losses: list[Tensor] = []
        self._steps = 0

    @property
    def monitor(self) -> Monitor:
        """Of the current or the last run, for `report()`, `history` and `plot()`."""
        if self._monitor is None:
            raise RuntimeError("The callback has no monitor until training starts.")
        return self._monitor

    def _start(
        self,
        optimizer: torch.optim.Optimizer,
        model: nn.Module,
        saved: dict[str, Any] | None,
        steps_left: float,
    ) -> None:
        self._stop()
        done = saved["steps"] if saved else 0
        planned = done + steps_left if 0 < steps_left < float("inf") else None
        options: dict[str, Any] = {"steps": planned, **self._options}
        self._monitor = Monitor(optimizer, model, **options)
        if saved:
            self._monitor.load_state_dict(saved)
        self._losses, self._steps = [], self._monitor.steps

    def _end_update(self, divisor: int) -> None:
        """Record the batches' losses, unless GradScaler skipped their step."""
        losses, self._losses = self._losses, []
        if losses and self.monitor.steps > self._steps:
            self.monitor.record(sum(losses) / divisor)
        self._steps = self.monitor.steps

    def _stop(self) -> None:
        if self._monitor is not None:
            self._monitor.close()
