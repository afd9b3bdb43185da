"""The ground under a path: a curve for one coordinate, contours for two, a slice for more."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from ravine.engine.outcome import Outcome
from ravine.engine.paths import as_floats
from ravine.engine.run import Run
from ravine.objectives import Formula
from ravine.objectives.objective import Floats
from ravine.render.style import INK, MUTED, literal

_HEIGHTS = LinearSegmentedColormap.from_list("heights", ["#b7d2d0", "#f8f8f2"])


def _near_start(path: Floats) -> Floats:
    near = np.abs(path - path[0]).max(axis=1) <= 2 * (1 + np.abs(path[0]).max())
    return path[: max(3, np.logical_and.accumulate(near).sum())]


def _view(runs: Sequence[Run], drawn: list[int]) -> Floats:
    """Low and high for each drawn coordinate. It does not follow a run that diverges."""
    problem = runs[0].problem
    paths = [as_floats(run.positions) for run in runs]
    kept = [path for run, path in zip(runs, paths, strict=True) if run.outcome != Outcome.DIVERGED]
    points = np.vstack(kept or [_near_start(path) for path in paths])
    points = np.vstack([problem.start, points[(np.abs(points) < 1e100).all(axis=1)]])[:, drawn]
    if problem.objective.preset.view:
        view = np.array(problem.objective.preset.view, dtype=float)[drawn]
        if ((view[:, 0] <= points) & (points <= view[:, 1])).all() or (
            not kept and ((view[:, 0] <= points[0]) & (points[0] <= view[:, 1])).all()
        ):
            return view
        points = np.vstack([points, view.T])
    elif problem.minimum:
        points = np.vstack([points, problem.minimum.position[drawn]])
    low, high = points.min(axis=0), points.max(axis=0)
    margin = 0.15 * np.maximum(high - low, 0.2 * (high - low).max() or 1 + np.abs(high).max())
    return np.column_stack([low - margin, high + margin])


def draw_landscape(axes: Axes, runs: Sequence[Run], drawn: list[int]) -> None:
    view, names = _view(runs, drawn), [runs[0].coordinates[k] for k in drawn]
    axes.set(xlim=view[0], xlabel=literal(names[0]))
    if len(view) == 1:
        _curve(axes, runs[0], view[0])
    else:
        axes.set(ylim=view[1], ylabel=literal(names[1]))
        _contours(axes, runs[0], view, drawn)


def _curve(axes: Axes, run: Run, view: Floats) -> None:
    x = np.linspace(view[0], view[1], 800)
    losses = run.objective.values(x[None])
    losses[~(np.abs(losses) < 1e300)] = np.nan
    axes.plot(x, losses, color=MUTED, linewidth=1.5)
    axes.set_ylabel("loss")
    axes.set_ylim(axes.get_ylim())


def _contours(axes: Axes, run: Run, view: Floats, drawn: list[int]) -> None:
    problem, objective = run.problem, run.objective
    size = 240 if isinstance(objective, Formula) and problem.dimension < 50 else 60
    x, y = np.meshgrid(*(np.linspace(low, high, size) for low, high in view))
    through = problem.start
    if problem.dimension > 2:
        through = problem.minimum.position if problem.minimum else through
        place = "minimum" if problem.minimum else "start"
        axes.set_title(f"A slice through the {place}, with the paths projected onto it")
    points = np.repeat(through[:, None], x.size, axis=1)
    points[drawn] = x.ravel(), y.ravel()
    draw_levels(axes, x, y, objective.values(points).reshape(x.shape))
    for minimum in objective.preset.minima or ():
        axes.plot(
            *np.array(minimum)[drawn],
            "*",
            color=INK,
            markeredgecolor="white",
            markersize=15,
            zorder=2.5,
        )


def draw_levels(axes: Axes, x: Floats, y: Floats, heights: Floats) -> None:
    losses = np.ma.masked_invalid(heights)
    # Levels at quantiles show a valley's floor as well as its walls.
    shares = np.linspace(0, 1, 17) ** 1.8
    if losses.count() and len(levels := np.unique(np.quantile(losses.compressed(), shares))) > 2:
        colours = _HEIGHTS(np.linspace(0, 1, len(levels) - 1))
        axes.contourf(x, y, losses, levels, colors=colours)
        axes.contour(x, y, losses, levels[1:-1], colors="#93aeab", linewidths=0.5, linestyles="-")
