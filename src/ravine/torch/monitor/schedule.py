"""Judges a schedule from the step sizes alone, so that it may come from any scheduler or none."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ravine.torch.monitor.verdicts import Verdict

# Of the peak. Three tenfold drops stay above it, and a cosine is below it for under 1% of a run.
_NOTHING = 1e-4
_SHORTEST_EPOCH = 4
# Of a run, a warm-up takes this much at most.
_WARM_UP_SHARE = 0.3
# Most schedules that count epochs have no more than so many.
_USUAL_WARM_UP, _USUAL_DECAY = 25, 225
# Hardly a run has both so many epochs and so many updates.
_MOST_EPOCHS, _MOST_UPDATES = 2000, 500_000


class _Pace(NamedTuple):
    """Of a schedule that moves once an epoch. That is wrong if its length is one in updates."""

    phase: Literal["warm-up", "decay"]
    epoch: int
    length: float
    """In changes of the step size."""

    def is_too_slow(self, planned: int | None) -> bool:
        updates, warms_up = self.length * self.epoch, self.phase == "warm-up"
        if not planned:
            share = _WARM_UP_SHARE if warms_up else 1
            return self.length > share * _MOST_EPOCHS and updates > share * _MOST_UPDATES
        if warms_up:
            return updates > 0.6 * planned
        return self.length > planned / 2 and updates > 3 * planned

    @property
    def is_unusual(self) -> bool:
        return self.length > (_USUAL_WARM_UP if self.phase == "warm-up" else _USUAL_DECAY)

    def __str__(self) -> str:
        return (
            f"the step size changes only every {self.epoch:,} steps, and at this pace its "
            f"{self.phase} takes about {self.length:,.0f} such changes"
        )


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

    def doubt(self, steps: int, planned: int | None) -> str | None:
        """What may be a mistake, but looks the same as the start of a long run."""
        if self.changes == 0 and (lr := self.values[0]) < self.full / 2:
            return (
                f"whether the scheduler is being stepped: the step size has stayed at {lr:.3g}, "
                f"where its full one is {self.full:.3g}"
            )
        pace = self._pace(steps)
        if pace and pace.is_unusual and not planned and not pace.is_too_slow(None):
            return f"whether the schedule fits the run, without steps=: {pace}"
        return None

    def counts_updates(self, steps: int) -> bool:
        """Whether a run that has ended would have had room for it, had it moved on every step."""
        pace = self._pace(steps)
        return pace is not None and pace.is_unusual and pace.length < 1.25 * steps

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
        if not (pace := self._pace(steps)) or not pace.is_too_slow(planned):
            return None
        return Verdict(
            "schedule-too-slow",
            f"The schedule hardly advances: {pace}. If the scheduler counts updates, step it "
            "after each one and not once an epoch.",
        )

    def _pace(self, steps: int) -> _Pace | None:
        if len(self.values) < 3:
            return None
        (first, second, third), (a, b, lr) = self.began[-3:], self.values[-3:]
        epoch = third - second
        # GradScaler's skipped steps make epochs differ a little.
        is_regular = abs(second - first - epoch) <= epoch / 4 and steps - third < 2 * epoch
        if epoch < _SHORTEST_EPOCH or not is_regular:
            return None
        if a < b < lr < self.full / 2:
            return _Pace("warm-up", epoch, self.changes + _changes_to(self.full, a, b, lr))
        if a > b > lr > 0.75 * self.peak:
            return _Pace("decay", epoch, self.changes + _changes_to(0.0, a, b, lr))
        return None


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
