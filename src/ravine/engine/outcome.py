"""What became of a run, judged from where it ended. Runs and sweeps share this one judge."""

from dataclasses import dataclass, fields
from enum import IntEnum, StrEnum

import numpy as np
from numpy.typing import NDArray

from ravine import theory
from ravine.engine.curvature import size
from ravine.engine.problem import Problem
from ravine.engine.rest import examine
from ravine.objectives.objective import Floats, Mask, Objective
from ravine.rules import Rule

TOLERANCE = 1e-6
Indices = NDArray[np.intp]


class Outcome(StrEnum):
    CONVERGED = "converged"
    SADDLE = "saddle"
    CYCLING = "cycling"
    DIVERGED = "diverged"
    UNDEFINED = "undefined"
    UNFINISHED = "unfinished"


class Verdict(IntEnum):
    """An outcome with its cause."""

    MOVING = 0
    FLAT = 1
    MINIMUM = 2
    SADDLE = 3
    CYCLE = 4
    OVERFLOW = 5
    UNSTABLE = 6
    FALLING = 7
    RUNAWAY = 8
    UNDEFINED = 9


OUTCOMES = {
    Verdict.MOVING: Outcome.UNFINISHED,
    Verdict.FLAT: Outcome.UNFINISHED,
    Verdict.MINIMUM: Outcome.CONVERGED,
    Verdict.SADDLE: Outcome.SADDLE,
    Verdict.CYCLE: Outcome.CYCLING,
    Verdict.OVERFLOW: Outcome.DIVERGED,
    Verdict.UNSTABLE: Outcome.DIVERGED,
    Verdict.FALLING: Outcome.DIVERGED,
    Verdict.RUNAWAY: Outcome.DIVERGED,
    Verdict.UNDEFINED: Outcome.UNDEFINED,
}


def cycle_window(steps: int) -> int:
    """How many of the last steps are watched for a return to the state just before them."""
    return min(64, max(min(steps, 3), steps // 4))


@dataclass(frozen=True)
class Endings:
    """The last state of n runs. `x` and `v` have shape (d, n), the rest (n,)."""

    x: Floats
    v: Floats
    loss: Floats
    lr: Floats
    momentum: Floats
    stopped: Mask
    """The next position was not finite."""
    nearest: Floats
    stride: Floats
    """Distances Σ|Δx| + Σ|Δv| from the start of the cycle window: the least, and the first."""

    def only(self, runs: Indices) -> "Endings":
        return Endings(*(getattr(self, field.name).take(runs, axis=-1) for field in fields(self)))


def stability_bound(rule: Rule, momentum: Floats) -> Floats:
    """The largest stable lr × curvature. An adaptive rule bounds its own steps."""
    if rule.adaptive:
        return np.full(momentum.shape, np.inf)
    # Alternating growth never triggers a restart: each move is downhill from its lookahead.
    bound: Floats = theory.stability_bound("nesterov" if rule.restarts else rule.name, momentum)
    return bound


@np.errstate(all="ignore")
def judge(problem: Problem, rule: Rule, end: Endings) -> NDArray[np.int8]:
    """A `Verdict` for each run."""
    objective = problem.objective
    verdicts = np.full(len(end.loss), Verdict.MOVING, dtype=np.int8)
    failed = end.stopped | ~np.isfinite(end.loss)
    travel = size(end.x - problem.start[:, None])
    tolerance = TOLERANCE * np.minimum(1, travel) + 1e-10 * size(end.x)
    # Only the part of the velocity that carries over matters: none, for plain descent.
    carried = 1 if rule.adaptive else end.momentum * rule.uses_momentum
    slow = carried * size(end.v) <= tolerance

    if (runs := np.flatnonzero(failed)).size:
        last = end.only(runs)
        probe = rule.probe(last.x, last.v, last.momentum)
        undefined = objective.undefined_at(np.where(np.isfinite(last.loss), probe, last.x))
        verdicts[runs] = np.where(undefined, Verdict.UNDEFINED, Verdict.OVERFLOW)
    if (runs := np.flatnonzero(~failed & (end.loss > problem.first_loss))).size:
        verdicts[runs[end.loss[runs] > 1e50 * (1 + abs(problem.first_loss))]] = Verdict.RUNAWAY
        unstable = _is_unstable(objective, rule, end.only(runs), travel[runs])
        verdicts[runs[unstable]] = Verdict.UNSTABLE
    away = travel > 1 + np.abs(problem.start).max()
    if (runs := np.flatnonzero(~failed & away & (end.loss < problem.first_loss))).size:
        verdicts[runs[_is_falling(objective, end.only(runs), travel[runs])]] = Verdict.FALLING
    returns = (end.nearest <= TOLERANCE * end.stride) & (end.stride > 100 * tolerance)
    verdicts[~failed & returns] = Verdict.CYCLE
    if (runs := np.flatnonzero(~failed & slow & (verdicts == Verdict.MOVING))).size:
        stable_below = stability_bound(rule, end.momentum[runs]) / end.lr[runs]
        rest = examine(objective, problem.start, end.x.take(runs, 1), tolerance[runs], stable_below)
        kinds = [Verdict.MOVING, Verdict.SADDLE, Verdict.FLAT]
        verdicts[runs] = np.select(
            [~rest.stationary, rest.saddle, rest.flat], kinds, Verdict.MINIMUM
        )
    return verdicts


def _is_unstable(objective: Objective, rule: Rule, end: Endings, travel: Floats) -> Mask:
    """Whether a risen loss will go on rising: the step is unstable here, and far out as well.

    That tells divergence from a transient rise, and from bouncing around in ripples.
    """
    bound = stability_bound(rule, end.momentum)
    g = objective.gradients(end.x)
    step = np.where(size(end.v) > 0, end.v, -end.lr * g)
    length = size(step)
    direction = step / length

    def excess(change: Floats, distance: Floats) -> Floats:
        """lr × the mean curvature over `distance`, as a multiple of the stable bound."""
        curvature = (change * direction).sum(axis=0) / (direction * direction).sum(axis=0)
        ratio: Floats = end.lr * curvature / distance / bound
        return ratio

    here = excess(g - objective.gradients(end.x - step), length)
    reach = 1000 * np.maximum(np.maximum(length, travel), 1)
    ahead, behind = (objective.gradients(end.x + sign * reach * direction) for sign in (1, -1))
    far = excess(ahead - behind, 2 * reach)
    quadratic = (np.minimum(here, far) > 1 + 1e-9) & (far < 2 * here)
    explosive = (end.lr * size(g) > 10 * length) & (2 * length > travel) & ~(far <= 1)
    return np.asarray(quadratic | explosive) & (not rule.adaptive)


def _is_falling(objective: Objective, end: Endings, travel: Floats) -> Mask:
    """Whether the loss ahead falls ever more steeply, out to a million times the way so far."""
    direction = end.v / size(end.v)
    slope = (objective.gradients(end.x) * direction).sum(axis=0)
    falling = slope < 0
    for distance in (travel, 1e3 * travel, 1e6 * travel):
        drop = objective.values(end.x + distance * direction) - end.loss
        falling &= drop < 1.1 * distance * slope
    # So far out, the probes themselves overflow.
    return np.asarray(falling | (end.loss < -1e100))
