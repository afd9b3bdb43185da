"""The panels `path` and `surface`: the runs over the landscape, flat or in 3D."""

import numpy as np
from matplotlib.axes import Axes

from ravine.engine.loop.rows import Numbers, Steps
from ravine.engine.outcome import Outcome
from ravine.engine.run import Run
from ravine.objectives.objective import Floats
from ravine.render.figures import style
from ravine.render.figures.animation import MovingPart
from ravine.render.figures.runs import lines
from ravine.render.figures.runs.contours import draw_quantile_levels
from ravine.render.figures.runs.landscape import Landscape, Projection
from ravine.render.figures.runs.scene import RunsToDraw
from ravine.render.figures.runs.surface import Relief, draw_surface

_CLEAR_OF_PATH = 0.02
"""As a share of the view."""


def draw_over_surface(axes: Axes, scene: RunsToDraw) -> list[MovingPart]:
    land = scene.landscape
    relief = Relief(land.grid, land.losses, land.names, land.remark, land.stretch)
    heights = draw_surface(axes, relief)

    def project(places: Floats) -> Floats:
        points = np.column_stack([places, heights(land.losses_at(places))])
        return np.where(land.is_in_view(places)[:, None], points, np.nan)

    return _draw_runs(axes, scene, project)


def draw_over_contours(axes: Axes, scene: RunsToDraw) -> list[MovingPart]:
    """On one coordinate, the loss's curve stands in for contours."""
    land = scene.landscape
    xlabel = f"{land.names[0]}\n{land.remark}" if land.remark else land.names[0]
    axes.set(xlim=land.view[0], xlabel=xlabel)
    if len(land.coordinates) == 1:
        axes.plot(land.grid[0], land.losses, color=style.MUTED, linewidth=1.5)
        axes.set(ylabel="loss", ylim=axes.get_ylim())
    else:
        axes.set(ylim=land.view[1], ylabel=land.names[1])
        axes.set_aspect("auto" if land.stretch else "equal")
        draw_quantile_levels(axes, land.grid[0], land.grid[1], land.losses)
    frame_size = np.abs([axes.get_xlim(), axes.get_ylim()]).max()

    def project(places: Floats) -> Floats:
        points = places
        if len(land.coordinates) == 1:
            points = np.column_stack([places, land.losses_at(places)])
        # Drawing toward a point very far beyond the frame overflows.
        return np.where(np.abs(points) / 1e9 < frame_size, points, np.nan)

    return _draw_runs(axes, scene, project)


def _draw_runs(axes: Axes, scene: RunsToDraw, project: Projection) -> list[MovingPart]:
    land = scene.landscape

    def locate(steps: Steps, positions: Numbers) -> Floats:
        return project(land.places_of(positions))

    moving = []
    start = land.places_of(scene.problem.start[None])
    for name, places in {"start": start, **land.landmarks}.items():
        zorder = 4 if name == "start" else 2.8
        marks = axes.plot(*project(places).T, ls="", label=name, zorder=zorder, **lines.MARKS[name])
        moving.append(MovingPart(marks))

    for run, colour in scene.coloured_runs:
        points = locate(run.kept_steps, run.positions)
        if run.outcome == Outcome.DIVERGED:
            points = lines.until_gone(points, land.is_in_view(land.places_of(run.positions)))
        dotted = not scene.is_crowded
        moving.append(lines.draw_trail(axes, run.kept_steps, points, colour, 1.6, dotted))
        if not scene.is_crowded and lines.can_mark_lookaheads(run):
            marked = _lookaheads_worth_marking(run, land)
            if marked.size or scene.is_animated:
                moving.append(lines.draw_lookaheads(axes, run, locate, marked, colour))
    return moving


def _lookaheads_worth_marking(run: Run, land: Landscape) -> Steps:
    """The first steps whose lookahead stands clear of the path, or all of a very short run's."""
    is_short = run.steps <= lines.MOST_LOOKAHEADS
    if run.outcome == Outcome.DIVERGED and not is_short:
        return np.arange(0)
    view_size = np.ptp(land.view, axis=1)
    positions = land.places_of(run.positions) / view_size
    lookaheads = land.places_of(run.lookaheads[:-1]) / view_size
    from_position = np.linalg.norm(lookaheads - positions[:-1], axis=1)
    from_next_position = np.linalg.norm(lookaheads - positions[1:], axis=1)
    if is_short:
        is_clear = from_position > 0
    else:
        is_clear = np.minimum(from_position, from_next_position) > _CLEAR_OF_PATH
    return np.flatnonzero(is_clear[: lines.FEW_STEPS])[: lines.MOST_LOOKAHEADS]
