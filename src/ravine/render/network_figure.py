"""Runs on a network: what each has learnt, the losses, the paths and the curvature."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.animation import PillowWriter
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ravine import checks, wording
from ravine.engine.compare import Comparison
from ravine.engine.network_geometry import Plane, curvature_limit, frames, top_curvature
from ravine.engine.outcome import Outcome
from ravine.engine.problem import Progress
from ravine.engine.run import Run
from ravine.files import replacing
from ravine.objectives.network import Network
from ravine.objectives.network.data import REACH
from ravine.objectives.objective import Floats
from ravine.render import run_wording, style
from ravine.render.landscape import draw_levels
from ravine.render.palette import CLASS_COLOURS, coloured

Show = Callable[[int], None]
"""Redraws something as it was after so many updates."""

_GRID, _PLANE_GRID, _IN_A_ROW = 120, 48, 6
_CLASSES = LinearSegmentedColormap.from_list("", [CLASS_COLOURS[0], "white", CLASS_COLOURS[1]])


def _line(axes: Axes, steps: Sequence[int], points: Floats, colour: str, **look: object) -> Show:
    (line,) = axes.plot(*points.T, color=colour, markevery=[-1], mec="white", ms=9)
    line.set(**look)
    return lambda step: line.set_data(*points[: np.searchsorted(steps, step, "right")].T)


def _boundary(axes: Axes, net: Network, run: Run, colour: str) -> Show:
    def show(step: int) -> None:
        step, box = min(step, run.steps), (-REACH, REACH, -REACH, REACH)
        chances = 1 / (1 + np.exp(-net.logit_map(run.positions[step], _GRID)))
        axes.clear()
        axes.imshow(chances, _CLASSES, vmin=0, vmax=1, alpha=0.4, origin="lower", extent=box)
        if np.nanmin(chances) < 0.5 < np.nanmax(chances):
            axes.contour(chances, [0.5], colors=style.INK, linewidths=0.8, extent=box)
        for label, marker in enumerate("os"):
            x, y = net.training.inputs[net.training.labels == label].T
            axes.scatter(x, y, s=13, c=CLASS_COLOURS[label], marker=marker, ec="white", lw=0.4)
        axes.set(xticks=[], yticks=[], xlim=box[:2], ylim=box[2:])
        axes.spines[:].set_visible(False)
        axes.set_title(style.literal(run.label, 26), color=colour, weight="bold", size=12)
        right = f"{run.held_out_accuracies[step]:.1%} of held-out right"
        axes.set_xlabel(f"loss {wording.number(run.losses[step], 3)}\n{right}", size=11)

    show(run.steps)
    return show


def _by_update(axes: Axes, title: str, dashed: str) -> None:
    style.powers_of_ten(axes.yaxis)
    axes.set(title=title, xlabel="update")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.grid(axis="y")
    if dashed:
        key = Line2D([], [], color=style.MUTED, ls="--", lw=1.3)
        axes.legend([key], [dashed], fontsize=11, loc="lower left")


def _curve(steps: Sequence[int], values: Floats) -> Floats:
    return np.column_stack([steps, np.log10(values)])


def _losses(axes: Axes, net: Network, runs: Sequence[Run]) -> list[Show]:
    shows = []
    for run, colour in coloured(runs):
        steps = range(run.steps + 1)
        shows += [
            _line(axes, steps, _curve(steps, run.held_out_losses), colour, ls="--", lw=1.1),
            _line(axes, steps, _curve(steps, run.losses), colour, lw=1.8),
        ]
    axes.set_ylim(top=min(axes.get_ylim()[1], 2))
    _by_update(axes, "Training loss", "held-out")
    return shows


def _accuracies(axes: Axes, net: Network, runs: Sequence[Run]) -> list[Show]:
    shows = []
    for run, colour in coloured(runs):
        steps = range(run.steps + 1)
        for shares, dashes in ((run.held_out_accuracies, "--"), (run.accuracies, "-")):
            shows += [
                _line(axes, steps, np.column_stack([steps, shares]), colour, ls=dashes, lw=1.5)
            ]
    _by_update(axes, "Training points right", "held-out")
    axes.yaxis.set_major_locator(MaxNLocator(6))
    axes.yaxis.set_major_formatter("{x:.0%}")
    return shows


def _paths(axes: Axes, net: Network, runs: Sequence[Run]) -> list[Show]:
    sound = [run for run in runs if run.outcome != Outcome.DIVERGED] or runs
    plane = Plane.of([run.positions[frames(run.steps)] for run in sound])
    x, y = (np.linspace(low, high, _PLANE_GRID) for low, high in plane.view)
    draw_levels(axes, x, y, np.array([plane.row(net, up, _PLANE_GRID) for up in y]))
    axes.set(xlim=plane.view[0], ylim=plane.view[1], title="Paths over the loss")
    axes.set_xlabel(f"the plane that holds {plane.share:.0%} of the movement")
    axes.plot(0, 0, "o", color="white", mec=style.INK, mew=2, ms=9, zorder=4)
    return [
        _line(axes, range(run.steps + 1), plane.places(run.positions), colour, marker="o", lw=1.6)
        for run, colour in coloured(runs)
    ]


def _curvatures(axes: Axes, net: Network, runs: Sequence[Run]) -> list[Show]:
    shows, dashed = [], ""
    for run, colour in coloured(runs):
        steps = frames(run.steps)
        tops = np.array([top_curvature(net, weights) for weights in run.positions[steps]])
        shows.append(_line(axes, steps, _curve(steps, tops), colour, lw=1.8))
        constant = all(len(column) == 1 for column in run.schedules)
        if constant and (limit := curvature_limit(run.rule, float(run.lr), float(run.momentum))):
            axes.axhline(np.log10(limit), color=colour, ls="--", lw=1.3)
            dashed = "its stable limit"
    _by_update(axes, "Top curvature", dashed)
    return shows


_CHARTS = {"loss": _losses, "accuracy": _accuracies, "path": _paths, "curvature": _curvatures}
PANELS = ("boundary", *_CHARTS)


def _chosen(panels: str | Sequence[str] | None, ax: Axes | None, runs: int) -> list[str]:
    usual = ["loss"] if ax else ["boundary", "loss", "path", "curvature"]
    names = usual if panels is None else [panels] if isinstance(panels, str) else [*panels]
    for name in names or [""]:
        if name not in PANELS:
            raise ValueError(
                f"A network has no panel {name!r:.40}.{checks.suggestion(str(name), PANELS)} "
                f"Choose from {', '.join(PANELS)}."
            )
    if ax and (len(names) > 1 or (names == ["boundary"] and runs > 1)):
        raise ValueError("An ax holds one panel, or the boundary of one run.")
    return names


def _laid_out(figure: Figure, names: list[str], runs: int) -> tuple[list[Axes], list[Axes]]:
    """Axes for the boundaries, and under them for the charts."""
    charts, rows = len(names) - names.count("boundary"), -(-runs // _IN_A_ROW)
    if "boundary" not in names:
        return [], [*figure.subplots(1, charts, squeeze=False)[0]]
    halves = figure.add_gridspec(
        1 + bool(charts), height_ratios=[0.2 + rows, 1][: 1 + bool(charts)]
    )
    above = halves[0].subgridspec(rows, -(-runs // rows))
    return (
        [figure.add_subplot(above[k]) for k in range(runs)],
        [*map(figure.add_subplot, halves[1].subgridspec(1, charts))] if charts else [],  # type: ignore[call-overload]
    )


def _draw(
    runs: Sequence[Run], names: list[str], tiles: list[Axes], charts: list[Axes]
) -> list[Show]:
    net = runs[0].objective
    assert isinstance(net, Network)
    shows = [_boundary(axes, net, *pair) for axes, pair in zip(tiles, coloured(runs), strict=False)]
    for axes, name in zip(charts, (name for name in names if name in _CHARTS), strict=True):
        shows += _CHARTS[name](axes, net, runs)
    return shows


@np.errstate(all="ignore")
def plot_network(
    result: Run | Comparison,
    path: str | Path | None = None,
    progress: Progress | None = None,
    *,
    title: str | None = None,
    panels: str | Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Figure:
    runs = [result] if isinstance(result, Run) else result.runs
    names, problem = _chosen(panels, ax, len(runs)), runs[0].problem
    formats = style.STILL_FORMATS if ax else (*style.STILL_FORMATS, ".gif")
    animated = path is not None and style.check_format(path, formats) == ".gif"
    keys = [Line2D([], [], color=colour) for _, colour in coloured(runs)]
    if ax:
        _draw(runs, names, *(([ax], []) if names == ["boundary"] else ([], [ax])))
        if names != ["boundary"]:
            if dashes := ax.get_legend():
                ax.add_artist(dashes)
            ax.legend(keys, [style.literal(run.label) for run in runs], loc="center right")
        if title is not None:
            ax.set_title(style.literal(title))
        return style.save(ax.get_figure(root=True), path)  # type: ignore[arg-type]
    reading = problem.objective.reading
    title = reading[0].upper() + reading[1:] if title is None else title
    with style.slide(title, run_wording.conditions(problem)) as figure:
        shows = _draw(runs, names, *_laid_out(figure, names, len(runs)))
        labels = [style.literal(f"{run.label}, {run_wording.settings(run)}") for run in runs]
        figure.legend(keys, labels, loc="outside lower center", ncols=3, fontsize=11)
        if path is None or not animated:
            return style.save(figure, path)
        _animate(figure, shows, max(run.steps for run in runs), path, progress)
    return figure


def _animate(
    figure: Figure, shows: list[Show], last: int, path: str | Path, progress: Progress | None
) -> None:
    steps = frames(last)[::-2][::-1]
    counter = figure.text(0.98, 0.95, "", ha="right", va="center", size=15)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    writer = PillowWriter(fps=max(1, len(steps) // 5))
    with replacing(path) as draft, writer.saving(figure, draft, dpi=80):
        for frame, step in enumerate(steps, 1):
            counter.set_text(f"update {step:,}")
            for show in shows:
                show(step)
            writer.grab_frame()
            if progress:
                progress(frame, len(steps))
