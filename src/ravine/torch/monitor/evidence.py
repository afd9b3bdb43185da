"""What the monitor has seen, worked out some steps at a time.

A training step evicts the monitor's code from the caches, so it runs several times faster in a
loop of its own. Until `settle` is called, the latest steps are only noted.
"""

import math

import numpy as np
from torch import Tensor

from ravine.torch.loss_spikes import SpikeDetector
from ravine.torch.monitor import signals
from ravine.torch.monitor.history import Row, Thinned
from ravine.torch.monitor.signals import Motion, Part
from ravine.torch.monitor.verdicts import AlignmentWatch
from ravine.torch.optimizers.statistics import Statistics

# At most so many steps wait, with about so many copied numbers.
_MOST_STEPS, _MOST_NUMBERS = 32, 1 << 18


class Evidence:
    def __init__(self, max_rows: int) -> None:
        self.rows = Thinned(max_rows)
        self.alignment, self.collapse = AlignmentWatch(), SpikeDetector()
        self.bad_gradient: tuple[int, list[Tensor]] | None = None
        """The first step with non-finite gradients, and their parameters."""
        self.bad_loss: tuple[int, float] | None = None
        self.steps = 0
        self._latest: Row | None = None
        self._waiting: list[tuple[Row, list[Motion], list[Part] | None, Statistics | None]] = []
        self._losses: list[tuple[int, float]] = []
        self._numbers_held = 0
        self._peak_lr = 0.0

    def add_step(
        self, motions: list[Motion], parts: list[Part] | None, exact: Statistics | None
    ) -> None:
        self.steps += 1
        self._latest = {"step": self.steps}
        self._waiting.append((self._latest, motions, parts, exact))
        for part in parts or ():
            self._numbers_held += part.products.numbers_held
        if len(self._waiting) >= _MOST_STEPS or self._numbers_held > _MOST_NUMBERS:
            self.settle()

    def add_loss(self, loss: float) -> None:
        """Of the latest step, unless that has one."""
        if self._latest is not None and "loss" not in self._latest:
            self._latest["loss"] = loss
            self._losses.append((self.steps, loss))

    def add_bad_gradient(self, step: int, parameters: list[Tensor]) -> None:
        # A norm may only have overflowed, and then there are no parameters.
        if parameters and (self.bad_gradient is None or step < self.bad_gradient[0]):
            self.bad_gradient = step, parameters

    def settle(self) -> None:
        steps, losses = self._waiting, self._losses
        self._waiting, self._losses, self._numbers_held = [], [], 0
        with np.errstate(all="ignore"):
            for waiting in steps:
                self._settle_step(*waiting)
        for step, loss in losses:
            if math.isfinite(loss):
                self.collapse.add(step, loss)
            elif self.bad_loss is None:
                self.bad_loss = step, loss

    def _settle_step(
        self, row: Row, motions: list[Motion], parts: list[Part] | None, exact: Statistics | None
    ) -> None:
        row["lr"] = lr = max(motions)[0]
        seen = None
        if parts is not None:
            seen = signals.from_parts(parts, motions)
            if not (math.isfinite(seen.statistics.gradient_norm) or self.bad_gradient):
                broken = [p for part in parts for p in part.products.non_finite()]
                self.add_bad_gradient(int(row["step"]), broken)
            seen = seen._replace(statistics=exact) if exact else seen
        elif exact:
            seen = signals.from_statistics(exact, motions[0])
        if seen:
            row["gradient_norm"], row["velocity_norm"], row["cosine"] = seen.statistics[:3]
            row["terminal_share"] = seen.terminal_share
            # Warm-up and decay are small on purpose.
            if self._peak_lr / 2 <= lr <= self._peak_lr and math.isfinite(seen.alignment):
                self.alignment.add(seen.alignment, row["gradient_norm"])
        self._peak_lr = max(self._peak_lr, lr)
        self.rows.append(row)
