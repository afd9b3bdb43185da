"""Runs as paths over the loss and as loss curves, still or animated."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ravine import wording
from ravine.engine.compare import Comparison
from ravine.engine.outcome import Outcome
from ravine.engine.paths import as_floats
from ravine.engine.problem import Progress
from ravine.engine.run import Run
from ravine.files import replacing
from ravine.objectives.objective import Floats
from ravine.render import run_wording, style
from ravine.render.landscape import draw_landscape
from ravine.render.palette import coloured

FORMATS = (*style.STILL_FORMATS, ".gif")
_FRAMES = 60
_MAX_DOTS = 2000


@dataclass
class _Trail:
    """A line with a dot at its head, which can be drawn up to any step."""

    points: Floats
    line: Line2D
    head: Line2D

    @classmethod
    def draw(cls, axes: Axes, points: Floats, colour: str, dotted: bool, width: float) -> "_Trail":
        marker = "o" if dotted and len(points) <= _MAX_DOTS else ""
        size = 7 if len(points) <= 25 else 3.5
        (line,) = axes.plot(*points.T, color=colour, marker=marker, markersize=size, lw=width)
        (head,) = axes.plot(*points[-1], "o", color=colour, ms=11, mec="white", mew=1.5, zorder=3)
        return cls(points, line, head)

    def show_until(self, step: int) -> None:
        self.line.set_data(*self.points[: step + 1].T)
        self.head.set_data(*self.points[: step + 1][-1:].T)


def _drawable(axes: Axes, points: Floats) -> Floats:
    """Leaves out points so far beyond the frame that drawing toward them overflows."""
    frame = np.abs([axes.get_xlim(), axes.get_ylim()]).max(axis=1)
    return np.where(np.abs(points) / 1e9 < frame, points, np.nan)


def _draw_paths(axes: Axes, runs: Sequence[Run]) -> list[_Trail]:
    drawn = run_wording.liveliest(runs, 2)
    draw_landscape(axes, runs, drawn)
    trails = []
    for run, colour in coloured(runs):
        points = np.column_stack([as_floats(run.positions[:, drawn]), as_floats(run.losses)])[:, :2]
        if run.outcome == Outcome.DIVERGED:
            # Swinging ever wider, it would cross the frame again and again.
            low, high = np.transpose([axes.get_xlim(), axes.get_ylim()])
            points[np.cumsum(((points < low) | (points > high)).any(axis=1)) > 2] = np.nan
        trails.append(_Trail.draw(axes, _drawable(axes, points), colour, True, 1.4))
    start = trails[0].points[0]
    axes.plot(*start, "o", color="white", mec=style.INK, mew=2, ms=11, zorder=4)
    axes.annotate("start", tuple(start), (0, 11), textcoords="offset points", ha="center", zorder=4)
    return trails


def _draw_positions(axes: Axes, runs: Sequence[Run], view: tuple[float, float]) -> list[_Trail]:
    """On one coordinate every path lies on the same curve, and only time tells them apart."""
    axes.set(ylim=view, ylabel=style.literal(runs[0].coordinates[0]))
    axes.grid(axis="y")
    axes.tick_params(labelbottom=False)
    trails = []
    for run, colour in coloured(runs):
        points = np.column_stack([np.arange(run.steps + 1), as_floats(run.positions)])
        points[:, 1] = _drawable(axes, points)[:, 1]
        trails.append(_Trail.draw(axes, points, colour, run.steps < 25, 2.2))
    if all(run.outcome != Outcome.DIVERGED for run in runs):
        axes.autoscale(axis="y")
    return trails


def _draw_losses(axes: Axes, runs: Sequence[Run]) -> list[_Trail]:
    problem = runs[0].problem
    curves = [as_floats(run.losses) for run in runs]
    lowest = min(np.nanmin(curve, initial=np.inf) for curve in curves)
    floor = problem.minimum.loss if problem.minimum else 0
    # Above a minimum that is not 0, the gap to it is what shows the rate.
    base = floor if abs(floor) > 1e-12 and lowest >= floor - 1e-9 * abs(floor) else 0
    highest = max(np.nanmax(curve, initial=-np.inf) for curve in curves)
    logarithmic = (base != 0 or lowest >= 0) and highest - base > 10 * (lowest - base)
    shifted = logarithmic and base != 0
    axes.set(
        xlabel="step",
        ylabel=f"loss above the minimum, {wording.number(floor)}" if shifted else "loss",
    )
    if logarithmic:
        curves = [np.log10(curve - base) for curve in curves]
        style.powers_of_ten(axes.yaxis)
    curves = [np.where(np.abs(curve) < 1e300, curve, np.nan) for curve in curves]
    trails = [
        _Trail.draw(
            axes,
            np.column_stack([np.arange(len(curve)), curve]),
            colour,
            len(curve) <= 25,
            2.2,
        )
        for (_, colour), curve in zip(coloured(runs), curves, strict=True)
    ]
    bounded = [c for run, c in zip(runs, curves, strict=True) if run.outcome != Outcome.DIVERGED]
    if logarithmic and bounded and np.isfinite(heights := np.concatenate(bounded)).any():
        # The frame stays with the runs that worked; the others leave it.
        low, high = axes.get_ylim()
        top = np.nanmax(heights)
        axes.set_ylim(max(low, np.nanmin(heights) - 1, top - 20), min(high, top + 3))
    if not logarithmic and max(highest, -lowest) > (reach := 100 * (1 + abs(problem.first_loss))):
        axes.set_ylim(max(lowest, -reach), min(highest, reach) + reach / 20)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.grid(axis="y")
    return trails


def _label(run: Run) -> str:
    result = f"{run.outcome}, loss {wording.number(as_floats(run.losses[-1:])[0], 3)}"
    return f"{style.literal(run.label)}: {result}\n{style.literal(run_wording.settings(run))}"


def plot_runs(
    result: Run | Comparison, path: str | Path | None = None, progress: Progress | None = None
) -> Figure:
    runs = [result] if isinstance(result, Run) else result.runs
    animated = path is not None and style.check_format(path, FORMATS) == ".gif"
    problem = runs[0].problem
    with (
        np.errstate(all="ignore"),
        style.slide(problem.objective.reading, run_wording.conditions(problem)) as figure,
    ):
        layout = "PX;PL" if problem.dimension == 1 else "PL"
        axes = figure.subplot_mosaic(layout, width_ratios=(3, 2))
        paths, losses = _draw_paths(axes["P"], runs), _draw_losses(axes["L"], runs)
        if "X" in axes:
            axes["X"].sharex(axes["L"])
            paths += _draw_positions(axes["X"], runs, axes["P"].get_xlim())
        handles, labels = [trail.line for trail in losses], [*map(_label, runs)]
        figure.legend(handles, labels, loc="outside lower center", ncols=3, fontsize=12)
    if path is None or not animated:
        return style.save(figure, path)
    _animate(figure, [*paths, *losses], path, progress)
    return figure


def _animate(
    figure: Figure, trails: list[_Trail], path: str | Path, progress: Progress | None
) -> None:
    last = max(len(trail.points) for trail in trails) - 1
    # Slower at first, where most of the movement is.
    steps = np.unique((np.linspace(0, 1, _FRAMES) ** 2 * last).round().astype(int))
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    writer = PillowWriter(fps=max(1, len(steps) // 5))
    with replacing(path) as draft, writer.saving(figure, draft, dpi=80):
        for frame, step in enumerate(steps, 1):
            for trail in trails:
                trail.show_until(step)
            writer.grab_frame()
            if progress:
                progress(frame, len(steps))
