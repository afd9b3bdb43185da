"""Stability maps for the loss on screen, and each method's best cell."""

import math

import numpy as np

from ravine.engine.sweep import Sweep, sweep
from ravine.lab.scene import Scene
from ravine.lab.views import tables
from ravine.objectives import Formula
from ravine.rules import Method

MAPPED = ("heavy-ball", "nesterov")
SIZE = 128
MAX_COORDINATES = 50
# Cells × steps × coordinates in one map. Past it the grid gets coarser, down to a point.
_COMPILED_WORK, _PYTHON_WORK = 1e9, 2e5
_SMALLEST_SIZE = 8


def _sweep(scene: Scene, method: Method) -> Sweep:
    dimension = len(scene.scenario.start)
    if dimension > MAX_COORDINATES:
        raise ValueError(f"The lab maps up to {MAX_COORDINATES} coordinates. Use `ravine sweep`.")
    work = _COMPILED_WORK if isinstance(scene.objective, Formula) else _PYTHON_WORK
    size = math.isqrt(int(work / (scene.scenario.steps * dimension)))
    size = max(_SMALLEST_SIZE, min(SIZE, size, 4 * SIZE // dimension))
    scene.progress(0, 1)
    return sweep(
        scene.objective, method=method, size=size, progress=scene.progress, **scene.options
    )


def maps(scene: Scene) -> dict[str, object]:
    grids = [_sweep(scene, method) for method in MAPPED]
    return {"target": grids[0].target, "maps": [_described(grid) for grid in grids]}


def _described(grid: Sweep) -> dict[str, object]:
    return {
        "method": grid.method,
        "lr": grid.lr,
        "momentum": grid.momentum,
        "steps_to_settle": grid.steps_to_settle.ravel(),
        "losses": np.where(grid.failed, np.nan, grid.losses).ravel(),
        "edge": grid.edge,
        "best": grid.best and grid.best._asdict(),
        "advice": grid.advice,
    }


def best(scene: Scene) -> dict[str, dict[str, float]]:
    """Each method's best setting, from searches of equal size."""
    scenario = scene.scenario
    if scenario.table:
        return {key: tables.tuned(scene, one.rule, {}) for key, one in scene.methods.items()}
    grids = {key: _sweep(scene, one.rule) for key, one in scene.methods.items()}
    if not any(grid.best for grid in grids.values()):
        raise ValueError(grids[scenario.methods[0]].advice)
    cells = {key: grid.best for key, grid in grids.items()}
    return {key: {"lr": cell.lr, "momentum": cell.momentum} for key, cell in cells.items() if cell}
