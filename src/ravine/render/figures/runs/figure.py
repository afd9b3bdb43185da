"""Runs as a figure, still or animated: choose the panels, place them, draw them, and add a key."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ravine.display import PlotOptions
from ravine.engine.bounds import bounds
from ravine.engine.compare import Comparison
from ravine.engine.paths import Paths
from ravine.engine.run import Run
from ravine.render.figures import legend
from ravine.render.figures.plot import Plot
from ravine.render.figures.runs import labels
from ravine.render.figures.runs.layout import Placed, lay_out
from ravine.render.figures.runs.lines import marks_in
from ravine.render.figures.runs.panels import Panel, Shape, default_panels, offered_panels
from ravine.render.figures.runs.scene import RunsToDraw
from ravine.render.wording.runs import saved_conditions


def plot_runs(result: Run | Comparison, options: PlotOptions) -> Figure:
    runs = [result] if isinstance(result, Run) else result.runs
    problem = runs[0].problem
    offer = offered_panels(runs)
    default = default_panels(runs, in_user_axes=options.ax is not None)
    calls_differ = not all(run.takes_one_gradient_a_step for run in runs)
    plot = Plot(options, list(offer), default, is_of_runs=True, calls_differ=calls_differ)
    if (
        "surface" in plot.panel_names
        and problem.objective.shows_coordinates
        and problem.dimension == 1
    ):
        raise ValueError("A surface needs two coordinates. On one, 'path' draws the loss's curve.")
    panels = [panel for name in plot.panel_names for panel in offer[name]]
    formulas = [] if options.bound is None else options.bound
    upper = bounds(formulas, problem, [run.settings for run in runs])
    scene = RunsToDraw(runs, options.stretch, plot.is_gif, options.log_log, upper, plot.is_by_calls)

    title = labels.title(problem.objective)
    subtitle = labels.subtitle(runs, with_target=not any(panel.marks_target for panel in panels))
    return _drawn(plot, panels, scene, title, subtitle)


def plot_paths(result: Paths, options: PlotOptions) -> Figure:
    paths = list(result.values())
    if options.bound is not None or options.against == "gradient_calls":
        raise ValueError(
            "bound and gradient_calls are for runs. A checkpoint has only its weights."
        )
    offer = offered_panels(paths)
    default = default_panels(paths, in_user_axes=options.ax is not None)
    plot = Plot(options, list(offer), default, is_of_runs=True)
    panels = [panel for name in plot.panel_names for panel in offer[name]]
    scene = RunsToDraw(paths, False, plot.is_gif, options.log_log, [], False, result.step_name)
    return _drawn(plot, panels, scene, labels.title(result.objective), saved_conditions(result))


def _drawn(plot: Plot, panels: list[Panel], scene: RunsToDraw, title: str, subtitle: str) -> Figure:
    with plot.drawing(title, subtitle, axes_needed=len(panels)) as figure:
        if plot.user_axes:
            _draw_in_user_axes(list(zip(panels, plot.user_axes, strict=True)), scene)
            return plot.save()

        same_axis = not (scene.is_by_calls or scene.log_log)
        placed = lay_out(figure, panels, scene.objective.shows_coordinates, same_axis)
        moving = []
        for panel, axes in placed:
            moving += panel.draw(axes, scene)
        _explain_marks([axes for _, axes in placed])
        moving.append(labels.draw_legend(figure, scene.paths))
        return plot.save(moving, last_step=max(path.steps for path in scene.paths))


def _draw_in_user_axes(placed: Placed, scene: RunsToDraw) -> None:
    if any((axes.name == "3d") != (panel.shape is Shape.SURFACE) for panel, axes in placed):
        raise ValueError("The panel 'surface', and no other, needs an ax with projection='3d'.")
    for panel, axes in placed:
        panel.draw(axes, scene)
    # A tile has its run's name as a title, and no room for a legend.
    with_room = [axes for panel, axes in placed if panel.shape is not Shape.TILE]
    if with_room:
        _name_runs_inside(with_room[0], scene)


def _name_runs_inside(axes: Axes, scene: RunsToDraw) -> None:
    panels_own_legend = axes.get_legend()
    marks = marks_in(axes)
    handles = [Line2D([], [], color=colour) for _, colour in scene.coloured_paths]
    names = [path.label for path in scene.paths]
    runs_legend = legend.inside(axes, [*handles, *marks.values()], [*names, *marks])
    if panels_own_legend:
        axes.add_artist(panels_own_legend)  # The new one has replaced it.
        runs_legend.set_loc("center right")


def _explain_marks(panels_axes: list[Axes]) -> None:
    """Each kind of mark is explained above the first panel that has it."""
    explained: set[str] = set()
    for axes in panels_axes:
        marks = {name: mark for name, mark in marks_in(axes).items() if name not in explained}
        if not marks:
            continue
        explained.update(marks)
        axes.legend(
            marks.values(),
            marks.keys(),
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=len(marks),
            fontsize=12,
            borderaxespad=0,
            handlelength=1.3,
            handletextpad=0.4,
            columnspacing=1.2,
        )
