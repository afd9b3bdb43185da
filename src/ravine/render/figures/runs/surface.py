"""A landscape in relief, on matplotlib's axes in 3D."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import LightSource, LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from ravine.objectives.objective import Floats
from ravine.wording import number, typeset_number

_SHADES = LinearSegmentedColormap.from_list("relief", ["#86b5b4", "#d3e4df", "#fffef6"])
# The proportions of the box around the surface.
_BOX_SIDE, _BOX_HEIGHT = 4, 2
_CELLS_ALONG_SIDE = 60
_Z_LABEL_POINTS = 68
"""How far beyond the axes the z label may reach."""
# In degrees, from the most natural.
_ELEVATIONS, _AZIMUTHS = (36, 44, 52), (-62, -118, -25, -155, 25, 155, 62, 118)


class Relief(NamedTuple):
    grid: Floats
    """Across and up, each in the shape of `losses`."""
    losses: Floats
    names: Sequence[str] = ("", "")
    remark: str = ""
    stretch: bool = False
    is_sheet: bool = False
    """A sheet's heights are logarithmic wherever they can be, as its contours are."""

    @property
    def view(self) -> Floats:
        return self.grid[:, [0, -1], [0, -1]]


class _HeightScale:
    """Height is the loss. Where walls would dwarf the valley, it is log10(loss + shift)."""

    def __init__(self, finite_losses: Floats, prefers_logarithm: bool) -> None:
        sample = finite_losses if finite_losses.size else np.zeros(1)
        lowest, valley, median, highest = np.quantile(sample, [0, 0.03, 0.5, 1])
        # It puts the lowest loss about as far above 0 as the valley is deep, and has one digit.
        self._shift = float(number(valley - 2 * lowest, 1))
        has_steep_walls = highest - lowest > 12 * (median - lowest)
        self._is_logarithmic = has_steep_walls and lowest + self._shift > 0
        if prefers_logarithm and lowest > 0:
            self._shift, self._is_logarithmic = 0, True
        if highest == lowest:
            highest = lowest + 1
        self.bottom, self.top = self.heights(np.array([lowest, highest]))

    def heights(self, losses: Floats) -> Floats:
        return np.log10(losses + self._shift) if self._is_logarithmic else losses

    @property
    def label(self) -> str:
        if not self._is_logarithmic:
            return "loss"
        if not self._shift:
            return "log₁₀(loss)"
        sign = "−" if self._shift < 0 else "+"
        return f"log₁₀(loss {sign} {typeset_number(abs(self._shift))})"


def draw_surface(axes: Any, land: Relief) -> Callable[[Floats], Floats]:
    """Draws the surface, and returns the function that gives the heights of losses."""
    sorted_losses = np.sort(land.losses[np.isfinite(land.losses)])
    scale = _HeightScale(sorted_losses, land.is_sheet)
    stride = max(1, len(land.losses) // _CELLS_ALONG_SIDE)
    x, y = land.grid[:, ::stride, ::stride]
    losses = land.losses[::stride, ::stride]
    heights = scale.heights(losses)
    relative_heights = np.nan_to_num((heights - scale.bottom) / (scale.top - scale.bottom))

    # Shaded by rank, so that the floor has shades as well as the walls, and then lit from one side.
    ranks = np.searchsorted(sorted_losses, losses) / max(1, sorted_losses.size)
    light = LightSource(315, 55).hillshade(relative_heights, vert_exag=25)
    colours = _SHADES(np.sqrt(ranks))[..., :3] * (0.85 + 0.15 * light[..., None])
    faces = {"facecolors": colours, "shade": False, "linewidth": 0.3, "rasterized": True}
    axes.plot_surface(x, y, heights, rstride=1, cstride=1, **faces)
    wires = {"color": "#5f8583", "linewidth": 0.45, "alpha": 0.6}
    axes.plot_wireframe(x, y, heights, rstride=3, cstride=3, **wires)
    _label_axes(axes, land, scale)

    spans = np.ones(2) if land.stretch else np.ptp(land.view, axis=1)
    width, depth = _BOX_SIDE * spans / spans.max()
    elevation, azimuth = _viewpoint(relative_heights * _BOX_HEIGHT, width, depth)
    axes.view_init(elevation, azimuth)
    _leave_room_for_z_label(axes, azimuth)
    axes.set_box_aspect([width, depth, _BOX_HEIGHT], zoom=1.04)
    axes.computed_zorder = False  # So that the paths are drawn on top.
    return scale.heights


def _label_axes(axes: Any, land: Relief, scale: _HeightScale) -> None:
    axes.set(xlim=land.view[0], ylim=land.view[1], zlim=(scale.bottom, scale.top))
    axes.set(xlabel=land.names[0], ylabel=land.names[1], zlabel=scale.label)
    axes.zaxis.labelpad = 10  # Or it touches a tick of three digits.
    axes.text2D(
        0.5, -0.04, land.remark, transform=axes.transAxes, ha="center", va="top", size="small"
    )
    for axis, ticks in ((axes.xaxis, 5), (axes.yaxis, 5), (axes.zaxis, 4)):
        axis.set_pane_color((1, 1, 1, 0))
        axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10], prune="both"))


def _leave_room_for_z_label(axes: Any, azimuth: int) -> None:
    """matplotlib's layout overlooks the labels of 3D axes, but not a blank text in their place."""
    is_on_right = azimuth % 180 > 90
    edge, offset = (1, _Z_LABEL_POINTS) if is_on_right else (0, -_Z_LABEL_POINTS)
    axes.annotate(" ", (edge, 0.5), (offset, 0), "axes fraction", "offset points", ha="center")


def _viewpoint(heights: Floats, width: float, depth: float) -> tuple[int, int]:
    """The elevation and azimuth from which little of the surface faces away and hides the rest.

    That matters since the paths are drawn on top. The arguments are in the box's units.
    """
    rows, columns = heights.shape
    slope_y, slope_x = np.gradient(heights, depth / (rows - 1), width / (columns - 1))
    viewpoints = list(product(_ELEVATIONS, _AZIMUTHS))
    penalties = []
    for rank, viewpoint in enumerate(viewpoints):
        elevation, azimuth = np.radians(viewpoint)
        rise_toward_viewer = slope_x * np.cos(azimuth) + slope_y * np.sin(azimuth)
        hidden = np.maximum(0, rise_toward_viewer - 0.7 * np.tan(elevation)).mean()
        penalties.append(hidden + 0.0006 * rank)  # Among equals, the more natural wins.
    return viewpoints[np.argmin(penalties)]
