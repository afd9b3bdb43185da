"""Judges a schedule from the step sizes alone, so that it may come from any scheduler or none."""

import math
from dataclasses import dataclass, field

from ravine.torch.monitor.verdicts import Verdict

# Of the peak. Three tenfold drops stay above it, and a cosine is below it for under 1% of a run.
_NOTHING = 1e-4
_SHORTEST_EPOCH = 4
# Schedules that are meant to be counted in epochs are seldom longer than these.
_LONGEST_WARM_UP, _LONGEST_DECAY, _LONGEST_EVER = 25, 250, 1200


@dataclass
class ScheduleWatch:
    peak: float = 0.0
    full: float = math.nan
    values: list[float] = field(default_factory=list)
    """The last few step sizes that differed from the one before."""
    began: list[int] = field(default_factory=list)
    """The step at which each took over."""
    changes: int = -1
    nothing_since: int = 0
    turned_at: int = 0

    def add(self, step: int, lr: float, full: float) -> None:
        if math.isnan(lr) or (self.values and lr == self.values[-1]):
            return
        self.values, self.began = [*self.values[-4:], lr], [*self.began[-4:], step]
        self.peak, self.full, self.changes = max(self.peak, lr), full, self.changes + 1
        self.nothing_since = (self.nothing_since or step) if lr < _NOTHING * self.peak else 0
        if not self.turned_at and _is_trough_of_cosine(self.values):
            self.turned_at = self.began[2]

    def verdict(self, steps: int, planned: int | None) -> Verdict | None:
        return self._ran_out(steps) or self._too_slow(steps, planned)

    def _ran_out(self, steps: int) -> Verdict | None:
        advice = "Make it as long as the run. If it counts epochs, step it once an epoch."
        if step := self.turned_at:
            fact = "the step size reached the end of its cosine and climbed back"
        elif step := self.nothing_since:
            if lr := self.values[-1]:
                idle, patience = steps - step + 1, max(20, steps / 5)
                fact = f"the step size is down to {lr:.3g} from {self.peak:.3g}"
            else:
                idle, patience = steps - self.began[-1] + 1, 10
                fact = f"the step size has been 0 for {idle:,} steps"
            if idle < patience:
                return None
        else:
            return None
        message = f"The schedule ran out at step {step:,}: {fact}. {advice}"
        return Verdict("schedule-ran-out", message, step)

    def _too_slow(self, steps: int, planned: int | None) -> Verdict | None:
        """A schedule may well move once an epoch. It is wrong if its length is one in updates."""
        if len(self.values) < 3:
            return None
        (first, second, third), (a, b, lr) = self.began[-3:], self.values[-3:]
        epoch = third - second
        # GradScaler's skipped steps make epochs differ a little.
        is_regular = abs(second - first - epoch) <= epoch / 4 and steps - third < 2 * epoch
        if epoch < _SHORTEST_EPOCH or not is_regular:
            return None
        if a < b < lr < self.full / 2:
            what, length = "warm-up", self.changes + _changes_to(self.full, a, b, lr)
            is_slow = length * epoch > 0.6 * planned if planned else length > _LONGEST_WARM_UP
        elif a > b > lr > 0.75 * self.peak:
            what, length = "decay", self.changes + _changes_to(0.0, a, b, lr)
            if planned:
                is_slow = length > max(planned / 2, 3 * planned / epoch)
            else:
                is_slow = length > 0.9 * max(steps, _LONGEST_DECAY, min(6 * epoch, _LONGEST_EVER))
        else:
            return None
        if not is_slow:
            return None
        return Verdict(
            "schedule-too-slow",
            f"The schedule hardly advances: the step size changes only every {epoch:,} steps, and "
            f"at this pace its {what} takes about {length:,.0f} such changes. If the scheduler "
            "counts updates, step it after each one and not once an epoch.",
        )


def _is_trough_of_cosine(values: list[float]) -> bool:
    """A mirror image with a round bottom. A restart jumps, and a triangular cycle has a corner."""
    if len(values) < 5:
        return False
    a, b, _, c, d = (value - values[2] for value in values)
    return 0 < 2.5 * b < a and math.isclose(b, c, rel_tol=0.01) and math.isclose(a, d, rel_tol=0.01)


def _changes_to(end: float, a: float, b: float, c: float) -> float:
    """From three values in a row: along a straight line or, if they speed up, along a cosine."""
    speed, gain = abs(c - b), abs(c - b) - abs(b - a)
    line = abs(end - c) / speed
    if gain <= 1e-6 * speed:
        return line
    return min(line, max(math.pi * math.sqrt(abs(end - c) / (2 * gain)) - speed / gain, 0.0))
