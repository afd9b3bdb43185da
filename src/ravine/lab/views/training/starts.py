"""The same race from the start that each of many seeds draws."""

from dataclasses import replace
from functools import partial
from typing import TypedDict

import numpy as np

from ravine.engine import limits, methods
from ravine.engine.loop.sweep_kernel import ensemble
from ravine.engine.methods import MethodEntry
from ravine.engine.work import Work
from ravine.lab.model.scene import PROBLEM, Scene
from ravine.lab.model.wire import Bytes

STARTS = 20
_STARTS_TOGETHER = 4
MAX_WORK = 2_000_000
"""Steps × weights."""


class EndScores(TypedDict):
    """None stands for never, or for a loss that is not finite."""

    steps_to_settle: float | None
    loss: float | None
    metrics: dict[str, float | None]
    halfway: float | None
    """The loss halfway between this end and that of the seed before, if there is one."""


class End(EndScores):
    picture: Bytes | None


class MethodEnds(TypedDict):
    method: str
    ends: list[End]
    medians: EndScores | None


class Starts(TypedDict):
    count: int
    target: float | None
    methods: list[MethodEnds]


def check_size(scene: Scene) -> None:
    if scene.objective.snapshot_count:  # Its page starts no such work unless it is asked to.
        return
    work = scene.problem.steps * scene.problem.dimension
    limits.check("steps × weights to train many times over", work, MAX_WORK, "Take fewer steps.")


def starts(scene: Scene) -> Work[Starts]:
    check_size(scene)
    depends = [field for field in PROBLEM if field != "seed"]
    for so_far in scene.for_each_method("ends", partial(_ending, scene), depends):
        yield {"count": STARTS, "target": scene.problem.target, "methods": list(so_far.values())}


def _ending(scene: Scene, entry: MethodEntry) -> Work[MethodEnds]:
    problem, loss = scene.problem, scene.objective
    rule = methods.with_default_settings(problem, entry.rule, entry.settings)
    so_far: MethodEnds = {"method": entry.key, "ends": [], "medians": None}
    previous_x = None
    # An ensemble shares its batches and its noise, which each seed has to draw for itself.
    together = _STARTS_TOGETHER if problem.is_deterministic else 1
    for first in range(0, STARTS, together):
        drawn = np.array([loss.random_start(first + k) for k in range(together)])
        runs = ensemble(replace(problem, seed=first), rule, drawn.T)
        with rule.watched():
            for _ in runs.advancing():
                yield so_far
        ends = list(so_far["ends"])
        for x, settled in zip(runs.x.T, runs.results().steps_to_settle, strict=True):
            measured = loss.metrics(x[:, None])
            ends.append(
                {
                    "steps_to_settle": settled,
                    "loss": measured["losses"][0],
                    "metrics": {name: measured[name][0] for name in loss.metric_names},
                    "halfway": None if previous_x is None else loss.value((previous_x + x) / 2),
                    "picture": scene.picture(x),
                }
            )
            previous_x = x
        so_far = {"method": entry.key, "ends": ends, "medians": _medians(ends)}
    yield so_far


def _medians(ends: list[End]) -> EndScores:
    names = ends[0]["metrics"]
    return {
        "steps_to_settle": _median([end["steps_to_settle"] for end in ends]),
        "loss": _median([end["loss"] for end in ends]),
        "metrics": {name: _median([end["metrics"][name] for end in ends]) for name in names},
        "halfway": _median([end["halfway"] for end in ends]),
    }


def _median(values: list[float | None]) -> float | None:
    known = np.array([value for value in values if value is not None])
    return float(np.median(np.where(np.isnan(known), np.inf, known))) if known.size else None
