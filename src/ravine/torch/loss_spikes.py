"""Notices a loss that spikes and then stays finite and useless, as most failed runs do."""

import math
from typing import NamedTuple

_SMOOTHING = 0.05
# Steps that a spike is given to pass.
_PATIENCE = 40
# Steps that show how much batches differ.
_SETTLING = 10


class Spike(NamedTuple):
    step: int
    loss: float
    level_before: float


class SpikeDetector:
    """Takes each step's finite loss, and keeps a fixed amount of state.

    A spike is a loss that stands above the first few, clear of the batches' noise. The run is
    useless while its smoothed loss has given back over a third of the progress it once made.
    """

    def __init__(self) -> None:
        self.start = self.level = self._best = self._ceiling = self._last = math.nan
        self._jitter = self._calm_jitter = 0.0
        self._count = self._since_spike = 0
        self._spike: Spike | None = None

    @property
    def collapse(self) -> Spike | None:
        """The spike that the loss has not come back from, if there is one."""
        return self._spike if self._since_spike > _PATIENCE else None

    def add(self, step: int, loss: float) -> None:
        if not self._count:
            self.start = self.level = self._best = self._ceiling = self._last = loss
        self._count += 1
        self._since_spike += 1
        if self._is_spike(loss):
            if self._spike is None:
                self._spike, self._since_spike = Spike(step, loss, self._best), 0
            elif not self.collapse and loss > self._spike.loss:
                self._spike = self._spike._replace(step=step, loss=loss)
        elif self._count <= _SETTLING:
            self._ceiling = max(self._ceiling, loss)
        self._smooth(loss)
        useless = self._best + (self.start - self._best) / 3
        if self.collapse and self.level < min(useless, self.start - abs(self.start) / 20):
            self._spike = None

    def _is_spike(self, loss: float) -> bool:
        # Until the noise is known, only a loss of several times the first one counts.
        clearance = 3 * abs(self.start) if self._count <= 5 else 3 * self._calm_jitter
        return loss > self._ceiling + max(clearance, 0.1 * abs(self.start))

    def _smooth(self, loss: float) -> None:
        # One huge loss must not hold the average up long after the run has recovered.
        loss = min(loss, self.start + 2 * abs(self.start))
        weight = max(_SMOOTHING, 1 / self._count)
        self.level += weight * (loss - self.level)
        self._jitter += weight * (abs(loss - self._last) - self._jitter)
        self._last = loss
        if self.level < self._best or (self._count <= _SETTLING and self._spike is None):
            self._best, self._calm_jitter = self.level, self._jitter
            # The first batch may have been an easy one.
            self.start = max(self.start, self.level)
