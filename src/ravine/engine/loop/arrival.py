"""When a run's loss comes down to its target, and from when it stays there."""

from typing import NamedTuple

import numpy as np

from ravine.engine.loop.rows import Steps
from ravine.objectives.objective import Floats
from ravine.program.symbols import Value


class Arrival(NamedTuple):
    """The fields are numbers for one run, arrays for many, or symbols for a kernel."""

    reached: Value = np.inf
    """The first step at which the loss was at most the target."""
    settled: Value = 0
    """The step after the latest at which it was not."""

    def after_step(self, step: Value, loss: Value, target: Value) -> "Arrival":
        """With one more step of each run counted in."""
        at_target = loss <= target
        earliest = np.where(self.reached < step, self.reached, step)
        return Arrival(
            np.where(at_target, earliest, self.reached), np.where(at_target, self.settled, step + 1)
        )

    def after_steps(self, steps: Steps, losses: Floats, target: float | None) -> "Arrival":
        """With many more steps of one run counted in."""
        each = self.after_step(steps, losses, np.nan if target is None else target)
        return Arrival(
            each.reached.min(initial=self.reached), each.settled.max(initial=self.settled)
        )

    def seen_at(self, steps: Steps) -> "Arrival":
        """Of one run that was scored only at these steps: it settles at one of them."""
        later = steps[steps >= self.settled]
        return Arrival(self.reached, later[0] if later.size else self.settled)

    def steps_to_settle(self, last_step: int, stopped: Value) -> Value:
        """Infinite for a run that ends above the target, or that could not go on."""
        return np.where((self.settled > last_step) | stopped, np.inf, self.settled)


def as_count(steps: Value) -> int | None:
    return int(steps) if np.isfinite(steps) else None
