"""What the loss is and can do, and its values over the view: along a line, or over a plane."""

from typing import TypedDict

import numpy as np

from ravine.lab.model.scenario import Range
from ravine.lab.model.scene import Scene
from ravine.lab.model.wire import Column
from ravine.lab.views.abilities import Abilities, abilities
from ravine.objectives.objective import Floats
from ravine.render.scale import widened
from ravine.wording import typeset_formula

CURVE_POINTS = 700
PLANE_POINTS = 40_000
WIDEST = 2.2
"""The page draws a plane from square to this many times as wide as tall."""
# Where one value is costly, the grid is coarser: this many numbers are read for one picture.
_WORK = 5e7
_HELD_VALUES_NAMED = 4


class LossSummary(TypedDict):
    reading: str
    abilities: Abilities
    coordinates: list[str]
    """None are listed if none are shown."""
    slice: str | None
    """A caption, if the picture leaves coordinates out."""


class LossGrid(LossSummary):
    is_formula: bool
    """Whether the user typed it, and so may choose which of its names get sliders."""
    asked: tuple[Range, Range]
    view: tuple[Range, Range]
    """The scenario's view is `asked`. The grid covers this larger one."""
    columns: int
    rows: int
    losses: Column
    """Row by row from the bottom left, both edges included."""
    minima: list[list[float]]


def landscape(scene: Scene) -> LossSummary:
    return ground(scene) if scene.objective.shows_coordinates else introduction(scene)


def introduction(scene: Scene) -> LossSummary:
    loss = scene.objective
    reading = typeset_formula(loss.reading) if loss.reads_as_formula else loss.reading
    if scoring := loss.describe_scoring():
        reading += f", {scoring}"
    return {"reading": reading, "abilities": abilities(scene), "coordinates": [], "slice": None}


def ground(scene: Scene) -> LossGrid:
    objective, axes = scene.objective, scene.axes
    minima = objective.preset.minima or ()
    held = np.array(minima[0], dtype=float) if minima else scene.problem.start
    if len(axes) == 1:
        (across, up), columns, rows = scene.view, CURVE_POINTS, 1
    else:
        across, up = _covered(scene)
        aspect = 1.5 if scene.scenario.stretch else (across[1] - across[0]) / (up[1] - up[0])
        count = min(PLANE_POINTS, _WORK / _cost(scene))
        rows = max(12, round((count / aspect) ** 0.5))
        columns = round(aspect * rows)
    grid = np.meshgrid(np.linspace(*across, columns), np.linspace(*up, rows))
    points = np.repeat(held[:, None], columns * rows, axis=1)
    points[axes] = np.reshape(grid, (2, -1))[: len(axes)]
    return {
        **introduction(scene),
        "coordinates": list(scene.coordinates),
        "is_formula": False,
        "asked": scene.view,
        "view": (across, up),
        "columns": columns,
        "rows": rows,
        "losses": objective.values(points),
        "minima": [[minimum[axis] for axis in axes] for minimum in minima],
        "slice": _slice_label(scene, held) if len(held) > 2 else None,
    }


def _covered(scene: Scene) -> tuple[Range, Range]:
    """All that a window of any shape shows around the view, so that one answer serves them all."""
    if scene.scenario.stretch:
        return scene.view
    left, right = widened(scene.view, WIDEST)[0].tolist()
    bottom, top = widened(scene.view, 1)[1].tolist()
    return (left, right), (bottom, top)


def _cost(scene: Scene) -> int:
    """Of one value, in numbers read. A quadratic has no need to read its examples."""
    loss = scene.objective
    examples = 0 if loss.is_quadratic else loss.example_count or 0
    return examples + 20 * scene.problem.dimension


def _slice_label(scene: Scene, held: Floats) -> str:
    others = [axis for axis in range(len(held)) if axis not in scene.axes]
    if len(others) <= _HELD_VALUES_NAMED and not scene.tunes_each_method:
        where = ", ".join(f"{scene.coordinates[axis]} = {held[axis]:.4g}" for axis in others)
    else:
        noun = "weights" if scene.tunes_each_method else "coordinates"
        place = "minimum" if scene.objective.preset.minima else "start"
        where = f"the other {noun} held at the {place}"
    return f"A slice with {where}; the paths are projected onto it."
