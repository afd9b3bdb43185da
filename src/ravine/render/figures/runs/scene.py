"""What each panel of a figure of runs is given to draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ravine.engine.bounds import Bound
from ravine.engine.loop.rows import Steps
from ravine.engine.problem import Problem
from ravine.engine.run import Run
from ravine.render.figures.runs.landscape import Landscape
from ravine.render.palette import coloured

_FEW_RUNS = 6


@dataclass(frozen=True)
class RunsToDraw:
    runs: Sequence[Run]
    stretch: bool
    """Whether each axis of the landscape may have its own scale."""
    is_animated: bool
    log_log: bool
    bounds: Sequence[Bound]
    is_by_calls: bool
    """Whether the loss and the other metrics are drawn against gradient calls."""

    @property
    def effort_name(self) -> str:
        return "gradient calls" if self.is_by_calls else "step"

    def effort(self, run: Run) -> Steps:
        """Where each of a run's steps lies along those charts."""
        return run.gradient_calls if self.is_by_calls else np.arange(run.steps + 1)

    @property
    def problem(self) -> Problem:
        return self.runs[0].problem

    @property
    def is_crowded(self) -> bool:
        """Whether there are too many runs for dots and lookaheads."""
        return len(self.runs) > _FEW_RUNS

    @cached_property
    def coloured_runs(self) -> list[tuple[Run, str]]:
        return coloured(self.runs)

    @cached_property
    def landscape(self) -> Landscape:
        """Evaluated once, however many panels show it."""
        return Landscape(self.runs, self.stretch)
