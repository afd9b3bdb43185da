"""The best setting of a sweep, as advice that a person can type in and rely on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ravine.engine.outcome import OUTCOMES, Cause, Indices, Outcome, has_failed
from ravine.engine.problem import Problem
from ravine.engine.sweep.batches import Cells, run_cells
from ravine.objectives.objective import Floats
from ravine.rules import Rule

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
    return value if float(f"{value:.{digits + 1}g}") == value else float(f"{value:.{digits}g}")


def _trials(lrs: Floats, momenta: Floats, order: Indices) -> Iterator[tuple[int, Floats]]:
    """Ever more cells at a time: the first of them, and their settings as they would be printed."""
    first, seen = 0, set[tuple[float, float]]()
    while len(cells := order[first : 4 * first + 12]):
        pairs = zip(lrs[cells].tolist(), momenta[cells].tolist(), strict=True)
        # Near 1, what matters of a momentum is how far it is from there.
        rounded = dict.fromkeys(
            (_short(lr), _short(mu, 3 + (mu > 0.99) + (mu > 0.999))) for lr, mu in pairs
        )
        if fresh := [pair for pair in rounded if pair not in seen]:
            yield cells[0], np.array(fresh)
        seen.update(fresh)
        first += len(cells)


def choose(problem: Problem, rule: Rule, lrs: Floats, momenta: Floats, cells: Cells) -> Best | None:
    """Cells are tried in order of merit, rounded, with the step size a little off either way.

    If any cell arrived, all of those runs must. Otherwise none may fail, and the lowest loss wins.
    """
    usable = ~has_failed(cells.causes) & (lrs > 0)
    arriving = bool(np.isfinite(cells.steps_to_settle[usable]).any())

    def merit(runs: Cells) -> Floats:
        sound = ~has_failed(runs.causes) & (arriving | (runs.losses < problem.first_loss))
        return np.where(sound, runs.steps_to_settle if arriving else runs.losses, np.inf)

    promise = np.where(usable, merit(cells), np.inf)
    order = np.lexsort((cells.losses, promise))[: np.isfinite(promise).sum()]
    best, to_beat = None, np.inf
    for first, settings in _trials(lrs, momenta, order):
        if promise[first] >= to_beat:
            break
        nudged = np.outer(_NUDGES, settings[:, 0]).ravel()
        runs = run_cells(problem, rule, nudged, np.tile(settings[:, 1], len(_NUDGES)))
        merits = merit(runs).reshape(len(_NUDGES), -1)
        scores = np.where(np.isfinite(merits).all(axis=0), merits[0], np.inf)
        k = np.lexsort((runs.losses[: len(scores)], scores))[0]
        if scores[k] < to_beat:
            reached, settled = (int(n[k]) if np.isfinite(n[k]) else None for n in runs[1:3])
            (lr, momentum), outcome = settings[k].tolist(), OUTCOMES[Cause(runs.causes[k])]
            best = Best(lr, momentum, float(runs.losses[k]), reached, settled, outcome)
            to_beat = scores[k]
    return best
