"""The best setting of a sweep, as advice that a person can type in and rely on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ravine.engine.loop.arrival import as_count
from ravine.engine.outcome import OUTCOMES, Cause, Indices, Outcome, has_failed
from ravine.engine.problem import Problem
from ravine.engine.sweep.cells import Cells, running_cells
from ravine.engine.work import Work, wait_for
from ravine.objectives.objective import Floats
from ravine.rules import Rule
from ravine.wording import rounded

MARGIN = 0.02
_NUDGES = np.array([1, 1 - MARGIN, 1 - MARGIN / 2, 1 + MARGIN / 2, 1 + MARGIN])


class Best(NamedTuple):
    lr: float
    momentum: float
    loss: float
    steps_to_target: int | None
    steps_to_settle: int | None
    outcome: Outcome


def _short(value: float, digits: int = 3) -> float:
    """Rounded, unless one digit more says it exactly, as for a value that was typed."""
    return value if rounded(value, digits + 1) == value else rounded(value, digits)


def _short_momentum(momentum: float) -> float:
    """Near 1, what matters of a momentum is how far it is from there."""
    if momentum > 0.999:
        return _short(momentum, 5)
    return _short(momentum, 4 if momentum > 0.99 else 3)


def _candidates(lrs: Floats, momenta: Floats, order: Indices) -> Iterator[tuple[int, Floats]]:
    """Ever more cells at a time: the first of them, and their settings as they would be printed."""
    first = 0
    seen: set[tuple[float, float]] = set()
    while first < len(order):
        cells = order[first : 4 * first + 12]
        fresh = []
        for lr, momentum in zip(lrs[cells].tolist(), momenta[cells].tolist(), strict=True):
            printed = _short(lr), _short_momentum(momentum)
            if printed not in seen:
                seen.add(printed)
                fresh.append(printed)
        if fresh:
            yield cells[0], np.array(fresh)
        first += len(cells)


def _best(cells: Cells, k: int, lr: float, momentum: float) -> Best:
    return Best(
        lr=float(lr),
        momentum=float(momentum),
        loss=float(cells.losses[k]),
        steps_to_target=as_count(cells.steps_to_target[k]),
        steps_to_settle=as_count(cells.steps_to_settle[k]),
        outcome=OUTCOMES[Cause(cells.causes[k])],
    )


def choosing(
    problem: Problem, rule: Rule, lrs: Floats, momenta: Floats, cells: Cells
) -> Work[Best | None]:
    """Cells are tried in order of merit, rounded, with the step size a little off either way.

    If any cell arrived, all of those runs must. Otherwise none may fail, and the lowest loss wins.
    """
    usable = ~has_failed(cells.causes) & (lrs > 0)
    any_arrived = bool(np.isfinite(cells.steps_to_settle[usable]).any())

    def cost(runs: Cells) -> Floats:
        if any_arrived:
            return np.where(has_failed(runs.causes), np.inf, runs.steps_to_settle)
        improved = ~has_failed(runs.causes) & (runs.losses < problem.first_loss)
        return np.where(improved, runs.losses, np.inf)

    cell_costs = np.where(usable, cost(cells), np.inf)
    order = np.lexsort((cells.losses, cell_costs))[: np.isfinite(cell_costs).sum()]
    best, best_cost = None, np.inf
    if problem.objective.snapshot_count:  # Each try would be a whole training.
        yield _best(cells, order[0], lrs[order[0]], momenta[order[0]]) if order.size else None
        return
    for first_cell, settings in _candidates(lrs, momenta, order):
        if cell_costs[first_cell] >= best_cost:
            break
        # The runs at the settings themselves come first, and then those at each nudge.
        nudged_lrs = np.outer(_NUDGES, settings[:, 0]).ravel()
        same_momenta = np.tile(settings[:, 1], len(_NUDGES))
        runs = yield from wait_for(running_cells(problem, rule, nudged_lrs, same_momenta), best)
        by_nudge = cost(runs).reshape(len(_NUDGES), -1)
        costs = np.where(np.isfinite(by_nudge).all(axis=0), by_nudge[0], np.inf)
        k = np.lexsort((runs.losses[: len(costs)], costs))[0]
        if costs[k] < best_cost:
            best_cost = costs[k]
            best = _best(runs, k, *settings[k])
    yield best
