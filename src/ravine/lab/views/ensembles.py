"""The same scenario many times over: from every start, and under many seeds."""

import math
from typing import TypedDict

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ravine.engine import limits
from ravine.engine.loop.sweep_kernel import ensemble
from ravine.engine.problem import make_problem
from ravine.engine.stationary import (
    is_repeat,
    newton_to_stationary,
)
from ravine.engine.work import Work
from ravine.lab.model.scenario import MAX_STEPS, Range
from ravine.lab.model.scene import Scene
from ravine.lab.model.wire import Column
from ravine.objectives.objective import Floats
from ravine.render.scale import widened

STARTS = {1: (400,), 2: (80, 50)}
"""Across and up, by the number of coordinates."""
_MOST_CALLS_OF_RULES, _COARSEST = 50_000, 10
MAX_MINIMA = 1000
SEEDS = 50
MAX_SEEDED_VALUES = 2 * MAX_STEPS
_SEARCH_POINTS = {1: 4001, 2: 161}
# A run has come to rest when its position and velocity are within this share of the view.
_AT_REST = 0.01


class MinimumInView(TypedDict):
    position: list[float]
    loss: float
    depth: int
    """It counts from 0 for the deepest, and is the same for those that are equally deep."""


class Basins(TypedDict):
    minima: list[MinimumInView]
    view: list[Range]
    columns: int
    ends: dict[str, Column]
    """For each start, row by row from the bottom left: the index of the minimum where the run
    ends, or −1."""


class SeededLosses(TypedDict):
    method: str
    losses: Column
    median: float | None
    wins: int


def basins(scene: Scene) -> Work[Basins | None]:
    """The minima in view, deepest first, and for each start the one where a method ends."""
    d = scene.problem.dimension
    if d not in STARTS:
        raise ValueError("The map of basins is for a loss of one or two coordinates.")
    axes, view = scene.axes, np.array(scene.view[:d])
    if d == 2 and not scene.scenario.stretch:
        columns, rows = STARTS[2]
        view = widened(view, columns / rows)
    low, high = np.transpose(view)[:, axes, None]
    sizes = _affordable(STARTS[d], scene)
    shares = np.meshgrid(*((np.arange(size) + 0.5) / size for size in sizes))
    starts = low + (high - low) * np.reshape(shares, (d, -1))[axes]
    minima, losses = _minima(scene, low, high)
    ends = {}
    # Arrivals are not shown, and a given target spares the search for a default one.
    problem = make_problem(scene.objective, **scene.options | {"target": 0})
    for method, entry in scene.methods.items():
        runs = ensemble(problem, entry.rule.with_settings(**entry.settings), starts)
        with entry.rule.watched():
            for _ in runs.advancing():
                yield None
        ends[method] = _nearest_minimum(runs.x, runs.velocity, minima, high - low)
    # Minima that differ by no more than the search's error are equally deep.
    depths = np.cumsum(np.diff(losses, prepend=losses[:1]) > 1e-5 * np.abs(losses).max(initial=1))
    yield {
        "minima": [
            {"position": point[axes].tolist(), "loss": loss, "depth": int(depth)}
            for point, loss, depth in zip(minima.T, losses, depths, strict=True)
        ],
        "view": view.tolist(),
        "columns": sizes[0],
        "ends": ends,
    }


def _affordable(sizes: tuple[int, ...], scene: Scene) -> list[int]:
    """A coarser grid, if some rules have no trace and so are called for each start in turn."""
    untraced = sum(not entry.rule.trace for entry in scene.methods.values())
    calls = untraced * math.prod(sizes) * scene.scenario.steps
    coarseness = np.clip((calls / _MOST_CALLS_OF_RULES) ** (1 / len(sizes)), 1, _COARSEST)
    return [round(size / coarseness) for size in sizes]


def _nearest_minimum(x: Floats, velocity: Floats, minima: Floats, extent: Floats) -> Floats:
    """For each run, the index of the minimum at which it has come to rest, or −1."""
    if not minima.size:
        return np.full(x.shape[1], -1)
    gaps = np.abs(x[..., None] - minima[:, None]) + np.abs(velocity[..., None])
    shares = np.nan_to_num((gaps / extent[:, None]).max(axis=0), nan=np.inf)
    return np.where(shares.min(axis=1) < _AT_REST, shares.argmin(axis=1), -1)


def _minima(scene: Scene, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The points of a fine grid that are lower than their neighbours, deepest first."""
    objective, d = scene.objective, len(low)
    grid = np.array(np.meshgrid(*np.linspace(low[:, 0], high[:, 0], _SEARCH_POINTS[d]).T))
    ground = objective.values(grid.reshape(d, -1)).reshape(grid.shape[1:])
    around = sliding_window_view(ground, (3,) * d).reshape(-1, 3**d)
    before, here, after = np.split(around, [3**d // 2, 3**d // 2 + 1], axis=1)
    dips = (here < before).all(axis=1) & (here <= after).all(axis=1)
    inside = grid[:, 1:-1] if d == 1 else grid[:, 1:-1, 1:-1]
    points = inside.reshape(d, -1)[:, dips]
    limits.check("minima in view", points.shape[1], MAX_MINIMA, "Zoom in.")
    if d == 2 and points.size:
        # On a grid, a slanting valley's floor is a row of dips. They all lead to one minimum.
        refined = newton_to_stationary(objective, points)
        points = np.where(objective.values(refined) <= here[dips, 0], refined, points)
        in_view = ((low <= points) & (points <= high)).all(axis=0)
        points = points[:, in_view & ~is_repeat(points, 1e-3 * (high - low)[:, 0])]
    losses = objective.values(points)
    order = np.argsort(losses, kind="stable")
    return points[:, order], losses[order]


def seeds(scene: Scene) -> Work[list[SeededLosses] | None]:
    """Each method's final loss under seeds 0, 1, 2, …, and under how many it alone is lowest."""
    values = scene.scenario.steps * scene.problem.dimension
    limits.check("steps × coordinates", values, MAX_SEEDED_VALUES, "Lower Updates.")
    methods = scene.scenario.methods
    last = []
    for seed in range(SEEDS):
        last.append([run.losses[-1] for run in scene.fresh_runs(seed).runs])
        yield None
    losses = np.transpose(last)
    ranked = np.where(np.isfinite(losses), losses, np.inf)
    lowest = (ranked == ranked.min(axis=0)) & np.isfinite(losses)
    wins = (lowest & (lowest.sum(axis=0) == 1)).sum(axis=1)
    yield [
        {
            "method": method,
            "losses": losses[i],
            "median": np.median(ranked[i]),
            "wins": int(wins[i]),
        }
        for i, method in enumerate(methods)
    ]
