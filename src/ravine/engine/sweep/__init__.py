"""Every pair of step size and momentum on a grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from ravine import checks, rules, theory
from ravine.checks import Number
from ravine.engine import limits
from ravine.engine.outcome import OUTCOMES, Outcome, Verdict
from ravine.engine.problem import Problem, ProblemOptions, Progress, pose
from ravine.engine.schedule import check_momentum
from ravine.objectives import Objective
from ravine.objectives.objective import Floats, Mask
from ravine.rules import Rule

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Axis = Number | Sequence[Number] | Floats

DEFAULT_SIZE = 64
_OUTCOME_OF_VERDICT = np.array([OUTCOMES[verdict] for verdict in Verdict], dtype=object)


class Best(NamedTuple):
    lr: float
    momentum: float
    loss: float
    steps_to_target: int | None
    steps_to_settle: int | None
    outcome: Outcome


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """Arrays have a row for each momentum and a column for each step size."""

    problem: Problem
    method: str
    lr: Floats
    momentum: Floats
    losses: Floats
    """The last loss of each cell's run, which is not finite if the run ended on such a one."""
    steps_to_target: Floats
    """Infinite where the loss never came down to the target."""
    steps_to_settle: Floats
    """From which step on the loss stays at the target. Infinite where it ends above."""
    outcomes: NDArray[np.object_]

    @property
    def objective(self) -> Objective:
        return self.problem.objective

    @property
    def steps(self) -> int:
        return self.problem.steps

    @property
    def target(self) -> float | None:
        return self.problem.target

    @property
    def curvature(self) -> float | None:
        """The largest curvature at the minimum, if there is a smooth one."""
        return self.problem.curvature

    @property
    def edge(self) -> Floats | None:
        """For each momentum, the largest step size that theory calls stable at the minimum."""
        if self.method not in theory.METHODS or not self.curvature:
            return None
        edge: Floats = theory.stability_bound(self.method, self.momentum) / self.curvature
        return edge

    @cached_property
    def failed(self) -> Mask:
        return np.asarray(
            (self.outcomes == Outcome.DIVERGED) | (self.outcomes == Outcome.UNDEFINED)
        )

    @cached_property
    def arrived(self) -> Mask:
        """Cells that reached the target and ended there, rather than swinging through it."""
        return ~self.failed & np.isfinite(self.steps_to_settle)

    @cached_property
    def best(self) -> Best | None:
        """The cell that settles soonest, or else the lowest loss. None if every cell failed.

        Not the first to touch the target: a badly damped run may swing through it by luck.
        """
        if self.failed.all():
            return None
        steps = np.where(self.arrived, self.steps_to_settle, np.inf)
        losses = np.where((steps == steps.min()) & ~self.failed, self.losses, np.inf)
        row, column = cell = np.unravel_index(np.argmin(losses), losses.shape)
        reached, settled = self.steps_to_target[cell], steps[cell]
        return Best(
            float(self.lr[column]),
            float(self.momentum[row]),
            float(self.losses[cell]),
            int(reached) if np.isfinite(reached) else None,
            int(settled) if np.isfinite(settled) else None,
            self.outcomes[cell],
        )

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Draw the stability map, and save it if given a PNG, SVG or PDF path."""
        from ravine.render.sweep_figure import plot_sweep

        return plot_sweep(self, path)

    def __repr__(self) -> str:
        size = " × ".join(map(str, self.losses.shape))
        return f"<Sweep of {self.method} on {self.objective.reading}: {size} cells, {self.best}>"


def _default_lrs(problem: Problem, rule: Rule, size: int) -> Floats:
    """From far too timid to past the edge of stability, which is at most 4 ÷ curvature."""
    if rule.adaptive:
        return np.geomspace(1e-3, 10, size) * max(
            problem.objective.typical_move, float(np.abs(problem.start).max())
        )
    highest = 6 / (problem.curvature or problem.steepest)
    return np.geomspace(min(highest / 1000, 0.1 / problem.steepest), highest, size)


def _axis(name: str, values: Axis, check: Callable[[str, object], object]) -> Floats:
    try:
        axis = np.array(values, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        axis = np.empty(0)
    if axis.ndim != 1 or not axis.size:
        raise ValueError(f"A sweep's {name} must be a number or a flat list of numbers.")
    for extreme in (axis.min(), axis.max()):
        check(name, extreme)
    return axis


def sweep(
    objective: str | Objective = "parabola",
    *,
    method: str = "nesterov",
    lr: Axis | None = None,
    momentum: Axis | None = None,
    size: int = DEFAULT_SIZE,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Sweep:
    """Run one method at every `lr` × `momentum`. An axis left out gets `size` values.

    `options` are those of `run`: start, steps, parameters, target, noise and seed.

    >>> sweep("x^2/2", method="gd", lr=[0.5, 1, 3], steps=50).best.lr
    1.0
    """
    rule, problem = rules.get(method), pose(objective, **options)
    size = checks.count("size", checks.positive("size", size))
    if momentum is None and not rule.uses_momentum:
        momentum = 0
    width, height = (size if axis is None else np.asarray(axis).size for axis in (lr, momentum))
    updates = width * height * problem.steps * problem.dimension
    limits.check("cells", width * height, limits.MAX_CELLS, "Use a coarser grid.")
    limits.check("steps", problem.steps, limits.MAX_SWEEP_STEPS, "Take fewer.")
    limits.check("cells × steps × coordinates", updates, limits.MAX_SWEEP_UPDATES, "Take fewer.")
    momentum = np.linspace(0, 0.99, size) if momentum is None else momentum
    momenta = _axis("momentum", momentum, partial(check_momentum, rule))
    lrs = _axis("lr", _default_lrs(problem, rule, size) if lr is None else lr, checks.non_negative)

    from ravine.engine.sweep.batches import run_grid  # Loads Numba.

    losses, reached, settled, verdicts = run_grid(problem, rule, lrs, momenta, progress)
    outcomes = _OUTCOME_OF_VERDICT[verdicts]
    return Sweep(problem, rule.name, lrs, momenta, losses, reached, settled, outcomes)
