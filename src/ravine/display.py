"""How a result shows itself. Only this module reaches up to `render`, and only when called."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


# By the result's class. They are named and not imported, so that nothing loads until it is shown.
_FIGURES = {
    "Run": "ravine.render.figures.runs.figure:plot_runs",
    "Comparison": "ravine.render.figures.runs.figure:plot_runs",
    "Paths": "ravine.render.figures.runs.figure:plot_paths",
    "Sweep": "ravine.render.figures.sweep:plot_sweep",
    "Fit": "ravine.render.figures.fit:plot_fit",
    "Plan": "ravine.render.figures.training.plan:plan_figure",
    "Monitor": "ravine.render.figures.training.monitor:monitor_figure",
}
_TEXTS = {
    "Comparison": "ravine.render.terminal.runs:comparison_text",
    "Paths": "ravine.render.terminal.runs:paths_text",
    "Fit": "ravine.render.terminal.fit:fit_text",
}


def _renderer(renderers: Mapping[str, str], result: object) -> Callable[..., Any]:
    """The function that shows this result. A user's subclass is shown as its base is."""
    from pkgutil import resolve_name

    class_names = [cls.__name__ for cls in type(result).__mro__]
    known = next(name for name in class_names if name in renderers)
    function: Callable[..., Any] = resolve_name(renderers[known])
    return function


class PlotOptions(NamedTuple):
    """The arguments of `Charted.plot`, which describes them."""

    path: str | Path | None
    title: str | None
    panels: str | Sequence[str] | None
    stretch: bool
    ax: "Axes | Sequence[Axes] | None"
    progress: Callable[[int, int], None] | None
    log_log: bool
    bound: str | Sequence[str] | None
    against: str | None


class Drawn:
    """A result with one fixed figure."""

    def plot(self, path: str | Path | None = None) -> "Figure":
        """Draw it, and save it if given a PNG, SVG or PDF path."""
        figure: Figure = _renderer(_FIGURES, self)(self, path)
        return figure


class Charted:
    """A result whose figure has panels to choose from."""

    def plot(
        self,
        path: str | Path | None = None,
        *,
        title: str | None = None,
        panels: str | Sequence[str] | None = None,
        stretch: bool = False,
        log_log: bool = False,
        bound: str | Sequence[str] | None = None,
        against: str | None = None,
        ax: "Axes | Sequence[Axes] | None" = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> "Figure":
        """Draw it as a 16:9 slide, and return the matplotlib figure.

        Args:
            path: Where to save it, as PNG, SVG or PDF. Runs can also be an animated GIF.
            title: Plain text, in place of the loss's formula. "" leaves the heading out.
            panels: What to draw.
                Runs: "path", "surface", "loss", "speed", "position", "curvature" or a coordinate.
                Runs on a network: "boundary", "loss", "accuracy", "path", "surface", "curvature".
                Runs or paths of a PyTorch model: "path", "surface", "loss", "curvature".
                A sweep: "steps", "loss". A fit: "loss", "rare" or a rare feature's name.
            stretch: Let the runs' view fill a "path" or "surface" panel, in place of one scale.
            log_log: Give the runs' "loss" panel logarithmic steps too, so that 1/k² is a line.
            bound: A formula in the step k, or a list of them, to draw in the runs' "loss" panel.
            against: What the loss of runs or a fit is drawn against: "steps" or "gradient_calls".
                By default, gradient calls if those differ from the steps, and there is no bound.
            ax: Your own axes to draw in, one for each panel. "surface" needs projection="3d".
            progress: Called with the frames of a GIF that are done, and their number.
        """
        options = PlotOptions(path, title, panels, stretch, ax, progress, log_log, bound, against)
        figure: Figure = _renderer(_FIGURES, self)(self, options)
        return figure


class Reported(Charted):
    """A result that also prints as the command line's report."""

    def __repr__(self) -> str:
        return str(_renderer(_TEXTS, self)(self))
