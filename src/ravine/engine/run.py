"""One method on one loss, with every step kept."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np

from ravine import rules
from ravine.engine import limits, paths, schedule
from ravine.engine.outcome import (
    OUTCOMES,
    TOLERANCE,
    Endings,
    Outcome,
    Verdict,
    cycle_window,
    judge,
)
from ravine.engine.overshoots import overshoots
from ravine.engine.paths import Numbers, as_floats
from ravine.engine.problem import Problem, ProblemOptions, Progress, pose
from ravine.engine.reason import doubt, explain
from ravine.engine.schedule import Controls, Setting
from ravine.objectives import Objective
from ravine.rules import Rule
from ravine.rules.step import in_torch_convention

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CONVENTIONS = ("paper", "torch")


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """Row k is the state after k updates. A run ends early once a number is not finite."""

    problem: Problem
    method: str
    lr: Setting
    momentum: Setting
    convention: str
    positions: Numbers
    velocities: Numbers
    lookaheads: Numbers
    """Where the next gradient is taken: the position, unless the method looks ahead."""
    gradients: Numbers
    """Row k, noise included, was taken at `lookaheads[k]` for update k + 1."""
    losses: Numbers
    outcome: Outcome
    reason: str

    @property
    def objective(self) -> Objective:
        return self.problem.objective

    @property
    def coordinates(self) -> tuple[str, ...]:
        return self.objective.coordinate_names(self.problem.dimension)

    @property
    def steps(self) -> int:
        return len(self.gradients)

    @property
    def exact(self) -> bool:
        return bool(self.positions.dtype == object)

    @property
    def target(self) -> float | None:
        return self.problem.target

    @property
    def steps_to_target(self) -> int | None:
        """The first step at which the loss is at most the target, or None."""
        if self.target is None:
            return None
        reached = np.flatnonzero(as_floats(self.losses) <= self.target)
        return int(reached[0]) if reached.size else None

    @cached_property
    def overshoots(self) -> int:
        """How many steps passed the bottom of a valley, in any of the loss's main directions."""
        return overshoots(self.objective, as_floats(self.positions), as_floats(self.losses))

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Draw the path and the loss, and save them if given a PNG, SVG, PDF or GIF path."""
        from ravine.render.path_figure import plot_runs

        return plot_runs([self], path)

    def __repr__(self) -> str:
        return f"<Run of {self.method} on {self.objective.reading}: {self.outcome}. {self.reason}>"


def run(
    objective: str | Objective = "parabola",
    *,
    method: str = "nesterov",
    lr: Setting | None = None,
    momentum: Setting | None = None,
    exact: bool = False,
    convention: str = "paper",
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Run:
    """Minimise a built-in loss, a formula or an `Objective` with one method.

    `options` are start, steps, parameters, target, noise and seed. Whatever is left out comes
    from the built-in loss's preset, or from the curvature.

    >>> run("0.5*a*x^2", parameters={"a": 1}, start=2, lr=0.25, momentum=0.5, steps=2).positions
    array([[2.    ],
           [1.5   ],
           [0.9375]])
    """
    problem = pose(objective, **options)
    return solve(problem, rules.get(method), lr, momentum, exact, convention, progress)


def solve(
    problem: Problem,
    rule: Rule,
    lr: Setting | None,
    momentum: Setting | None,
    exact: bool,
    convention: str,
    progress: Progress | None,
) -> Run:
    if convention not in CONVENTIONS:
        raise ValueError(f"convention must be 'paper' or 'torch', not {convention!r:.40}.")
    stored = problem.steps * problem.dimension
    limits.check("steps × coordinates", stored, limits.MAX_STORED_VALUES, "A sweep stores none.")
    if exact:
        limits.check("exact steps", problem.steps, limits.MAX_EXACT_STEPS, "Use floating point.")
    lr = schedule.default_lr(problem, rule) if lr is None else lr
    momentum = schedule.default_momentum(problem, rule) if momentum is None else momentum
    # With constant settings the conventions agree, and then they should to the last bit.
    like_torch = convention == "torch" and any(map(schedule.is_schedule, (lr, momentum)))
    controls = schedule.controls(rule, lr, momentum, problem.steps, like_torch)
    stepper = in_torch_convention(rule) if like_torch else rule
    if exact:
        path = paths.exact_path(problem, stepper, controls)
    else:
        path = paths.float_path(problem, stepper, controls, progress)
    with np.errstate(all="ignore"):
        lookaheads = np.array(rule.probe(*path[:2], path.probe_momenta[:, None]))
        outcome, reason = _conclude(problem, rule, controls, path)
    return Run(
        problem,
        rule.name,
        lr,
        momentum if rule.uses_momentum else 0,
        convention,
        path.positions,
        path.velocities,
        lookaheads,
        path.gradients,
        path.losses,
        outcome,
        reason,
    )


def _conclude(
    problem: Problem, rule: Rule, controls: Controls, path: paths.Path
) -> tuple[Outcome, str]:
    steps, losses = len(path.gradients), as_floats(path.losses)
    watched = slice(steps - cycle_window(steps), None)
    x, v = as_floats(path.positions[watched]), as_floats(path.velocities[watched])
    distances = (np.abs(x[1:] - x[0]) + np.abs(v[1:] - v[0])).sum(axis=1)
    end = Endings(
        x=x[-1:].T,
        v=v[-1:].T,
        loss=losses[-1:],
        lr=np.array(controls.lrs[steps - 1 : steps] or [0], dtype=float),
        momentum=as_floats(path.probe_momenta[-1:]),
        stopped=np.array([steps < problem.steps]),
        nearest=distances.min(initial=np.inf, keepdims=True),
        stride=distances[:1].sum(keepdims=True),
    )
    verdict = Verdict(judge(problem, rule, end)[0])
    returns = np.flatnonzero(distances <= TOLERANCE * end.stride)
    period = int(returns[0]) + 1 if returns.size else 0
    return OUTCOMES[verdict], explain(verdict, problem, rule, end, losses, period) + doubt(problem)
