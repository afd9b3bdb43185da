"""The loss around the runs: the sheet that they are drawn on, and the curvature."""

from functools import partial
from typing import TypedDict

import numpy as np

from ravine.engine.curvature import sharpness
from ravine.engine.ground import curvature_steps, sampled_rows, surveying
from ravine.engine.methods import MethodEntry
from ravine.engine.paths import point_at
from ravine.engine.sheet import frames
from ravine.engine.work import Work, wait_for
from ravine.lab.model.scenario import Range
from ravine.lab.model.scene import RUNS, Scene
from ravine.lab.model.wire import Column, Columns
from ravine.render.wording.runs import flies_off

_COLUMNS, _ROWS = 96, 64


class FoundPlane(TypedDict):
    share: float
    """Of the paths' movement, the part that lies within the plane."""
    view: tuple[Range, Range]
    columns: int
    rows: int
    losses: Column
    paths: dict[str, Columns]
    """Across, up, the loss and the update, at each frame that is drawn."""
    remarks: list[str]


class Plane(TypedDict):
    found: FoundPlane | None


def plane(scene: Scene) -> Work[Plane]:
    key = scene.key(RUNS, [entry.rule for entry in scene.methods.values()])
    for found in scene.cache.task("sheet", key, partial(_finding_plane, scene), kept=6):
        yield {"found": found}


def _finding_plane(scene: Scene) -> Work[FoundPlane | None]:
    runs = yield from wait_for(scene.runs_so_far())
    ground = yield from wait_for(surveying(runs, _COLUMNS, _ROWS))
    assert ground
    shown, remarks = {}, []
    if ground.measured:
        remarks.append(
            f"It is interpolated from the paths' own losses and {ground.measured} other places."
        )
    for run, track in zip(runs, ground.tracks, strict=True):
        framed = np.isin(track.steps, run.kept_steps[sampled_rows(run)])
        shown[run.key] = np.vstack([track.places.T, track.losses, track.steps])[:, framed]
        if track.is_cut:
            remarks.append(flies_off(run.label, track.steps[-1]))
    across, up = ground.view.tolist()
    yield {
        "share": ground.share,
        "view": (across, up),
        "columns": _COLUMNS,
        "rows": _ROWS,
        "losses": ground.losses.ravel(),
        "paths": shown,
        "remarks": remarks,
    }


class Curvatures(TypedDict):
    method: str
    frames: list[int]
    tops: Column
    limits: Column
    """The curvature up to which the method is stable, or NaN if theory has none."""


def curvature(scene: Scene) -> Work[list[Curvatures]]:
    for so_far in scene.for_each_method("sharpness", partial(_measuring, scene)):
        yield list(so_far.values())


def _measuring(scene: Scene, entry: MethodEntry) -> Work[Curvatures]:
    tops: dict[int, float] = {}
    limits: list[float] = []

    def so_far() -> Curvatures:
        return {
            "method": entry.key,
            "frames": list(tops),
            "tops": np.array([*tops.values()]),
            "limits": np.array(limits),
        }

    loss, problem = scene.objective, scene.problem
    sampled = problem.snapshot_steps if loss.snapshot_count else frames(problem.steps)
    wanted = curvature_steps(sampled, loss)
    for run in scene.run_so_far(entry):
        for step in np.intersect1d(wanted, run.kept_steps).tolist():
            # Another thread may be taking the run further, and writing its next rows.
            if step not in tops and step <= run.steps:
                tops[step] = sharpness(loss, point_at(run, step))
                limits.append(run.curvature_limit(step))
                yield so_far()
        yield so_far()
