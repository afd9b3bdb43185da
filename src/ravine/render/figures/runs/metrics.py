"""Charts of what is measured along a run: the loss, its other metrics, and its curvature."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ravine.engine.curvature import sharpness
from ravine.engine.ground import curvature_steps, sampled_rows
from ravine.engine.loop.rows import as_floats
from ravine.engine.paths import Path, point_at
from ravine.objectives.objective import Floats
from ravine.render.figures import style
from ravine.render.figures.animation import MovingPart
from ravine.render.figures.runs.lines import draw_line
from ravine.render.figures.runs.rates import draw_rates
from ravine.render.figures.runs.scene import RunsToDraw
from ravine.render.wording.metrics import HELD_OUT, names_of

_MOST_DECADES_OF_SHARPENING = 4


def draw_metric(axes: Axes, scene: RunsToDraw, metric: str) -> list[MovingPart]:
    """With a dashed line for the same on held-out data, if the loss measures that."""
    names = names_of(metric)
    is_loss = metric == "losses"
    width, dashed_width = (1.8, 1.1) if is_loss else (1.5, 1.5)
    has_held_out = HELD_OUT + metric in scene.objective.metric_names
    looks = {HELD_OUT + metric: {"ls": "--", "lw": dashed_width}} if has_held_out else {}
    looks[metric] = {"ls": "-", "lw": width}
    is_logarithmic = is_loss and not any(
        (_values(run, name) < 0).any() for run in scene.paths for name in looks
    )

    moving = []
    for run, colour in scene.coloured_paths:
        steps = run.scored_steps
        for name, look in looks.items():
            values = _values(run, name)
            heights: Floats = np.log10(values) if is_logarithmic else style.drawable(values)
            points = np.column_stack([scene.effort(run).astype(float), heights])
            moving.append(draw_line(axes, steps, points, color=colour, **look))

    if is_logarithmic:
        # A run that diverges leaves through the top, which is at 100 or ten times the first loss.
        first_loss = max(_values(run, metric)[0] for run in scene.paths)
        ceiling = max(2, 1 + np.log10(first_loss))
        _end_at(axes, ceiling)
        style.round_numbers(axes.yaxis)
    elif names.is_share:
        axes.yaxis.set_major_locator(MaxNLocator(6))
        axes.yaxis.set_major_formatter("{x:.0%}")
    _label(axes, scene, style.literal(names.title), "held-out" if has_held_out else None)
    if is_loss:
        draw_rates(axes, scene, is_logarithmic)
    return moving


def draw_curvatures(axes: Axes, scene: RunsToDraw) -> list[MovingPart]:
    """The Hessian's largest eigenvalue, and dashed, the largest at which the method is stable."""
    moving = []
    dashes_mean, starts = None, []
    for (run, colour), measured in zip(scene.coloured_paths, _curvatures(scene), strict=True):
        steps = np.array([*measured])
        across = scene.effort(run)[np.searchsorted(run.scored_steps, steps)]
        points = np.column_stack([across, np.log10([*measured.values()])])
        moving.append(draw_line(axes, steps, points, color=colour, lw=1.8))
        limits = np.log10([run.curvature_limit(step) for step in steps])
        starts += [points[0, 1], limits[0]]
        if np.isfinite(limits).any():
            if run.has_constant_settings:
                axes.axhline(limits[0], color=colour, ls="--", lw=1.3)
            else:
                axes.plot(across, limits, color=colour, ls="--", lw=1.3)
            dashes_mean = "its stable limit"

    # A run that is thrown far out may land on a plateau, whose curvature would flatten the rest.
    low, high = axes.get_ylim()
    if low < -6 and high > 0:
        axes.set_ylim(-4, min(high, axes.dataLim.y1 + 0.5))
    # So would one that blows up. It leaves through the top.
    _end_at(axes, max(filter(np.isfinite, starts), default=np.inf) + _MOST_DECADES_OF_SHARPENING)
    style.round_numbers(axes.yaxis)
    _label(axes, scene, "Top curvature", dashes_mean)
    return moving


def _end_at(axes: Axes, ceiling: float) -> None:
    """What lies above it does not widen the margin below either."""
    low, high = axes.get_ylim()
    if high > ceiling:
        low = max(low, axes.dataLim.y0 - (ceiling - axes.dataLim.y0) / 20)
    axes.set_ylim(low, min(high, ceiling))


def _curvatures(scene: RunsToDraw) -> list[dict[int, float]]:
    """For each path, by step."""
    loss, measured = scene.objective, list[dict[int, float]]()
    wanted = [
        curvature_steps(path.kept_steps[sampled_rows(path)].tolist(), loss) for path in scene.paths
    ]
    with loss.showing_progress("Measuring the curvature", None) as progress:
        for path, steps in zip(scene.paths, wanted, strict=True):
            measured.append({})
            for step in steps:
                if progress:
                    progress(sum(map(len, measured)), sum(map(len, wanted)))
                measured[-1][step] = sharpness(loss, point_at(path, step))
    return measured


def _values(run: Path, metric: str) -> Floats:
    return as_floats(run.losses) if metric == "losses" else run.metrics[metric]


def _label(axes: Axes, scene: RunsToDraw, title: str, dashes_mean: str | None) -> None:
    axes.set(title=title, xlabel=scene.effort_name)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.grid(axis="y")
    if dashes_mean:
        sample = Line2D([], [], color=style.MUTED, ls="--", lw=1.3)
        axes.legend([sample], [dashes_mean], fontsize=11, loc="best")
