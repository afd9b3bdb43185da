"""What a loss panel gets for showing a rate: logarithmic steps, and bounds."""

import numpy as np
from matplotlib.axes import Axes

from ravine.render.figures import style
from ravine.render.figures.runs.scene import RunsToDraw

_DASHES = ("-.", ":", (0, (8, 3)), (0, (5, 2, 1, 2, 1, 2)))


def draw_rates(axes: Axes, scene: RunsToDraw, is_logarithmic: bool) -> None:
    """`is_logarithmic` says whether the heights in `axes` are log10 of the losses."""
    if scene.log_log:
        if not is_logarithmic:
            raise ValueError("This loss goes below 0 with no known minimum, so it has no log-log.")
        # Step 0 has no logarithm.
        axes.set_xlim(0.9, 1.15 * max(2, *(scene.effort(run)[-1] for run in scene.paths)))
        axes.set_xscale("log", nonpositive="mask")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_formatter("")

    low, high = axes.get_ylim()
    ceiling = high
    for bound, dashes in zip(scene.bounds, _DASHES, strict=False):
        heights = style.drawable(np.log10(bound.values) if is_logarithmic else bound.values)
        label = style.literal(bound.label, 60)
        axes.plot(heights, color=style.MUTED, lw=1.4, ls=dashes, zorder=1.9, label=label)
        ceiling = np.nanmax(heights[1:] + 0.03 * (high - low), initial=ceiling)
    if scene.bounds:
        # The frame grows to hold the bounds, but by no more than its own height.
        axes.set_ylim(low, min(ceiling, high + (high - low)))
