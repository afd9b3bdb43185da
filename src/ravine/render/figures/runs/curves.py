"""The panels `loss`, `speed` and `position` for a loss with coordinates: curves by step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ravine.engine.bounds import floor
from ravine.engine.loop.rows import Numbers, Steps, as_floats
from ravine.engine.outcome import Outcome
from ravine.objectives.objective import Floats
from ravine.render.figures import captions, style
from ravine.render.figures.animation import MovingPart
from ravine.render.figures.runs import labels, lines
from ravine.render.figures.runs.rates import draw_rates
from ravine.render.figures.runs.scene import RunsToDraw
from ravine.render.wording.runs import most_moved
from ravine.wording import typeset_number


class _Curve(NamedTuple):
    """One run's."""

    steps: Steps
    values: Floats
    across: Steps
    """Where each step lies along the chart."""


def draw_most_moved_coordinate(axes: Axes, scene: RunsToDraw) -> list[MovingPart]:
    (index,) = most_moved(scene.runs, 1)
    return draw_coordinate(axes, scene, index)


def draw_coordinate(axes: Axes, scene: RunsToDraw, index: int) -> list[MovingPart]:
    curves = [
        _Curve(run.kept_steps, as_floats(run.positions[:, index]), run.kept_steps)
        for run in scene.runs
    ]
    moving = _draw_linear(axes, scene, curves, labels.coordinate(scene.runs[0], index))

    def locate(steps: Steps, positions: Numbers) -> Floats:
        return np.column_stack([steps, as_floats(positions[:, index])])

    for run, colour in scene.coloured_runs:
        has_room = run.steps <= lines.MOST_LOOKAHEADS and not scene.is_crowded
        if has_room and run.outcome != Outcome.DIVERGED and lines.can_mark_lookaheads(run):
            moving.append(lines.draw_lookaheads(axes, run, locate, np.arange(1, run.steps), colour))
    return moving


def draw_speeds(axes: Axes, scene: RunsToDraw) -> list[MovingPart]:
    """Where a run has kept only some steps, it is the distance per step between those."""
    curves = []
    for run in scene.runs:
        distances = np.linalg.norm(np.diff(as_floats(run.positions), axis=0), axis=1)
        speeds = np.append(0, distances / np.diff(run.kept_steps))
        curves.append(_Curve(run.kept_steps, speeds, run.kept_steps))
    return _draw_linear(axes, scene, curves, "speed\n(step length)")


def draw_losses(axes: Axes, scene: RunsToDraw) -> list[MovingPart]:
    """On a log scale if they span a factor of ten, and with the target if a run reached it."""
    problem = scene.problem
    curves = [
        _Curve(np.arange(run.steps + 1), as_floats(run.losses), scene.effort(run))
        for run in scene.runs
    ]
    lowest = min(np.nanmin(curve.values, initial=np.inf) for curve in curves)
    highest = max(np.nanmax(curve.values, initial=-np.inf) for curve in curves)

    # Above a minimum that is not 0, the gap to it is what shows the rate.
    base = floor(scene.runs)
    has_logarithm = base != 0 or lowest >= 0
    shows_rate = scene.log_log or bool(scene.bounds)
    spans_a_decade = highest - base > 10 * (lowest - base)
    is_logarithmic = bool(has_logarithm and (shows_rate or spans_a_decade))

    target = np.nan if problem.target is None else problem.target
    target_label = f"target {captions.target(problem)}"
    if is_logarithmic:
        name = "loss"
        if base:
            name = f"loss above the minimum, {typeset_number(base, 6)}"
            target_label = f"target {typeset_number(target - base, 3)} above the minimum"
        gaps = [curve._replace(values=curve.values - base) for curve in curves]
        moving = _draw_logarithmic(axes, scene, gaps, name)
        target_height = np.log10(target - base)
    else:
        moving = _draw_linear(axes, scene, curves, "loss")
        target_height = target
    axes.set_xlabel(scene.effort_name)
    draw_rates(axes, scene, is_logarithmic)

    low, high = axes.get_ylim()
    if low < target_height < high and any(run.steps_to_target is not None for run in scene.runs):
        axes.axhline(
            target_height, color=style.MUTED, lw=1.2, ls="--", zorder=1.8, label=target_label
        )
    return moving


def _draw_logarithmic(
    axes: Axes, scene: RunsToDraw, curves: Sequence[_Curve], name: str
) -> list[MovingPart]:
    curves = [curve._replace(values=np.log10(curve.values)) for curve in curves]
    moving = _draw(axes, scene, curves, name)
    style.powers_of_ten(axes.yaxis)
    exponents = _values_to_frame(scene, curves)
    if exponents.size:
        # At most 20 decades below the highest of those, and 3 above for the runs that diverge.
        low, high = axes.get_ylim()
        low = max(low, exponents.min() - 1, exponents.max() - 20)
        axes.set_ylim(low, min(high, exponents.max() + 3))
    return moving


def _draw_linear(
    axes: Axes, scene: RunsToDraw, curves: Sequence[_Curve], name: str
) -> list[MovingPart]:
    if all(run.outcome != Outcome.DIVERGED for run in scene.runs):
        return _draw(axes, scene, curves, name)

    low, high = _frame_despite_divergence(scene, curves)
    shortened = []
    for curve in curves:
        is_inside = (low <= curve.values) & (curve.values <= high)
        shortened.append(curve._replace(values=lines.until_gone(curve.values, is_inside)))
    moving = _draw(axes, scene, shortened, name)
    end = max(1, *(curve.across[-1] for curve in curves))
    axes.set(ylim=(low, high), xlim=(-0.05 * end, 1.05 * end))
    return moving


def _frame_despite_divergence(scene: RunsToDraw, curves: Sequence[_Curve]) -> tuple[float, float]:
    """It holds the runs that worked and every run's first steps, with room to see the rest go."""
    first_steps = [curve.values[:3] for curve in curves]
    values = np.concatenate([_values_to_frame(scene, curves), *first_steps])
    values = values[np.abs(values) < style.LARGEST_DRAWN]
    low, high = (values.min(), values.max()) if values.size else (0, 0)
    margin = (high - low if high > low else 1 + abs(high)) / 2
    some_leave_below = any((curve.values < low).any() for curve in curves)
    return low - (margin if some_leave_below else margin / 10), high + margin


def _values_to_frame(scene: RunsToDraw, curves: Sequence[_Curve]) -> Floats:
    """Those of the runs that did not diverge."""
    kept = [
        curve.values
        for run, curve in zip(scene.runs, curves, strict=True)
        if run.outcome != Outcome.DIVERGED
    ]
    values = np.concatenate(kept) if kept else np.empty(0)
    return values[np.abs(values) < style.LARGEST_DRAWN]


def _draw(axes: Axes, scene: RunsToDraw, curves: Sequence[_Curve], name: str) -> list[MovingPart]:
    axes.set(xlabel="step", ylabel=name)
    axes.xaxis.set_major_locator(
        MaxNLocator(6, integer=True, steps=[1, 2, 2.5, 5, 10], min_n_ticks=1)
    )
    axes.grid(axis="y")
    width = 1.6 if scene.is_crowded else 2.2
    moving = []
    for (_, colour), curve in zip(scene.coloured_runs, curves, strict=True):
        points = np.column_stack([curve.across, style.drawable(curve.values)])
        dotted = len(points) <= lines.FEW_STEPS
        moving.append(lines.draw_trail(axes, curve.steps, points, colour, width, dotted))
    return moving
