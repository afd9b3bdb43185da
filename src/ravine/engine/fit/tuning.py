"""Settings for each method: a first guess from the curvature, then the same search for all."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ravine import theory
from ravine.engine.fit.training import Hyperparameters, Workload, descend, late_mean
from ravine.engine.loop.rows import Rows
from ravine.engine.work import Work
from ravine.objectives.objective import Mask
from ravine.objectives.table import TableLoss
from ravine.rules import Rule

TRIALS = 40
USUAL_MOMENTUM = 0.9
_FEWEST_TRIAL_STEPS = 200
_WIDEST_MOVE, _FINEST_MOVE = 4.0, 1.02


class Score(NamedTuple):
    """Of a trial. The lower is the better, and the steps count first."""

    steps_to_settle: float = math.inf
    excess: float = math.inf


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


def searching(
    workload: Workload,
    rule: Rule,
    lr: float | None,
    momentum: float | None,
    steps: int,
    reduction: float,
    budget: float,
) -> Work[Hyperparameters]:
    """Tunes whichever of lr and momentum is None, and yields the best pair so far.

    Full-batch, the best reach the target loss soonest and stay there. With minibatches they have
    the lowest loss over the last quarter of the run.
    """
    if not rule.uses_momentum:
        momentum = 0.0
    elif momentum is None and workload.loss.separable:
        momentum = USUAL_MOMENTUM  # With no minimum to overshoot, the search would go to 1.
    guess = _guess(workload, rule, lr, momentum)
    yield guess
    affordable = trial_workload(workload, rule, steps, reduction, budget)
    if not affordable or (lr is not None and momentum is not None):
        return
    workload, trial_steps = affordable
    target = reduction * workload.first_excess
    slowest_rate = math.sqrt(min(rate(workload.loss, rule, guess), 1))

    def is_well_past(rows: Rows) -> Mask:
        return rows["losses"] <= 1e-8 * target  # Deeper than a passing swing reaches.

    def score_full_batch(settings: Hyperparameters, to_beat: Score) -> Score:
        # Without this the search finds undamped runs that swing through the target by luck.
        if settings != guess and rate(workload.loss, rule, settings) > slowest_rate:
            return Score()
        most = int(min(trial_steps, 1.5 * to_beat.steps_to_settle + 5))
        trial = descend(workload, rule, settings, most, target, is_well_past, every_step=True)
        if trial.overflowed:
            return Score()
        if trial.steps_to_settle is None:
            return Score(excess=float(trial.excess[-1]))
        return Score(trial.steps_to_settle, float(trial.excess[trial.steps_to_settle]))

    @np.errstate(over="ignore")
    def score_minibatch(settings: Hyperparameters, _: Score) -> Score:
        trial = descend(workload, rule, settings, trial_steps, target)
        return Score() if trial.overflowed else Score(excess=late_mean(trial.excess))

    score = score_minibatch if workload.batches else score_full_batch
    trials = int(np.clip(TRIALS * budget / (trial_steps * workload.step_cost + 1), 12, TRIALS))
    yield from _compass_search(score, guess, lr is None, momentum is None, trials)


def trial_workload(
    workload: Workload, rule: Rule, steps: int, reduction: float, budget: float
) -> tuple[Workload, int] | None:
    """What trials run on, and for how many steps. None where no useful trial is affordable."""
    large = workload.loss.data.x.size * _FEWEST_TRIAL_STEPS > 2 * budget
    if workload.loss.data.logistic and large:
        if workload.loss.separable:
            return None
        workload = workload.near_the_minimum()
    limit = min(steps, max(int(budget / workload.step_cost), _FEWEST_TRIAL_STEPS))
    predicted = predicted_steps(workload.loss, rule, reduction)
    if not workload.batches and (predicted or 0) > limit and not workload.model.logistic:
        return None  # Trials that end this early would favour settings that are worse later.
    return workload, limit


def rate(loss: TableLoss, rule: Rule, settings: Hyperparameters) -> float:
    """Theory's worst rate near the minimum: above 1 is unstable. 0 where it has none."""
    if not rule.has_stability_bound or loss.separable:
        return 0.0
    return max(
        theory.rate(rule.family or rule, *settings, curvature) for curvature in loss.curvature
    )


def _guess(
    workload: Workload, rule: Rule, lr: float | None, momentum: float | None
) -> Hyperparameters:
    loss = workload.loss
    smallest, largest = loss.curvature
    is_momentum_free = momentum is None or not rule.uses_momentum
    if momentum is None:
        momentum = rule.settings["momentum"] or USUAL_MOMENTUM

    if rule.adaptive:
        # These rules move each weight by about lr a step, so it is set by the weights' own size.
        suited_lr = float(loss.step_size(rule) or 0)
    elif workload.batches or not rule.family:
        noise = float((loss.hessian_root**2).sum()) / workload.batch_size if workload.batches else 0
        suited_lr = 0.25 * max(1 - momentum, 0.01) / (largest + noise)
    elif is_momentum_free:
        # Theory's step size lies 2/κ from the edge of stability, so a margin matters at large κ.
        suited_lr, momentum, _ = theory.optimal(rule.family, smallest, largest * 1.01)
    else:
        suited_lr = 0.75 * theory.max_lr(rule.family, momentum, largest)
    return Hyperparameters(float(suited_lr) if lr is None else lr, momentum)


def _compass_search(
    score: Callable[[Hyperparameters, Score], Score],
    guess: Hyperparameters,
    vary_lr: bool,
    vary_momentum: bool,
    trials: int,
) -> Work[Hyperparameters]:
    """Tries a move each way along log η and log(1 − μ), and finer moves when none is better."""
    moves = []
    if vary_lr:
        moves += [(1, 0), (-1, 0)]
    if vary_momentum:
        moves += [(0, 1), (0, -1)]
    if vary_lr and vary_momentum:
        moves += [(1, 1), (-1, -1)]
    best, best_score = guess, score(guess, Score())
    tried = {guess}
    # If the guess overflows, so may all its neighbours, and no move would seem better.
    smaller = guess
    while vary_lr and best_score == Score() and len(tried) < trials // 2:
        smaller = smaller._replace(lr=smaller.lr / _WIDEST_MOVE)
        tried.add(smaller)
        yield best
        if (smaller_score := score(smaller, best_score)) < best_score:
            best, best_score = smaller, smaller_score
    factor = _WIDEST_MOVE
    while factor > _FINEST_MOVE and len(tried) < trials:
        for along_lr, along_friction in moves:
            friction = (1 - best.momentum) * factor**along_friction
            momentum = max(0.0, 1 - friction) if along_friction else best.momentum
            candidate = Hyperparameters(best.lr * factor**along_lr, momentum)
            if candidate in tried or len(tried) == trials:
                continue
            tried.add(candidate)
            yield best
            if (candidate_score := score(candidate, best_score)) < best_score:
                best, best_score = candidate, candidate_score
                break
        else:
            factor = math.sqrt(factor)
    yield best
