"""Many runs of one rule side by side, of which only the arrival and the last state are kept."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ravine.engine import cycles
from ravine.engine.loop.arrival import Arrival
from ravine.engine.loop.descent import ArrayDescent
from ravine.engine.loop.schedules import SettingsByStep
from ravine.engine.loop.walk import can_go_on
from ravine.engine.outcome import Endings
from ravine.engine.problem import Problem
from ravine.objectives.objective import Floats, Mask
from ravine.rules import Rule


class Results(NamedTuple):
    end: Endings
    steps_to_target: Floats
    steps_to_settle: Floats


class Ensemble(ABC):
    """Runs that differ in their start, a column each, or in the settings of `schedules.per_run`."""

    def __init__(
        self, problem: Problem, rule: Rule, schedules: SettingsByStep, starts: Floats
    ) -> None:
        self.problem, self.rule, self.schedules, self.starts = problem, rule, schedules, starts
        self.target = np.nan if problem.target is None else problem.target
        self.window_begins = problem.steps - cycles.window(problem.steps)

        # What `advancing` fills in, for each run as it ends.
        count = starts.shape[1]
        self.x, self.velocity, self.lookahead = np.zeros((3, *starts.shape))
        """The lookahead is filled in only for the runs that have `stopped` early."""
        self.arrival = Arrival(np.full(count, np.inf), np.zeros(count))
        self.stopped = np.zeros(count, dtype=bool)
        self.period, self.stride = np.zeros((2, count))
        last = schedules.at(max(0, problem.steps - 1))
        self._lr = np.full(count, last["lr"], dtype=float)
        self._momentum = np.full(count, last.get("momentum", 0), dtype=float)

    @abstractmethod
    def advancing(self) -> Iterator[int]:
        """Takes the runs to their ends, and gives the count of steps so far now and then."""

    def _last_losses(self) -> Floats:
        return self.problem.objective.values(self.x)

    @np.errstate(all="ignore")
    def results(self) -> Results:
        """Once it has advanced to the end."""
        steps = self.problem.steps
        loss = self._last_losses()
        arrival = self.arrival.after_step(steps, loss, self.target)
        end = Endings(
            x=self.x,
            v=self.velocity,
            lookahead=self.lookahead,
            loss=loss,
            lr=self._lr,
            momentum=self._momentum,
            stopped=self.stopped,
            period=self.period,
            stride=self.stride,
        )
        return Results(end, arrival.reached, arrival.steps_to_settle(steps, self.stopped))


class ArrayEnsemble(Ensemble):
    """It watches the loop on arrays after every update."""

    def advancing(self) -> Iterator[int]:
        self._descent = ArrayDescent(self.problem, self.rule, self.schedules, self.starts)
        self._live = np.arange(self.starts.shape[1])
        """The runs that have not stopped, which are the descent's columns."""
        self._window: list[tuple[Floats, Floats]] = []
        """Their positions and velocities at each step of the window."""
        while self._live.size and self._descent.step < self.problem.steps:
            self._update()
            yield self._descent.step
        self._finish()

    @np.errstate(all="ignore")
    def _update(self) -> None:
        descent, live = self._descent, self._live
        step, x, velocity = descent.step, descent.x, descent.velocity
        if step >= self.window_begins:
            self._window.append((x, velocity))
        loss, update = descent.measured_update()
        so_far = Arrival(self.arrival.reached[live], self.arrival.settled[live])
        self.arrival.reached[live], self.arrival.settled[live] = so_far.after_step(
            step, loss, self.target
        )
        going: Mask = can_go_on(loss, update.x)
        if not going.all():
            ended = live[~going]
            self.stopped[ended] = True
            self.x[:, ended], self.velocity[:, ended] = x[:, ~going], velocity[:, ~going]
            self.lookahead[:, ended] = update.lookahead[:, ~going]
            descent.keep(going)
            self._live = live[going]
            self._window = [(past[:, going], moves[:, going]) for past, moves in self._window]

    @np.errstate(all="ignore")
    def _finish(self) -> None:
        x, velocity, live = self._descent.x, self._descent.velocity, self._live
        self.x[:, live], self.velocity[:, live] = x, velocity
        positions, velocities = zip(*self._window, (x, velocity), strict=True)
        self.period[live], self.stride[live] = cycles.of_paths(positions, velocities)
