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
    return {
        **summary,
        "steps": run.steps,
        "outcome": run.outcome,
        "reason": run.reason,
        "alarm": alarms.training_alarm(run),
        "max_lr": None,
        "restarts": [],
        "calls": paths.calls(run),
        "losses": run.losses,
        "metrics": run.metrics,
        "frames": list(pictures),
        "pictures": list(pictures.values()),
    }
