"""What became of a run, judged from where it ended. Runs, sweeps and fits share it."""

from dataclasses import dataclass, fields
from enum import IntEnum, StrEnum

import numpy as np
from numpy.typing import NDArray

from ravine import theory
from ravine.engine import cycles
from ravine.engine.curvature import max_abs
from ravine.engine.problem import Problem
from ravine.engine.rest import examine
from ravine.objectives.objective import Floats, Mask, Objective
from ravine.rules import Rule

TOLERANCE = 1e-6
# The sizes of swing at which instability is tested, as multiples of the size of the start.
_SWINGS = 2.0 ** np.arange(-4, 6, 0.5)
Indices = NDArray[np.intp]


class Outcome(StrEnum):
    CONVERGED = "converged"
    SADDLE = "saddle"
    CYCLING = "cycling"
    DIVERGED = "diverged"
    UNDEFINED = "undefined"
    UNFINISHED = "unfinished"


class Cause(IntEnum):
    """An outcome with its cause."""

    MOVING = 0
    FLAT = 1
    """At rest on ground that has no slope and no curvature."""
    MINIMUM = 2
    SADDLE = 3
    CYCLE = 4
    OVERFLOW = 5
    UNSTABLE = 6
    """The loss has risen, and the step is too long for the curvature."""
    FALLING = 7
    """The loss falls without bound."""
    RUNAWAY = 8
    """The loss has grown by a huge factor."""
    UNDEFINED = 9
    PASSING = 10
    """At a stationary point, but its step is unstable there."""
    NO_UPDATE = 11
    """The rule gave no number, though the loss and the gradient exist."""
    UNPROVEN = 12
    """At rest, in too many dimensions to tell a minimum from a saddle."""


OUTCOMES = {
    Cause.MOVING: Outcome.UNFINISHED,
    Cause.PASSING: Outcome.UNFINISHED,
    Cause.UNPROVEN: Outcome.UNFINISHED,
    Cause.FLAT: Outcome.UNFINISHED,
    Cause.MINIMUM: Outcome.CONVERGED,
    Cause.SADDLE: Outcome.SADDLE,
    Cause.CYCLE: Outcome.CYCLING,
    Cause.OVERFLOW: Outcome.DIVERGED,
    Cause.UNSTABLE: Outcome.DIVERGED,
    Cause.FALLING: Outcome.DIVERGED,
    Cause.RUNAWAY: Outcome.DIVERGED,
    Cause.UNDEFINED: Outcome.UNDEFINED,
    Cause.NO_UPDATE: Outcome.UNDEFINED,
}


_FAILED = np.array([OUTCOMES[cause] in (Outcome.DIVERGED, Outcome.UNDEFINED) for cause in Cause])


def has_failed(causes: NDArray[np.int8]) -> Mask:
    return np.asarray(_FAILED[causes])


@dataclass(frozen=True)
class Endings:
    """The last state of n runs. The first three have shape (d, n), the rest (n,)."""

    x: Floats
    v: Floats
    lookahead: Floats
    loss: Floats
    lr: Floats
    momentum: Floats
    stopped: Mask
    """The next position was not finite."""
    period: Floats
    """Of the cycle that it is in, or 0. Infinite for a sweep's cycle that was not measured."""
    stride: Floats
    """The size Σ|Δx| + Σ|Δv| of one step of that cycle."""

    @classmethod
    @np.errstate(all="ignore")
    def of_path(
        cls, rule: Rule, x: Floats, v: Floats, lookahead: Floats, losses: Floats, stopped: bool
    ) -> "Endings":
        """From the last rows of one run."""
        window_rows = cycles.window(len(losses) - 1) + 1
        period, stride = cycles.of_paths(x[-window_rows:, :, None], v[-window_rows:, :, None])
        return cls(
            x=x[-1][:, None],
            v=v[-1][:, None],
            lookahead=np.asarray(lookahead)[..., None],
            loss=np.array([losses[-1]]),
            lr=np.array([float(rule.settings.get("lr") or 0)]),
            momentum=np.array([float(rule.settings.get("momentum") or 0)]),
            stopped=np.array([stopped]),
            period=period,
            stride=stride,
        )

    def only(self, runs: Indices) -> "Endings":
        return Endings(*(getattr(self, field.name).take(runs, axis=-1) for field in fields(self)))


@np.errstate(all="ignore")
def judge(
    problem: Problem, rule: Rule, end: Endings, solved: Mask | None = None
) -> NDArray[np.int8]:
    """A `Cause` for each run. A fit knows its answer, and tells which runs have `solved` it.

    Each test looks only at the runs that it may apply to, and overrules the tests before it.
    """
    objective = problem.objective
    causes = np.full(len(end.loss), Cause.MOVING, dtype=np.int8)
    failed = end.stopped | ~np.isfinite(end.loss)
    if objective.snapshot_count:  # Every other test would spend gradients off the path.
        ceiling = _runaway_growth(problem, rule) * (1 + abs(problem.first_loss))
        causes[end.loss > ceiling], causes[failed] = Cause.RUNAWAY, Cause.OVERFLOW
        return causes
    travel = max_abs(end.x - problem.start[:, None])
    tolerance = TOLERANCE * np.minimum(1, travel) + 1e-10 * max_abs(end.x)

    broken = np.flatnonzero(failed)
    if broken.size:
        rule_may_fail = not rule.family and solved is None
        causes[broken] = _why_failed(objective, end.only(broken), rule_may_fail)

    risen = np.flatnonzero(~failed & (end.loss > problem.first_loss))
    if risen.size:
        ceiling = _runaway_growth(problem, rule) * (1 + abs(problem.first_loss))
        causes[risen[end.loss[risen] > ceiling]] = Cause.RUNAWAY
        # The test takes lr for the step size, which a rule that sees the loss may choose itself.
        if not (rule.bounded or rule.takes_loss):
            unstable = _is_unstable(problem, rule, end.only(risen), travel[risen])
            causes[risen[unstable]] = Cause.UNSTABLE

    if solved is not None:
        causes[solved] = Cause.MINIMUM
        return causes

    is_far = travel > 1 + np.abs(problem.start).max()
    far_below = np.flatnonzero(~failed & is_far & (end.loss < problem.first_loss))
    if far_below.size:
        falling = _is_falling(objective, end.only(far_below), travel[far_below])
        causes[far_below[falling]] = Cause.FALLING

    causes[~failed & (end.period > 0) & (end.stride > 100 * tolerance)] = Cause.CYCLE

    is_slow = _carried_share(rule, end) * max_abs(end.v) <= tolerance
    resting = np.flatnonzero(~failed & is_slow & (causes == Cause.MOVING))
    if resting.size:
        causes[resting] = _where_resting(problem, rule, end.only(resting), tolerance[resting])
    return causes


def _why_failed(objective: Objective, end: Endings, rule_may_fail: bool) -> Indices:
    """The cause, for runs whose loss or next position is not finite."""
    # If the loss is finite, what failed is the gradient, which is taken at the lookahead.
    failed_at = np.where(np.isfinite(end.loss), end.lookahead, end.x)
    undefined = objective.undefined_at(failed_at)
    causes = np.where(undefined, Cause.UNDEFINED, Cause.OVERFLOW)
    if rule_may_fail:
        causes[~undefined & _is_too_small_to_overflow(objective, end)] = Cause.NO_UPDATE
    return causes


def _carried_share(rule: Rule, end: Endings) -> Floats | float:
    """How much of the velocity goes into the next update. Of an unknown rule, assume all."""
    if not rule.family:
        return 1.0
    return end.momentum if rule.uses_momentum else 0.0


def _where_resting(problem: Problem, rule: Rule, end: Endings, tolerance: Floats) -> Indices:
    """The cause, for runs that hardly move."""
    carried = _carried_share(rule, end) * end.v
    drifting = (end.x + 100 * carried != end.x).any(axis=0)
    stable_below = theory.stability_bound(rule, end.momentum) / end.lr
    rest = examine(problem.objective, problem.start, end.x, drifting, tolerance, stable_below)
    return np.select(
        [~rest.stationary, rest.passing, rest.saddle, rest.flat, rest.unproven],
        [Cause.MOVING, Cause.PASSING, Cause.SADDLE, Cause.FLAT, Cause.UNPROVEN],
        Cause.MINIMUM,
    )


def _runaway_growth(problem: Problem, rule: Rule) -> float:
    """By what factor a loss must rise to count as diverged, whatever its curvature says."""
    if problem.objective.preset.runaway:
        return problem.objective.preset.runaway
    if rule.bounded:
        return 1e50
    # Where no theory tells what is stable, a smaller rise has to do.
    if problem.batch_size:
        return 1e6
    return 1e50 if rule.has_stability_bound else 1e12


def _is_too_small_to_overflow(objective: Objective, end: Endings) -> Mask:
    """Whether all that went into the failed update was too small to have overflowed."""
    given = np.vstack([end.x, end.v, end.loss, end.lr, objective.gradients(end.x)])
    return np.asarray((np.abs(given) < 1e30).all(axis=0))


def _is_unstable(problem: Problem, rule: Rule, end: Endings, travel: Floats) -> Mask:
    """Whether a risen loss will go on rising: the step is unstable here, and all the way out.

    That tells divergence from a transient rise, and from bouncing around in ripples.
    """
    objective, bound = problem.objective, theory.stability_bound(rule, end.momentum)
    g = objective.gradients(end.x)
    step = np.where(max_abs(end.v) > 0, end.v, -end.lr * g)
    length = max_abs(step)
    direction = step / length

    def instability(gradient_change: Floats, distance: Floats) -> Floats:
        """lr × the mean curvature over `distance`, as a multiple of the stable bound."""
        along = (gradient_change * direction).sum(axis=0) / (direction * direction).sum(axis=0)
        ratio: Floats = end.lr * along / distance / bound
        return ratio

    here = instability(g - objective.gradients(end.x - step), length)
    reach = 1000 * np.maximum(np.maximum(length, travel), 1)
    ahead = objective.gradients(end.x + reach * direction)
    behind = objective.gradients(end.x - reach * direction)
    far_out = instability(ahead - behind, 2 * reach)

    # With no friction, heavy ball's two roots meet at the limit, and its swings grow even there.
    undamped = (rule.family == "heavy-ball") & (end.momentum == 1)
    limit = np.where(undamped, 1 - 1e-12, 1 + 1e-9)

    # The swings grow steadily, as on a quadratic.
    growing = (np.minimum(here, far_out) > limit) & (far_out < 2 * here)
    # But gentler ground between here and far out may catch them, as on `limit-cycle`.
    middle = end.x - step / 2
    for amplitude in _SWINGS * max(1, np.abs(problem.start).max()):
        runs = np.flatnonzero(growing & (length < 2 * amplitude))
        if runs.size:
            curvature = _mean_curvature(objective, middle[:, runs], amplitude * direction[:, runs])
            growing[runs] = (end.lr / bound)[runs] * curvature > limit[runs]

    # Or each step is many times the last, as on a quartic. Far out, the gradient may then be NaN.
    is_stable_far_out = far_out <= 1
    exploding = (end.lr * max_abs(g) > 10 * length) & (2 * length > travel) & ~is_stable_far_out
    return np.asarray(growing | exploding)


def _mean_curvature(objective: Objective, centres: Floats, swings: Floats) -> Floats:
    """Along the line from centre − swing to centre + swing."""
    change = objective.gradients(centres + swings) - objective.gradients(centres - swings)
    return np.asarray((change * swings).sum(axis=0) / (2 * swings * swings).sum(axis=0))


def _is_falling(objective: Objective, end: Endings, travel: Floats) -> Mask:
    """Whether the loss ahead falls ever more steeply, out to a million times the way so far."""
    direction = end.v / max_abs(end.v)
    slope = (objective.gradients(end.x) * direction).sum(axis=0)
    falling = slope < 0
    for distance in (travel, 1e3 * travel, 1e6 * travel):
        if falling.any():
            drop = objective.values(end.x + distance * direction) - end.loss
            falling &= drop < 1.1 * distance * slope
    # So far out, the probes themselves overflow.
    return np.asarray(falling | (end.loss < -1e100))
