"""What every `plot` does with its arguments: which panels, on whose axes, and into which file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ravine import checks, wording
from ravine.display import PlotOptions
from ravine.render.figures import style
from ravine.render.figures.animation import MovingPart, save_gif

_MOST_PANELS = 12


class Plot:
    """One call of `plot`. Make it to check the arguments, then draw and `save` inside `drawing`."""

    figure: Figure

    def __init__(
        self,
        options: PlotOptions,
        offered: Sequence[str],
        default: Sequence[str],
        is_of_runs: bool = False,
        calls_differ: bool | None = None,
    ) -> None:
        """`offered` and `default` are names of panels. Only runs can be animated. `calls_differ`
        says whether any run's gradient calls are not its steps, and is None if none are counted."""
        self._options = options
        self.user_axes = _listed_axes(options.ax)
        """Empty where Ravine makes a slide of its own."""
        if not isinstance(options.title, str | None):
            raise ValueError(f"title must be text, not {options.title!r:.60}.")

        if self.user_axes:
            default = default[: len(self.user_axes)]
        self.panel_names = _checked(default if options.panels is None else options.panels, offered)

        has_loss_chart = is_of_runs and "loss" in self.panel_names
        if (options.log_log or options.bound is not None) and not has_loss_chart:
            raise ValueError("log_log and bound are for the 'loss' panel of a run or a comparison.")
        self.is_by_calls = _is_by_calls(options, calls_differ)
        """Whether the loss is drawn against gradient calls."""

        self.is_gif = False
        if options.path is not None:
            self.is_gif = style.check_format(options.path, is_of_runs) == ".gif"
        if self.is_gif and self.user_axes:
            raise ValueError("A GIF is drawn on a figure of its own: leave ax out.")

    @contextmanager
    def drawing(self, title: str, subtitle: str, axes_needed: int) -> Iterator[Figure]:
        """The figure to draw on: the one that holds the user's axes, or else a new slide."""
        if self.user_axes and len(self.user_axes) != axes_needed:
            raise ValueError(
                f"ax must hold {axes_needed} for {wording.listing(self.panel_names)}, but holds "
                f"{len(self.user_axes)}. Choose what to draw with panels=."
            )
        if self._options.title is not None:
            subtitle = f"{style.fitted(title, 400, 13)}; {subtitle}"
            title = self._options.title
        with np.errstate(all="ignore"):
            if self.user_axes:
                self.figure = cast(Figure, self.user_axes[0].get_figure(root=True))
                yield self.figure
            else:
                with style.slide(title, subtitle) as self.figure:
                    yield self.figure

    def save(self, moving: Sequence[MovingPart] = (), last_step: int = 0) -> Figure:
        """Writes the file, if one was asked for. Only a GIF uses the arguments."""
        path, title = self._options.path, self._options.title
        if self.user_axes and title is not None:
            first = self.user_axes[0]
            first.set_title("", loc="left")
            first.set_title("", loc="right")
            first.set_title(style.literal(title, 200))
        if path is not None and self.is_gif:
            save_gif(self.figure, moving, last_step, path, self._options.progress)
        else:
            style.save(self.figure, path, is_slide=not self.user_axes)
        return self.figure


def _is_by_calls(options: PlotOptions, calls_differ: bool | None) -> bool:
    if options.against is None:
        return bool(calls_differ) and options.bound is None
    if calls_differ is None:
        raise ValueError("against is for the loss of a run, a comparison or a fit.")
    against = str(options.against).replace("-", "_")
    if against not in ("steps", "gradient_calls"):
        raise ValueError(
            f"against must be 'steps' or 'gradient_calls', not {options.against!r:.40}."
        )
    if against == "gradient_calls" and options.bound is not None:
        raise ValueError("A bound is a formula in the step, so it is drawn only against steps.")
    return against == "gradient_calls"


def _listed_axes(ax: Axes | Sequence[Axes] | None) -> list[Axes]:
    if ax is None:
        return []
    listed = list(np.array(ax, dtype=object).flat)
    if not all(isinstance(axes, Axes) for axes in listed):
        raise ValueError(f"ax takes matplotlib axes, or a list of them, not {ax!r:.60}.")
    return listed


def _checked(panels: str | Sequence[str], offered: Sequence[str]) -> list[str]:
    """The names asked for, each once."""
    is_several = isinstance(panels, Sequence) and not isinstance(panels, str)
    names = list(panels) if is_several else [cast(str, panels)]
    choice = f"Choose from {wording.listing(offered, 9)}."
    if not names:
        raise ValueError(f"panels is empty. {choice}")
    for name in names:
        if name not in offered:
            hint = checks.suggestion(str(name), offered)
            raise ValueError(f"This figure has no panel {name!r:.40}.{hint} {choice}")
    names = list(dict.fromkeys(names))
    if len(names) > _MOST_PANELS:
        raise ValueError(f"A figure holds {_MOST_PANELS} panels, not {len(names):,}.")
    return names
