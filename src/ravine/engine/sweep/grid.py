"""Choose a sweep's grid of settings, check its size, and run it."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ravine import checks, rules, theory
from ravine.checks import Number
from ravine.engine import limits
from ravine.engine.methods import check_extra_settings, check_settings, usual_lr, with_matrices
from ravine.engine.problem import Problem, Progress, Start, make_problem
from ravine.engine.sweep.cells import Cells, running_cells
from ravine.engine.sweep.result import Sweep, pairs
from ravine.engine.work import Work, finish, wait_for
from ravine.objectives import Objective
from ravine.objectives.objective import Floats
from ravine.rules import Method, Rule
from ravine.wording import rounded

Axis = Number | Sequence[Number] | Floats

_QUICK_CALLS = 100_000
"""Of a rule with no trace: a few seconds' worth."""


@dataclass(frozen=True, eq=False)
class Grid:
    """A sweep that is yet to be run."""

    problem: Problem
    rule: Rule
    lrs: Floats
    momenta: Floats

    @classmethod
    def of(
        cls,
        problem: Problem,
        rule: Rule,
        lr: Axis | None = None,
        momentum: Axis | None = None,
        size: int | None = None,
    ) -> "Grid":
        """An axis that is left out gets `size` values that suit the loss and the rule."""
        # Each cell replaces the zeros. They make a rule refuse a setting that it does not have.
        rule = rule.with_settings(lr=0, momentum=None if momentum is None else 0)
        check_extra_settings(rule)
        rule = with_matrices(problem.objective, rule)
        size = problem.objective.preset.sweep_size if size is None else size
        size = checks.count("size", checks.positive("size", size))
        if momentum is None and not rule.uses_momentum:
            momentum = 0

        width = size if lr is None else np.asarray(lr).size
        height = size if momentum is None else np.asarray(momentum).size
        updates = width * height * problem.steps * problem.dimension
        limits.check("cells", width * height, limits.MAX_CELLS, "Use a coarser grid.")
        limits.check("steps", problem.steps, limits.MAX_SWEEP_STEPS, "Take fewer.")
        limits.check(
            "cells × steps × coordinates", updates, limits.MAX_SWEEP_UPDATES, "Take fewer."
        )

        if momentum is None:
            momentum = np.linspace(0, 0.99, size)
        momenta = _axis(rule, "momentum", momentum)
        lrs = _axis(rule, "lr", _default_lrs(problem, rule, size) if lr is None else lr)
        return cls(problem, rule, lrs, momenta)

    def sweeping(
        self, rows_at_once: int | None = None, progress: Progress | None = None
    ) -> Work[Sweep]:
        """The sweep so far, from its highest momentum down. See `Cells.pending` for the rest."""
        width, height = len(self.lrs), len(self.momenta)
        rows_at_once = rows_at_once or height
        so_far = self._sweep_of(Cells.pending(width * height))
        done = Cells.pending(width * height)
        for end in range(height, 0, -rows_at_once):
            first = max(0, end - rows_at_once)
            settings = pairs(self.lrs, self.momenta[first:end])
            work = running_cells(self.problem, self.rule, *settings, progress)
            cells = yield from wait_for(work, meanwhile=so_far)
            done.fill(slice(first * width, end * width), cells)
            so_far = self._sweep_of(done)
        yield so_far

    def _sweep_of(self, cells: Cells) -> Sweep:
        shape = len(self.momenta), len(self.lrs)
        arrays = {name: array.reshape(shape).copy() for name, array in cells._asdict().items()}
        return Sweep(self.problem, self.rule, self.lrs, self.momenta, **arrays)


def _spaced(low: float, high: float, size: int, digits: int = 10) -> Floats:
    """Rounded, since a power's last bit differs between machines, and a chaotic run shows it."""
    return np.array([rounded(lr, digits) for lr in np.geomspace(low, high, size)])


def _default_lrs(problem: Problem, rule: Rule, size: int) -> Floats:
    """From far too timid to past the edge of stability, at most 4 ÷ curvature for the classics."""
    if span := problem.objective.preset.sweep_span:
        # Rounded as `best` would: in a chaotic run, the last digit changes the result.
        middle = usual_lr(problem, rule)
        return _spaced(span[0] * middle, span[1] * middle, size, digits=3)
    if rule.adaptive:
        scale = max(problem.objective.typical_move, float(np.abs(problem.start).max()))
        return _spaced(1e-3 * scale, 10 * scale, size)
    # A rule that averages its gradients, as QHM does, has its edge farther out.
    edge = theory.stability_limit(rule, 0.9) if rule.linear else 0
    highest = (2 * edge if 4 < edge < np.inf else 6) / (problem.curvature or problem.steepest)
    lowest = min(highest / 1000, 0.1 / problem.steepest)
    # A curvature comes from differences, so only its first digits are the same on every machine.
    return _spaced(rounded(lowest, 5), rounded(highest, 5), size)


def _axis(rule: Rule, name: str, values: Axis) -> Floats:
    try:
        axis = np.array(values, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        axis = np.empty(0)
    if axis.ndim != 1 or not axis.size:
        raise ValueError(f"A sweep's {name} must be a number or a flat list of numbers.")
    for extreme in (axis.min(), axis.max()):
        check_settings(rule, **{name: extreme})
    return axis


def _warn_if_slow(problem: Problem, rule: Rule, calls: int) -> None:
    if calls > _QUICK_CALLS and not (rule.trace or rule.built_in or problem.objective.costly):
        slow = (
            f"{rule.label} cannot be compiled, so this sweep calls it {calls:,} times: "
            f"{rule.why_untraced()}."
        )
        warnings.warn(slow, stacklevel=3)


def sweep(
    objective: str | Objective = "parabola",
    *,
    method: Method = "nesterov",
    lr: Axis | None = None,
    momentum: Axis | None = None,
    size: int | None = None,
    start: Start | None = None,
    steps: int | None = None,
    parameters: Mapping[str, Number] | None = None,
    target: Number | None = None,
    noise: Number = 0,
    seed: int = 0,
    batch_size: int | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Sweep:
    """Run one method at every `lr` × `momentum`. `run` describes the other keywords.

    Args:
        lr, momentum: The values along each axis.
        size: How many values an axis gets that is left out: 64, or 12 for a network and 4
            for a PyTorch model.
        progress: May be called from another thread, and may raise to abandon the sweep.
        settings: The rule's own, each one number.

    >>> sweep("x^2/2", method="gd", lr=[0.5, 1, 3], steps=50).best.lr
    1.0
    """
    rule = rules.get(method).with_settings(**settings)
    problem = make_problem(objective, start, steps, parameters, target, noise, seed, batch_size)
    grid = Grid.of(problem, rule, lr, momentum, size)
    _warn_if_slow(problem, grid.rule, len(grid.lrs) * len(grid.momenta) * problem.steps)
    with problem.objective.showing_progress("Sweeping", progress) as shown:
        return finish(grid.sweeping(progress=shown))
