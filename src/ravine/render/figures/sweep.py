"""A sweep as two maps over step size and momentum: how soon, and how low.

A sweep with only one momentum is drawn as two curves over the step size.
"""

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from ravine.display import PlotOptions
from ravine.engine.outcome import Outcome
from ravine.engine.sweep import Sweep
from ravine.objectives.objective import Floats, Mask
from ravine.render.figures import captions, legend, style
from ravine.render.figures.plot import Plot
from ravine.render.palette import OUTCOME_COLOURS, SPEED_COLOURS, colours
from ravine.render.wording.runs import conditions, method
from ravine.wording import number, typeset_number

_ENDINGS = {
    Outcome.CONVERGED: "rests above the target",
    Outcome.SADDLE: "stuck at a saddle",
    Outcome.CYCLING: "cycles",
    Outcome.DIVERGED: "diverges",
    Outcome.UNDEFINED: "undefined",
    Outcome.UNFINISHED: "not there yet",
}
_SHADES = LinearSegmentedColormap.from_list("quick to slow", SPEED_COLOURS)
_EDGE: dict[str, Any] = {"color": style.INK, "linestyle": "--", "linewidth": 1.8}
_STAR: dict[str, Any] = {"marker": "*", "ms": 20, "color": "white", "mec": style.INK, "ls": ""}


class _Scale(Enum):
    LINEAR = auto()
    STEP_COUNTS = auto()
    EXPONENTS = auto()
    """The values are log10 of what is labelled."""


class _Panel(NamedTuple):
    title: str
    values: Floats
    has_value: Mask
    """The other cells take the colour of their outcome."""
    scale: _Scale


def _steps_panel(grid: Sweep) -> _Panel:
    title = "No target"
    if grid.target is not None:
        title = f"Steps until the loss stays below {captions.target(grid.problem)}"
    return _Panel(title, grid.steps_to_settle, grid.arrived, _Scale.STEP_COUNTS)


def _loss_panel(grid: Sweep) -> _Panel:
    """The gap to the minimum on a log scale where that makes sense, or else the loss itself."""
    minimum, succeeded = grid.problem.minimum, ~grid.failed
    losses = grid.losses[succeeded]
    lowest = min(losses.min(initial=np.inf), minimum.loss if minimum else np.inf)
    base = lowest if minimum and abs(lowest) > 1e-12 else 0
    if base > lowest + 1e-12 or not (losses > base).any():
        return _Panel("Final loss", grid.losses, succeeded, _Scale.LINEAR)

    # A gap of zero has no logarithm, and shares the lowest colour with the gaps next to it.
    gaps = losses - base
    least_gap = max(gaps[gaps > 0].min(), 1e-20 * gaps.max())
    exponents = np.log10(np.maximum(grid.losses - base, least_gap))
    title = f"Final loss above {typeset_number(base, 6)}" if base else "Final loss"
    title += f" (the scale ends at {typeset_number(least_gap, 1)})"
    return _Panel(title, exponents, succeeded, _Scale.EXPONENTS)


_PANELS = {"steps": _steps_panel, "loss": _loss_panel}


def plot_sweep(grid: Sweep, options: PlotOptions) -> Figure:
    # Runs in snapshots never converge or cycle, so with no target the first panel would be blank.
    is_blank = grid.objective.snapshot_count and grid.target is None and options.ax is None
    default = ["loss"] if is_blank else list(_PANELS)
    plot = Plot(options, offered=list(_PANELS), default=default)
    count = len(plot.panel_names)
    subtitle = f"{method(grid.rule)}, {captions.with_minus_signs(conditions(grid.problem))}"
    with plot.drawing(captions.title(grid.objective), subtitle, count) as figure:
        cells = _Cells(grid)
        panels_axes = plot.user_axes or figure.subplots(1, count, squeeze=False)[0]
        for name, axes in zip(plot.panel_names, panels_axes, strict=True):
            cells.draw(axes, _PANELS[name](grid))
        if cells.is_map:
            panels_axes[0].set_ylabel("momentum")

        shows_outcome = ~grid.arrived if "steps" in plot.panel_names else grid.failed
        key = _key(grid, shows_outcome)
        if key and plot.user_axes:
            legend.inside(plot.user_axes[0], list(key.values()), list(key))
        elif key:
            legend.below(figure, list(key.values()), [[name] for name in key])
        return plot.save()


class _Cells:
    """Where a sweep's cells are drawn: in ascending order, with repeated settings left out."""

    def __init__(self, grid: Sweep) -> None:
        self._grid = grid
        self._lrs, columns = np.unique(grid.lr, return_index=True)
        self._momenta, self._rows = np.unique(grid.momentum, return_index=True)
        self._in_order = np.ix_(self._rows, columns)
        self.is_map = len(self._momenta) > 1

        # Step sizes that crowd at the low end were spaced on a log scale.
        lrs = self._lrs
        self._is_logarithmic = lrs.min() > 0 and np.median(lrs) < 0.3 * lrs.max()
        if self._is_logarithmic:
            self._lr_borders = np.exp(_borders(np.log(lrs)))
        else:
            self._lr_borders = np.maximum(_borders(lrs), 0)
        self._momentum_borders = np.clip(_borders(self._momenta), 0, 1)

    def draw(self, axes: Axes, panel: _Panel) -> None:
        xscale = "log" if self._is_logarithmic else "linear"
        axes.set(xlabel="step size", xscale=xscale, title=panel.title)
        if not self._is_logarithmic:
            axes.locator_params(axis="x", nbins=5)
        self._draw_outcomes(axes, panel)
        if self.is_map:
            self._draw_map(axes, panel)
        else:
            self._draw_curve(axes, panel)
        axes.set_xlim(self._lr_borders[0], self._lr_borders[-1])

    def _draw_outcomes(self, axes: Axes, panel: _Panel) -> None:
        """Behind a curve, they are bands as tall as the axes."""
        codes = np.zeros(panel.values.shape, dtype=int)
        for code, outcome in enumerate(Outcome):
            codes[self._grid.outcomes == outcome] = code
        axes.pcolormesh(
            self._lr_borders,
            self._momentum_borders if self.is_map else np.array([0, 1]),
            np.ma.masked_array(codes, panel.has_value)[self._in_order],
            cmap=ListedColormap([OUTCOME_COLOURS[outcome] for outcome in Outcome]),
            clim=(-0.5, len(Outcome) - 0.5),
            rasterized=True,
            transform=axes.transData if self.is_map else axes.get_xaxis_transform(),
        )

    def _draw_map(self, axes: Axes, panel: _Panel) -> None:
        grid = self._grid
        if panel.has_value.any():
            values = self._values(panel)
            norm = None
            if panel.scale is _Scale.STEP_COUNTS:
                norm = LogNorm(max(1, values.min()), max(2, values.max()), clip=True)
            borders = self._lr_borders, self._momentum_borders
            mesh = axes.pcolormesh(*borders, values, cmap=_SHADES, norm=norm, rasterized=True)
            bar = axes.figure.colorbar(mesh, ax=axes, pad=0.02).long_axis
            if panel.scale is _Scale.STEP_COUNTS:
                bar.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
                bar.set_major_formatter(ScalarFormatter())
                bar.set_minor_formatter(NullFormatter())
            elif panel.scale is _Scale.EXPONENTS:
                style.powers_of_ten(bar)
        if grid.edge is not None:
            axes.plot(grid.edge[self._rows], self._momenta, **_EDGE)
        if grid.best:
            axes.plot(grid.best.lr, grid.best.momentum, **_STAR)

    def _draw_curve(self, axes: Axes, panel: _Panel) -> None:
        grid = self._grid
        (values,) = self._values(panel)
        (colour,) = colours([grid.method])
        axes.plot(self._lrs, values, "o-", color=colour, markersize=4)
        if panel.has_value.any():
            low, high = values.min(), values.max()
            margin = 0.05 * (high - low if high > low else 1)
            axes.set_ylim(low - margin, high + margin)
            if panel.scale is _Scale.EXPONENTS:
                style.powers_of_ten(axes.yaxis)
        if grid.edge is not None:
            axes.axvline(grid.edge[0], **_EDGE)
        if grid.best:
            nearest_column = np.argmin(np.abs(grid.lr - grid.best.lr))
            axes.plot(grid.best.lr, panel.values[0, nearest_column], **_STAR)

    def _values(self, panel: _Panel) -> Any:
        return np.ma.masked_array(panel.values, ~panel.has_value)[self._in_order]


def _borders(centres: Floats) -> Floats:
    """Halfway between neighbours, and as far again beyond the first and the last."""
    if len(centres) == 1:
        half = (abs(centres[0]) or 1) / 2
        return np.array([centres[0] - half, centres[0] + half])
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])


def _key(grid: Sweep, shows_outcome: Mask) -> dict[str, Artist]:
    """A sample of each colour and mark in the figure, by its meaning."""
    key: dict[str, Artist] = {}
    for outcome in Outcome:
        if ((grid.outcomes == outcome) & shows_outcome).any():
            key[_ENDINGS[outcome]] = Patch(color=OUTCOME_COLOURS[outcome])
    if grid.edge is not None and grid.curvature is not None:
        key[f"theory's edge at curvature {number(grid.curvature, 4)}"] = Line2D([], [], **_EDGE)
    if best := grid.best:
        merit = "lowest loss" if best.steps_to_settle is None else "best"
        settings = f"step size {number(best.lr)}"
        if grid.rule.uses_momentum:
            settings += f", momentum {number(best.momentum)}"
        key[f"{merit}: {settings}"] = Line2D([], [], **_STAR)
    elif not grid.failed.all():
        key["no setting can be relied on"] = Patch(color="none")
    return key
