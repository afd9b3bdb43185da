"""Where a loss opens: a start from which something moves, and a view that holds it."""

import numpy as np

from ravine.engine.problem import Problem
from ravine.objectives import Formula

Range = tuple[float, float]

_SCALES = (1, 0.3, 3, 10, 30, 100, 1e3, 1e4, 1e6, 0.03)
_RANDOM_STARTS = 300


def start(formula: Formula) -> list[float]:
    """The first of some round starts, from all ones on, that is in the domain and has a slope
    along as many coordinates as any."""
    count = len(formula.coordinates)
    corners = [np.resize([a, b], count) for b in (2, -2) for a in (-1.5, 1.5)]
    scattered = np.random.default_rng(0).uniform(-10, 10, (_RANDOM_STARTS, count)).round(1)
    scaled = [(scale * corner).round(3) for scale in _SCALES for corner in corners]
    starts = np.array([np.ones(count), *scaled, *scattered]).T
    slopes = formula.gradients(starts)
    defined = np.isfinite(formula.values(starts)) & np.isfinite(slopes).all(axis=0)
    sloping = (np.abs(slopes) > 1e-9).sum(axis=0)
    return [float(x) for x in starts[:, np.argmax(np.where(defined, sloping, -1))]]


def view(problem: Problem, axes: list[int]) -> tuple[Range, Range]:
    ranges = [_range(problem, axis) for axis in axes]
    if len(ranges) == 2:
        return ranges[0], ranges[1]
    values = problem.objective.values(np.linspace(*ranges[0], 200)[None])
    values = values[np.abs(values) < 1e100]
    if not values.size:
        return ranges[0], (-1, 1)
    # Quantiles, so that a pole does not flatten the rest of the curve.
    low, high = np.quantile(values, [0.02, 0.95])
    if problem.minimum:
        low = min(low, problem.minimum.loss)
    if abs(problem.first_loss) < 1e100:
        low, high = min(low, problem.first_loss), max(high, problem.first_loss)
    span = high - low or max(1, abs(high))
    return ranges[0], _tidy(low - 0.12 * span, high + 0.18 * span)


def _range(problem: Problem, axis: int) -> Range:
    start, view = problem.start[axis], problem.objective.preset.view
    if view and view[axis][0] <= start <= view[axis][1]:
        return _tidy(*view[axis])
    goal = problem.minimum.position if problem.minimum else 0 * problem.start
    farthest = np.abs(goal - problem.start).max() or 1
    reach = max(1.5 * abs(goal[axis] - start), 0.75 * farthest, 1e-6 * abs(start))
    low, high = goal[axis] - reach, goal[axis] + reach
    # A formula starts near 1 by default. A minimum right beside that must not hide its other dips.
    if 0.5 <= np.abs(problem.start).max() <= 2 and farthest < 1:
        low, high = min(low, -2), max(high, 2)
    return _tidy(low, high)


def _tidy(low: float, high: float) -> Range:
    decimals = 3 - int(np.floor(np.log10(np.clip(high - low, 1e-300, 1e300))))
    return round(float(low), decimals), round(float(high), decimals)
