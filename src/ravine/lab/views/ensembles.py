"""The same scenario many times over: from every start, and under many seeds."""

from dataclasses import replace

import numpy as np

from ravine.engine import limits, paths, schedule
from ravine.engine.problem import pose
from ravine.engine.sweep.cells import Batch
from ravine.lab.scene import Pieces, Scene
from ravine.objectives.objective import Floats

STARTS = 400
SEEDS = 50
MAX_SEEDED_VALUES = 10_000
_SEARCH_POINTS = 4001
# A run has come to rest when its position and velocity are within this share of the view.
_AT_REST = 0.01


def basins(scene: Scene) -> Pieces[dict[str, object]]:
    """The minima in view, deepest first, and for each start the one where a method ends."""
    if len(scene.scenario.start) != 1:
        raise ValueError("The map of basins is for a loss of one coordinate.")
    low, high = scene.scenario.view[0]
    line = np.linspace(low, high, _SEARCH_POINTS)
    losses = scene.objective.values(line[None])
    dips = 1 + np.flatnonzero((losses[1:-1] < losses[:-2]) & (losses[1:-1] <= losses[2:]))
    dips = dips[np.argsort(losses[dips], kind="stable")]
    starts = low + (high - low) * (np.arange(STARTS) + 0.5) / STARTS
    ends = {}
    for method in scene.scenario.methods:
        yield
        x, v = _last_state(scene, method, starts)
        # The first column stands for no minimum, and wins unless one is within reach.
        gaps = np.abs(x[:, None] - line[dips]) + np.abs(v[:, None])
        reach = np.full((STARTS, 1), _AT_REST * (high - low))
        ends[method] = np.hstack([reach, np.nan_to_num(gaps, nan=np.inf)]).argmin(axis=1) - 1
    return {"minima": [{"position": line[i], "loss": losses[i]} for i in dips], "ends": ends}


def _last_state(scene: Scene, method: str, starts: Floats) -> tuple[Floats, Floats]:
    _, _, rule, settings = scene.methods[method]
    rule, same = rule.with_settings(**settings), np.ones(len(starts))
    problem = pose(scene.objective, **scene.options | {"target": 0})
    columns = [schedule.expand(name, rule.settings[name], problem.steps) for name in rule.numeric]
    if max(map(len, columns)) > 1:  # A batch takes no schedule.
        ends = []
        for start in starts.tolist():
            scene.progress(0, 1)
            path = paths.walk(replace(problem, given_start=(start,)), rule, columns, False, None)
            ends.append((path.positions[-1, 0], path.velocities[-1, 0]))
        return tuple(np.transpose(ends))
    lr, momentum = (settings.get(name, 0) * same for name in ("lr", "momentum"))
    batch = Batch(problem, rule, lr, momentum, starts[None])
    end = batch.run().end
    return end.x[0], end.v[0]


def seeds(scene: Scene) -> Pieces[list[dict[str, object]]]:
    """Each method's final loss under seeds 0, 1, 2, …, and under how many it alone is lowest."""
    values = scene.scenario.steps * len(scene.scenario.start)
    limits.check("steps × coordinates", values, MAX_SEEDED_VALUES, "Take fewer steps.")
    methods = scene.scenario.methods
    last = []
    for seed in range(SEEDS):
        last.append([run.losses[-1] for run in scene.compare(seed).runs])
        yield
    losses = np.transpose(last)
    ranked = np.where(np.isfinite(losses), losses, np.inf)
    lowest = (ranked == ranked.min(axis=0)) & np.isfinite(losses)
    wins = (lowest & (lowest.sum(axis=0) == 1)).sum(axis=1)
    return [
        {
            "method": method,
            "losses": losses[i],
            "median": np.median(ranked[i]),
            "wins": int(wins[i]),
        }
        for i, method in enumerate(methods)
    ]
