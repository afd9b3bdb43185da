"""Each method's curves so far, and a picture of what it has learnt by each frame."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ravine.engine.methods import MethodEntry
from ravine.engine.run import Run
from ravine.engine.sheet import frames
from ravine.engine.work import Work
from ravine.lab.model.scene import Scene
from ravine.lab.model.wire import Bytes, Column
from ravine.lab.views import alarms, paths
from ravine.objectives.objective import Floats


class TrainingRun(paths.AnyRun):
    metrics: dict[str, Column]
    """By name, what the loss measures besides itself."""
    scored: list[int] | None
    """The updates at which it was scored, unless that is all of them. The values between those
    only join them with straight lines."""
    frames: list[int]
    pictures: list[Bytes]
    """One for each update in `frames`. There are none if the loss has no picture."""


class _Pictured(NamedTuple):
    run: Run
    pictures: dict[int, Bytes]


_frames = lru_cache(maxsize=8)(frames)


def at_frames(run: Run) -> dict[int, Floats]:
    """By step, its position at each frame that it has reached."""
    rows = np.flatnonzero(np.isin(run.kept_steps, _frames(run.problem.steps)))
    steps = run.kept_steps[rows].tolist()
    # Another thread may be taking the run further, and writing its next rows.
    return {
        step: run.positions[row] for step, row in zip(steps, rows, strict=True) if step <= run.steps
    }


def runs(scene: Scene) -> Work[list[TrainingRun]]:
    method_summaries = paths.method_summaries(scene)
    for so_far in scene.for_each_method("pictures", partial(_pictured, scene)):
        yield [_described(method_summaries[key], *pictured) for key, pictured in so_far.items()]


def _pictured(scene: Scene, entry: MethodEntry) -> Work[_Pictured]:
    pictures: dict[int, Bytes] = {}
    for run in scene.run_so_far(entry):
        for step, position in at_frames(run).items():
            if step not in pictures and (picture := scene.picture(position)) is not None:
                pictures = pictures | {step: picture}
                yield _Pictured(run, pictures)
        yield _Pictured(run, pictures)


def _described(summary: paths.MethodSummary, run: Run, pictures: dict[int, Bytes]) -> TrainingRun:
    def by_update(values: Floats) -> Floats:
        if len(values) == run.steps + 1:
            return values
        return np.interp(np.arange(run.steps + 1), run.scored_steps, values)

    calls = paths.calls(run)
    if calls and calls["gradients"] is not None:
        calls["gradients"] = by_update(calls["gradients"])
    return {
        **summary,
        "steps": run.steps,
        "outcome": run.outcome,
        "reason": run.reason,
        "alarm": alarms.training_alarm(run),
        "max_lr": None,
        "restarts": [],
        "calls": calls,
        "losses": by_update(run.losses),
        "metrics": {name: by_update(values) for name, values in run.metrics.items()},
        "scored": run.scored_steps.tolist() if run.objective.snapshot_count else None,
        "frames": list(pictures),
        "pictures": list(pictures.values()),
    }
