"""What became of a run, judged from where it ended. Runs and sweeps share this one judge."""

from dataclasses import dataclass, fields
from enum import IntEnum, StrEnum

import numpy as np
from numpy.typing import NDArray

from ravine import theory
from ravine.engine.curvature import spectra
from ravine.engine.problem import Problem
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
    UNDEFINED = 8


OUTCOMES = {
    Verdict.MOVING: Outcome.UNFINISHED,
    Verdict.FLAT: Outcome.UNFINISHED,
    Verdict.MINIMUM: Outcome.CONVERGED,
    Verdict.SADDLE: Outcome.SADDLE,
    Verdict.CYCLE: Outcome.CYCLING,
    Verdict.OVERFLOW: Outcome.DIVERGED,
    Verdict.UNSTABLE: Outcome.DIVERGED,
    Verdict.FALLING: Outcome.DIVERGED,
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


def _size(vectors: Floats) -> Floats:
    size: Floats = np.abs(vectors).max(axis=0)
    return size


@np.errstate(all="ignore")
def judge(problem: Problem, rule: Rule, end: Endings) -> NDArray[np.int8]:
    """A `Verdict` for each run."""
    objective = problem.objective
    verdicts = np.full(len(end.loss), Verdict.MOVING, dtype=np.int8)
    failed = end.stopped | ~np.isfinite(end.loss)
    travel = _size(end.x - problem.start[:, None])
    tolerance = TOLERANCE * np.minimum(1, travel) + 1e-10 * _size(end.x)
    slow = _size(end.v) <= tolerance
    moving = ~failed & ~slow

    if (runs := np.flatnonzero(failed)).size:
        last = end.only(runs)
        probe = rule.probe(last.x, last.v, last.momentum)
        undefined = objective.undefined_at(np.where(np.isfinite(last.loss), probe, last.x))
        verdicts[runs] = np.where(undefined, Verdict.UNDEFINED, Verdict.OVERFLOW)
    if (runs := np.flatnonzero(~failed & (end.loss > problem.first_loss))).size:
        verdicts[runs[_is_unstable(objective, rule, end.only(runs), travel[runs])]] = (
            Verdict.UNSTABLE
        )
    away = travel > 1 + np.abs(problem.start).max()
    if (runs := np.flatnonzero(moving & away & (end.loss < problem.first_loss))).size:
        verdicts[runs[_is_falling(objective, end.only(runs), travel[runs])]] = Verdict.FALLING
    returns = (end.nearest <= TOLERANCE * end.stride) & (end.stride > 100 * tolerance)
    verdicts[~failed & returns] = Verdict.CYCLE
    if (runs := np.flatnonzero(~failed & slow & (verdicts == Verdict.MOVING))).size:
        fell = end.loss[runs] < problem.first_loss
        verdicts[runs] = _resting_places(objective, end.x.take(runs, 1), tolerance[runs], fell)
    return verdicts


def _is_unstable(objective: Objective, rule: Rule, end: Endings, travel: Floats) -> Mask:
    """Whether a risen loss will go on rising: the step is unstable here, and far out as well.

    That tells divergence from a transient rise, and from bouncing around in ripples.
    """
    if rule.adaptive:
        return np.zeros(len(travel), dtype=bool)
    # Alternating growth never triggers a restart: each move is downhill from its lookahead.
    bound = theory.stability_bound("nesterov" if rule.restarts else rule.name, end.momentum)
    g = objective.gradients(end.x)
    step = np.where(_size(end.v) > 0, end.v, -end.lr * g)
    length = _size(step)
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
    explosive = (end.lr * _size(g) > 10 * length) & (2 * length > travel) & ~(far <= 1)
    return np.asarray(quadratic | explosive)


def _is_falling(objective: Objective, end: Endings, travel: Floats) -> Mask:
    """Whether the loss ahead falls ever more steeply, out to a million times the way so far."""
    direction = end.v / _size(end.v)
    slope = (objective.gradients(end.x) * direction).sum(axis=0)
    falling = slope < 0
    for distance in (travel, 1e3 * travel, 1e6 * travel):
        drop = objective.values(end.x + distance * direction) - end.loss
        falling &= drop < 1.1 * distance * slope
    # So far out, the probes themselves overflow.
    return np.asarray(falling | (end.loss < -1e100))


def _resting_places(
    objective: Objective, x: Floats, tolerance: Floats, fell: Mask
) -> NDArray[np.int8]:
    """Verdicts for runs that hardly move.

    A small gradient proves nothing on a plateau. A run has arrived only when Newton's estimate
    of the distance left, gradient ÷ curvature, is within the tolerance in every direction.
    """
    verdicts = np.full(len(tolerance), Verdict.MOVING, dtype=np.int8)
    g = objective.gradients(x)
    # A cheap first test: near a stationary point, a tiny move changes the gradient entirely.
    nudge = 2 * len(x) * tolerance * np.nan_to_num(g / _size(g))
    runs = np.flatnonzero(2 * _size(objective.gradients(x - nudge) - g) >= _size(g))
    if not runs.size:
        return verdicts
    x, g, tolerance = x.take(runs, 1), g.take(runs, 1), tolerance[runs]

    # Neighbouring cells of a sweep mostly rest in one place, which is examined once.
    boxes = np.round(x / max(tolerance.min(), 1e-300))
    is_first = np.append(True, (boxes[:, 1:] != boxes[:, :-1]).any(axis=0))
    place = np.cumsum(is_first) - 1
    places = x[:, is_first]
    curvatures, directions = spectra(objective, places)
    top = np.abs(curvatures).max(axis=1)
    stiffness = np.abs(curvatures) + 1e-10 * top[:, None]
    slopes = np.einsum("ndk,dn->kn", directions.take(place, 0), g)
    arrived = (np.abs(slopes) <= stiffness.T.take(place, 1) * tolerance).all(axis=0)

    saddle = (curvatures[:, 0] < -1e-3 * top) | _has_way_down(objective, places, directions, top)
    kinds = np.where(saddle, Verdict.SADDLE, Verdict.MINIMUM)[place]
    kinds[(top == 0)[place] & ~fell[runs] & (kinds == Verdict.MINIMUM)] = Verdict.FLAT
    verdicts[runs[arrived]] = kinds[arrived]
    return verdicts


def _has_way_down(objective: Objective, x: Floats, directions: Floats, top: Floats) -> Mask:
    """Finds the saddles that the Hessian misses, as in x³, x² − y⁴ and xyz."""
    flattest = directions[:, :, :3]
    count = flattest.shape[2]
    mixes = np.hstack([np.eye(count), 1 - 2 * np.eye(count), np.ones((count, 1))])
    rays = (flattest @ np.hstack([mixes, -mixes])).transpose(1, 2, 0)

    def slopes(radius: float) -> Floats:
        points = x[:, None] + radius * np.maximum(1, 1e-3 * _size(x)) * rays
        gradients = objective.gradients(points.reshape(len(x), -1)).reshape(rays.shape)
        outward: Floats = (gradients * rays).sum(axis=0)
        return outward

    return np.asarray(((slopes(1e-5) < 0) & (slopes(1e-2) < -1e-10 * top)).any(axis=0))
