"""The panels that a figure of runs can have. Only here does a figure ask its loss's kind."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from matplotlib.axes import Axes

from ravine.engine.paths import Path
from ravine.objectives import Objective
from ravine.objectives.network import Network
from ravine.render.figures.animation import MovingPart
from ravine.render.figures.runs import boundary, curves, metrics, paths, sheet
from ravine.render.figures.runs.scene import RunsToDraw
from ravine.render.wording.metrics import HELD_OUT, names_of


class Shape(Enum):
    """What kind of room a panel needs."""

    CHART = auto()
    MAP = auto()
    """As tall as the figure."""
    SURFACE = auto()
    """A map in 3D."""
    TILE = auto()
    """One of a row of small squares above the rest."""


class Panel(NamedTuple):
    """What goes in one set of axes."""

    draw: Callable[[Axes, RunsToDraw], list[MovingPart]]
    shape: Shape = Shape.CHART
    marks_target: bool = False
    """If no panel does, the heading gives the target."""


Offer = dict[str, list[Panel]]
"""By the name that a user asks for. Most names stand for one panel, and some for one per run."""


def offered_panels(runs: Sequence[Path]) -> Offer:
    objective = runs[0].objective
    offer = _own_panels(runs)
    if objective.shows_coordinates:
        offer |= {
            "path": [Panel(paths.draw_over_contours, Shape.MAP)],
            "surface": [Panel(paths.draw_over_surface, Shape.SURFACE)],
            "loss": [Panel(curves.draw_losses, marks_target=True)],
            "speed": [Panel(curves.draw_speeds)],
            "position": [Panel(curves.draw_most_moved_coordinate)],
        }
        for index, name in enumerate(objective.coordinate_names(runs[0].positions.shape[1])):
            offer.setdefault(name, [Panel(partial(curves.draw_coordinate, index=index))])
        offer |= _metric_panels(objective, objective.metric_names)
    else:
        offer |= _metric_panels(objective, ["losses", *objective.metric_names])
        offer["path"] = [Panel(sheet.draw_over_sheet, Shape.MAP)]
        offer["surface"] = [Panel(sheet.draw_over_relief, Shape.SURFACE)]
    offer.setdefault("curvature", [Panel(metrics.draw_curvatures)])
    return offer


def default_panels(runs: Sequence[Path], in_user_axes: bool) -> list[str]:
    """In the user's axes a kind's own panels are left out, since they may need one for each run."""
    objective = runs[0].objective
    own = [] if in_user_axes else list(_own_panels(runs))
    if objective.snapshot_count and not in_user_axes:
        return [*own, "path", "surface", "loss", "curvature"]
    if not objective.shows_coordinates:
        return [*own, "loss", "path", "curvature"]
    if runs[0].positions.shape[1] == 1:
        # Every path lies on the same curve, and only time tells them apart.
        return [*own, "path", "position", "loss"]
    return [*own, "path", "loss"]


def _own_panels(runs: Sequence[Path]) -> Offer:
    """Those that only one kind of loss has."""
    objective = runs[0].objective
    if isinstance(objective, Network):
        draw = partial(boundary.draw_boundary, network=objective)
        tiles = [Panel(partial(draw, index=index), Shape.TILE) for index in range(len(runs))]
        return {"boundary": tiles}
    return {}


def _metric_panels(objective: Objective, measured: Sequence[str]) -> Offer:
    """A held-out metric shares a chart with the same metric on the training data, if measured."""
    offer = {}
    for metric in measured:
        in_training = metric.removeprefix(HELD_OUT)
        charted = in_training if in_training in ("losses", *objective.metric_names) else metric
        offer[names_of(charted).column] = [Panel(partial(metrics.draw_metric, metric=charted))]
    return offer
