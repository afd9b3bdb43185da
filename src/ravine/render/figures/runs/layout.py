"""Where on a slide each panel of a figure of runs goes."""

import math
from collections.abc import Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from ravine.render.figures.runs.panels import Panel, Shape

Placed = list[tuple[Panel, Axes]]

_TILES_IN_A_ROW = 6
_CHARTS_IN_A_LINE = 3
_MAP_WIDTH, _CHART_WIDTH = 3, 2


def lay_out(figure: Figure, panels: Sequence[Panel], stack_charts: bool, same_axis: bool) -> Placed:
    """Tiles go above the other panels. Those stand in one row, unless charts are stacked, as they
    are beside a surface. If they all run along the `same_axis`, only the lowest labels it."""
    tiles = [panel for panel in panels if panel.shape is Shape.TILE]
    others = [panel for panel in panels if panel.shape is not Shape.TILE]
    stack_charts |= any(panel.shape is Shape.SURFACE for panel in others)
    place_others = (
        partial(_maps_beside_charts, same_axis=same_axis) if stack_charts else _in_one_row
    )
    if not tiles:
        return place_others(figure, figure.add_gridspec()[0], others)

    tile_rows = math.ceil(len(tiles) / _TILES_IN_A_ROW)
    if not others:
        return _in_rows(figure, figure.add_gridspec()[0], tiles, tile_rows)
    halves = figure.add_gridspec(2, height_ratios=[0.2 + tile_rows, 1])
    return _in_rows(figure, halves[0], tiles, tile_rows) + place_others(figure, halves[1], others)


def _in_rows(figure: Figure, area: SubplotSpec, panels: Sequence[Panel], rows: int) -> Placed:
    cells = area.subgridspec(rows, math.ceil(len(panels) / rows))
    return [(panel, figure.add_subplot(cells[index])) for index, panel in enumerate(panels)]


def _in_one_row(figure: Figure, area: SubplotSpec, panels: Sequence[Panel]) -> Placed:
    return _in_rows(figure, area, panels, rows=1)


def _maps_beside_charts(
    figure: Figure, area: SubplotSpec, panels: Sequence[Panel], same_axis: bool
) -> Placed:
    """The maps side by side, and the charts in a grid at their right."""
    maps = [panel for panel in panels if panel.shape is not Shape.CHART]
    charts = [panel for panel in panels if panel.shape is Shape.CHART]
    if maps:
        rows = max(1, min(len(charts), _CHARTS_IN_A_LINE))
    else:
        rows = math.ceil(len(charts) / _CHARTS_IN_A_LINE)
    chart_columns = math.ceil(len(charts) / rows)
    widths = [_MAP_WIDTH] * len(maps) + [_CHART_WIDTH] * chart_columns
    cells = area.subgridspec(rows, len(widths), width_ratios=widths)

    placed = []
    for column, panel in enumerate(maps):
        projection = "3d" if panel.shape is Shape.SURFACE else None
        placed.append((panel, figure.add_subplot(cells[:, column], projection=projection)))
    for index, panel in enumerate(charts):
        row, column = divmod(index, chart_columns)
        axes = figure.add_subplot(cells[row, len(maps) + column])
        has_chart_below = index + chart_columns < len(charts)
        if has_chart_below and same_axis:
            axes.tick_params(labelbottom=False)
            axes.xaxis.label.set_visible(False)
        placed.append((panel, axes))
    return placed
