"""A loss on a grid as shaded bands."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap
from matplotlib.contour import ContourSet
from matplotlib.ticker import MaxNLocator

from ravine.objectives.objective import Floats
from ravine.render.figures import style

_PALE = LinearSegmentedColormap.from_list("pale", ["#b7d2d0", "#f8f8f2"])
_DEEP = LinearSegmentedColormap.from_list("deep", ["#4f8783", "#c9dcd9", "#f8f8f2"])


def draw_quantile_levels(axes: Axes, x: Floats, y: Floats, losses: Floats) -> None:
    """Levels at quantiles, closer at the low end, show a valley's floor as well as its walls."""
    finite = losses[np.isfinite(losses)]
    if not finite.size:
        return
    levels = np.unique(np.quantile(finite, np.linspace(0, 1, 17) ** 1.8))
    if len(levels) > 2:
        _draw_bands(axes, x, y, losses, levels, _PALE)


def draw_logarithmic_levels(axes: Axes, x: Floats, y: Floats, losses: Floats) -> None:
    """Levels on a log scale, with a colour bar, let valleys' depths be compared."""
    least_positive = np.min(losses[losses > 0], initial=1)
    exponents = np.log10(np.maximum(losses, least_positive))
    finite = exponents[np.isfinite(exponents)]
    if not finite.size or finite.min() == finite.max():
        return
    levels = np.array(MaxNLocator(16, steps=[1, 2, 5]).tick_values(finite.min(), finite.max()))
    bands = _draw_bands(axes, x, y, exponents, levels, _DEEP)
    bar = axes.inset_axes((1.02, 0, 0.03, 1))
    axes.figure.colorbar(bands, cax=bar)
    style.round_numbers(bar.yaxis)
    bar.tick_params(labelsize=11)


def _draw_bands(
    axes: Axes, x: Floats, y: Floats, heights: Floats, levels: Floats, shades: Colormap
) -> ContourSet:
    bands = axes.contourf(x, y, heights, levels, colors=shades(np.linspace(0, 1, len(levels) - 1)))
    axes.contour(x, y, heights, levels[1:-1], colors="#93aeab", linewidths=0.5, linestyles="-")
    return bands
