"""What each panel of a figure of runs is given to draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ravine.engine.bounds import Bound
from ravine.engine.ground import Ground, surveying
from ravine.engine.loop.rows import Steps
from ravine.engine.paths import Path
from ravine.engine.problem import Problem
from ravine.engine.run import Run
from ravine.objectives import Objective
from ravine.render.figures.runs.landscape import Landscape
from ravine.render.palette import coloured

_FEW_RUNS = 6
# Columns and rows: for a row of charts, and for a place beside the surface in 3D.
_WIDE_SHEET, _SQUARER_SHEET = (108, 64), (84, 76)


@dataclass(frozen=True)
class RunsToDraw:
    paths: Sequence[Path]
    """Runs, or saved paths. Those have only the panels of a loss that shows no coordinates."""
    stretch: bool
    """Whether each axis of the landscape may have its own scale."""
    is_animated: bool
    log_log: bool
    bounds: Sequence[Bound]
    is_by_calls: bool
    """Whether the loss and the other metrics are drawn against gradient calls."""
    step_name: str = "step"

    @cached_property
    def runs(self) -> list[Run]:
        return [path for path in self.paths if isinstance(path, Run)]

    @property
    def objective(self) -> Objective:
        return self.paths[0].objective

    @property
    def effort_name(self) -> str:
        return "gradient calls" if self.is_by_calls else self.step_name

    def effort(self, path: Path) -> Steps:
        """Where each of a path's losses lies along those charts."""
        if self.is_by_calls and isinstance(path, Run):
            return path.gradient_calls
        return path.scored_steps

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
    def coloured_paths(self) -> list[tuple[Path, str]]:
        return coloured(self.paths)

    @cached_property
    def ground(self) -> Ground:
        """For a loss that shows no coordinates. It too is evaluated once."""
        size = _SQUARER_SHEET if self.objective.snapshot_count else _WIDE_SHEET
        with self.objective.showing_progress("Measuring the landscape", None) as progress:
            *_, ground = surveying(self.paths, *size, progress)
        assert ground
        return ground

    @cached_property
    def landscape(self) -> Landscape:
        """Evaluated once, however many panels show it."""
        return Landscape(self.runs, self.stretch)
