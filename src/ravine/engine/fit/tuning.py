"""Settings for each method: a first guess from the curvature, then the same search for all."""

import math
from collections.abc import Callable

import numpy as np

from ravine import theory
from ravine.engine.fit.training import Settings, Workload, descend, late_mean
from ravine.engine.pieces import Pieces
from ravine.objectives.objective import Floats, Mask
from ravine.objectives.table import TableLoss
from ravine.rules import Rule

TRIALS = 40
USUAL_MOMENTUM = 0.9
_FEWEST_TRIAL_STEPS = 200
_WIDEST_MOVE, _FINEST_MOVE = 4.0, 1.02

Merit = tuple[float, float]


def predicted_steps(loss: TableLoss, rule: Rule, reduction: float) -> float | None:
    """The steps in which theory's best settings multiply the excess loss by `reduction`."""
    if not (rule.linear and rule.family) or loss.separable:
        return None
    kappa = loss.condition_number
    # 1 − rate, written out: the rate itself rounds to 1 on the ravine that raw units make.
    gain = {
        "gd": 2 / (kappa + 1),
        "heavy-ball": 2 / (math.sqrt(kappa) + 1),
        "nesterov": 2 / math.sqrt(3 * kappa + 1),
    }[rule.family]
    return 1 if gain >= 1 else math.ceil(math.log(reduction) / (2 * math.log1p(-gain)))


def search(
    workload: Workload,
    rule: Rule,
    lr: float | None,
    momentum: float | None,
    steps: int,
    reduction: float,
    work: float,
) -> Pieces[Settings]:
    """Search the settings that are None. Full-batch, the best reach the target loss soonest and
    stay there. With minibatches they have the lowest loss over the last quarter of the run."""
    if not rule.uses_momentum:
        momentum = 0.0
    elif momentum is None and workload.loss.separable:
        momentum = USUAL_MOMENTUM  # With no minimum to overshoot, the search would go to 1.
    guess = _guess(workload, rule, lr, momentum)
    if not (trial := trial_workload(workload, rule, steps, reduction, work)):
        return guess
    workload, limit = trial
    target = reduction * workload.first_excess
    slowest_rate = math.sqrt(min(rate(workload.loss, rule, guess), 1))

    def well_past(_: Floats, excess: Floats) -> Mask:
        return excess <= 1e-8 * target  # Deeper than a passing swing reaches.

    @np.errstate(over="ignore")
    def score(settings: Settings, best: Merit) -> Merit:
        if workload.batches:
            trace = descend(workload, rule, settings, limit, target)
            return math.inf, math.inf if trace.overflowed else late_mean(trace.excess)
        # Without this the search finds undamped runs that swing through the target by luck.
        if settings != guess and rate(workload.loss, rule, settings) > slowest_rate:
            return math.inf, math.inf
        most = int(min(limit, 1.5 * best[0] + 5))
        trace = descend(workload, rule, settings, most, target, well_past, every_step=True)
        if trace.overflowed:
            return math.inf, math.inf
        settled = np.flatnonzero(trace.excess > target).max(initial=-1) + 1
        if settled == len(trace.excess):
            return math.inf, float(trace.excess[-1])
        return settled, float(trace.excess[settled])

    trials = int(np.clip(TRIALS * work / (limit * workload.step_cost + 1), 12, TRIALS))
    return (yield from _compass(score, guess, lr is None, momentum is None, trials))


def trial_workload(
    workload: Workload, rule: Rule, steps: int, reduction: float, work: float
) -> tuple[Workload, int] | None:
    """What trials run on, and for how many steps. None where no useful trial is affordable."""
    large = workload.loss.data.x.size * _FEWEST_TRIAL_STEPS > 2 * work
    if workload.loss.data.logistic and large:
        if workload.loss.separable:
            return None
        workload = workload.near_the_minimum()
    limit = min(steps, max(int(work / workload.step_cost), _FEWEST_TRIAL_STEPS))
    predicted = predicted_steps(workload.loss, rule, reduction)
    if not workload.batches and (predicted or 0) > limit and not workload.table.logistic:
        return None  # Trials that end this early would favour settings that are worse later.
    return workload, limit


def rate(loss: TableLoss, rule: Rule, settings: Settings) -> float:
    """Theory's worst rate near the minimum: above 1 is unstable. 0 where it has none."""
    if not (rule.family or rule.linear) or loss.separable:
        return 0.0
    return max(
        theory.rate(rule.family or rule, *settings, curvature) for curvature in loss.curvature
    )


def _guess(workload: Workload, rule: Rule, lr: float | None, momentum: float | None) -> Settings:
    loss = workload.loss
    smallest, largest = loss.curvature
    usual = (rule.settings["momentum"] or USUAL_MOMENTUM) if momentum is None else momentum
    if rule.adaptive:
        # These rules move each weight by about lr a step, so it is set by the weights' own size.
        guess = Settings(float(loss.step_size(rule) or 0), usual)
    elif workload.batches or not rule.family:
        noise = float((loss.hessian_root**2).sum()) / workload.batch_size if workload.batches else 0
        guess = Settings(0.25 * max(1 - usual, 0.01) / (largest + noise), usual)
    elif momentum is None or not rule.uses_momentum:
        # Theory's step size lies 2/κ from the edge of stability, so a margin matters at large κ.
        guess = Settings(*theory.optimal(rule.family, smallest, largest * 1.01)[:2])
    else:
        guess = Settings(0.75 * theory.max_lr(rule.family, momentum, largest), momentum)
    return Settings(float(guess.lr) if lr is None else lr, guess.momentum)


def _compass(
    score: Callable[[Settings, Merit], Merit],
    guess: Settings,
    vary_lr: bool,
    vary_momentum: bool,
    trials: int,
) -> Pieces[Settings]:
    """Compass search on log η and log(1 − μ), in ever finer moves."""
    moves = [(1, 0), (-1, 0)] * vary_lr + [(0, 1), (0, -1)] * vary_momentum
    moves += [(1, 1), (-1, -1)] * (vary_lr and vary_momentum)
    if not moves:
        return guess
    best, best_score = guess, score(guess, (math.inf, math.inf))
    tried = {guess}
    factor = _WIDEST_MOVE
    while factor > _FINEST_MOVE and len(tried) < trials:
        for along_lr, along_friction in moves:
            friction = (1 - best.momentum) * factor**along_friction
            momentum = max(0.0, 1 - friction) if along_friction else best.momentum
            candidate = Settings(best.lr * factor**along_lr, momentum)
            if candidate in tried or len(tried) == trials:
                continue
            tried.add(candidate)
            yield
            if (candidate_score := score(candidate, best_score)) < best_score:
                best, best_score = candidate, candidate_score
                break
        else:
            factor = math.sqrt(factor)
    return best
