"""What became of a run, in one sentence, with the run's own numbers."""

import math

import numpy as np

from ravine.engine import cycles
from ravine.engine.curvature import hessian_is_costly, spectra
from ravine.engine.minimum import nearby_minimum
from ravine.engine.outcome import TOLERANCE, Cause, Endings
from ravine.engine.problem import Problem
from ravine.engine.rest import Places, is_bowl
from ravine.objectives.objective import GIVES_NAN, Floats, Objective
from ravine.rules import Rule
from ravine.theory import stability_bound, stability_limit
from ravine.wording import counted, number

_SHOWN_COORDINATES = 4


def _point(problem: Problem, x: Floats) -> str:
    names = problem.objective.coordinate_names(len(x))[:_SHOWN_COORDINATES]
    shown = ", ".join(f"{name} = {number(value)}" for name, value in zip(names, x, strict=False))
    return shown + (", …" if len(x) > _SHOWN_COORDINATES else "")


@np.errstate(all="ignore")
def explain(
    cause: Cause, problem: Problem, rule: Rule, end: Endings, x: Floats, losses: Floats
) -> str:
    """`x` holds the last rows of the path, or all of them."""
    steps, loss = len(losses) - 1, losses[-1]
    at = _point(problem, end.x[:, 0])
    match cause:
        case Cause.MINIMUM:
            deepest = problem.minimum if problem.objective.preset.minima else None
            kind = "local minimum" if deepest and loss > deepest.loss + 1e-6 else "minimum"
            return f"It came to rest at a {kind}, {at}, with loss {number(loss)}."
        case Cause.SADDLE:
            return f"It stopped at {at}, where the slope is zero but the loss still falls nearby."
        case Cause.PASSING if rule.adaptive:
            return (
                f"It has reached {at}, with loss {number(loss)}, but only for now: as its "
                "gradients fade, it scales its step up until that throws it out again."
            )
        case Cause.CYCLE:
            period = int(end.period[0])
            count = cycles.distinct(x[-period:])
            every = "" if count == period else f", every {period} updates,"
            return f"It repeats the same {counted(count, 'position')}{every} instead of settling."
        case Cause.UNPROVEN:
            return (
                f"It came to rest at {at}, with loss {number(loss)}, but among {len(end.x):,} "
                "coordinates Ravine cannot tell a minimum from a saddle here."
            )
        case Cause.FLAT:
            return f"The loss is flat at {at}, so no gradient leads the way."
        case Cause.OVERFLOW | Cause.RUNAWAY | Cause.UNSTABLE:
            return _blow_up(cause, problem, rule, x, losses)
        case Cause.FALLING:
            return (
                f"The loss falls without bound in this direction, and has reached {number(loss)}."
            )
        case Cause.NO_UPDATE:
            hint = " Its step counts from 0." if rule.takes_step and not steps else ""
            return (
                f"The rule gives no number for update {steps + 1:,}, at {at}: it may divide by 0, "
                f"take a root of a negative number, or overflow.{hint}"
            )
        case Cause.UNDEFINED if np.isfinite(loss):
            probe = end.lookahead[:, 0]
            return (
                f"The gradient for update {steps + 1:,} is undefined at {_point(problem, probe)}"
                f"{_error(problem.objective, probe)}."
            )
        case Cause.UNDEFINED:
            error = _error(problem.objective, end.x[:, 0])
            return f"The loss is undefined at {at} (update {steps:,}){error}."
    return f"After {counted(steps, 'update')} {_progress(problem, rule, end, x, losses)}."


def explain_snapshots(cause: Cause, steps: int, losses: Floats) -> str:
    """For a run that is known only by the losses of its snapshots."""
    first, last, updates = number(losses[0]), number(losses[-1]), counted(steps, "update")
    if cause is Cause.RUNAWAY:
        return f"The loss grew from {first} to {last}. Try a smaller step size."
    if cause is Cause.OVERFLOW:
        return f"Its numbers stopped being finite after {updates}. Try a smaller step size."
    return f"After {updates} the loss is {last}, from {first}."


def _error(objective: Objective, x: Floats) -> str:
    error = objective.why_undefined(x)
    if error is None or error == GIVES_NAN:
        return ""
    return f", where it raised {error.rstrip('.')}"


def _blow_up(cause: Cause, problem: Problem, rule: Rule, x: Floats, losses: Floats) -> str:
    """What set it off, where theory can tell, and what came of it."""
    first = number(losses[0])
    if cause is Cause.OVERFLOW:
        finite = losses[np.isfinite(losses)]
        passed = f"numbers passed 1e308, the largest in floating point, at update {len(finite):,}."
        if len(finite) < 2:
            return f"Its {passed}"
        if finite[-1] < finite[0] - 1e6 * abs(finite[0]):
            return f"The loss fell from {first} to {number(finite[-1])}, and then its {passed}"
        effect = f"The loss went from {first} to {number(finite[-1])}, and then its {passed}"
    else:
        effect = f"The loss grew from {first} to {number(losses[-1])}."
    if excess := thrown_out(problem.objective, rule, x, losses):
        return f"The step is too long: {excess}. {effect}"
    return f"The step is too long. {effect}" if cause is Cause.UNSTABLE else effect


def thrown_out(objective: Objective, rule: Rule, x: Floats, losses: Floats) -> str:
    """What `past_limit` says where the loss last was as low as at the start, or soon after."""
    has_risen = np.nanmax(losses, initial=-np.inf) > losses[0]
    if not has_risen:
        return ""
    last_low = int(np.flatnonzero(losses <= losses[0]).max(initial=0))
    skipped = len(losses) - len(x)  # x may hold only the last rows.
    takeoff = max(last_low, skipped)
    for step in range(takeoff, min(takeoff + 8, len(losses))):
        where = f"after update {step:,}" if step else "at the start"
        if excess := past_limit(objective, rule, x[step - skipped], where):
            return excess
    return ""


@np.errstate(all="ignore")
def past_limit(objective: Objective, rule: Rule, x: Floats, where: str) -> str:
    """Step size × curvature at x beside the rule's stable limit, or nothing if it is inside."""
    if not rule.has_stability_bound:
        return ""
    lr = float(rule.settings.get("lr") or 0)
    momentum = float(rule.settings.get("momentum") or 0)
    limit = stability_limit(rule, momentum)
    (curvature,) = _steepest(objective, x[:, None])
    product = lr * curvature
    if not limit * (1 - 1e-9) < product < math.inf:
        return ""
    relation, digits = "at", 4
    if product > limit * (1 + 1e-9):
        relation = "past"
        while number(product, digits) == number(limit, digits):
            digits += 1
    # In a loss with a parameter a, that letter may stand for something else.
    symbol = "a" if math.isclose(objective.parameters.get("a", 0), curvature) else "λ"
    kind = "curvature" if len(x) == 1 else "steepest curvature"
    elsewhere = np.outer(np.ones(len(x)), [-2.7, 0.3, 1.4])
    is_constant = np.allclose(_steepest(objective, elsewhere), curvature, rtol=1e-6, atol=0)
    if not is_constant:
        kind += f" {where}"
    at_momentum = f" at μ = {number(momentum, digits)}" if rule.uses_momentum else ""
    return (
        f"η·{symbol} = {number(product, digits)} is {relation} its limit of {number(limit, digits)}"
        f"{at_momentum}, where {symbol} = {number(curvature, digits)} is the {kind}"
    )


def _steepest(objective: Objective, points: Floats) -> Floats:
    curvatures, _ = spectra(objective, points, rough=True)
    return curvatures[:, -1]


def _why_held(problem: Problem, rule: Rule, end: Endings) -> str:
    """Why a run stays where it is, though that is no minimum."""
    if not end.lr[0]:
        return "its step size is 0"
    slope = np.abs(problem.objective.gradients(end.x)).max()
    if not slope > 0:
        return "no slope leads on from there"
    if rule.settings.get("weight_decay"):
        return f"weight decay balances a slope of {number(slope, 3)}"
    if rule.family or end.lr[0] * slope < TOLERANCE * np.abs(end.x).max():
        return f"a slope of {number(slope, 3)} is too slight for its step size"
    return f"its rule holds it against a slope of {number(slope, 3)}"


def _progress(problem: Problem, rule: Rule, end: Endings, x: Floats, losses: Floats) -> str:
    """How an unfinished run stands. The first description that fits is given."""
    objective = problem.objective
    loss, first, steps = losses[-1], losses[0], len(losses) - 1
    if not steps:
        return f"it is still at its start, with loss {number(loss)}"
    at = f"{_point(problem, x[-1])}, with loss {number(loss)}"
    change = f"the loss is {number(loss)}, from {number(first)}"

    arrival = _resting_since(rule, end, x, steps)
    if arrival is not None:
        since = f"update {arrival:,}" if arrival else "the start"
        return f"it rests at {at}, as it has since {since}: {_why_held(problem, rule, end)}"
    if metrics := objective.describe_metrics(end.x[:, 0]):
        return f"{change}: {metrics}"

    place = Places(end.x, *spectra(objective, end.x, rough=True))
    travel = float(np.linalg.norm(end.x[:, 0] - problem.start))
    way_left = _newton_distance(objective, place)
    if _is_all_but_at_rest(x, steps, travel, way_left):
        return f"it is all but at rest at {at}: {_why_held(problem, rule, end)}"
    limit = stability_bound(rule, end.momentum)[0] / place.curvatures[0, -1]
    if 0 < limit < end.lr[0] and not rule.adaptive:
        return f"{change}, and the step size is past the stable limit here, {number(limit, 3)}"
    if not problem.is_deterministic:
        return f"{change}, and noise keeps it moving"
    if loss > first:
        return f"the loss is {number(loss)}, above its first {number(first)}"
    near = 0.01 * min(1, travel)
    is_slowing = max(way_left, float(np.linalg.norm(end.v))) < near
    if is_slowing and _is_near_minimum(objective, place, reach=10 * near):
        return f"it is closing in on a minimum: {change}"
    if rule.settings.get("weight_decay"):
        return f"{change}, and weight decay pulls it toward 0"
    crawling = first - loss <= 0.01 * abs(first)
    return f"it is still {'crawling' if crawling else 'on the move'}: {change}"


def _resting_since(rule: Rule, end: Endings, x: Floats, steps: int) -> int | None:
    """The update since which the position has not changed at all. None if it still changes."""
    is_at_end = np.abs(x[:-1] - x[-1]).max(axis=1) == 0
    updates_at_rest = int(np.logical_and.accumulate(is_at_end[::-1]).sum())
    if not updates_at_rest:
        return None
    # Under momentum, a pause of one update may be the turn of a swing.
    may_swing = rule.family and rule.uses_momentum and end.lr[0]
    if may_swing and updates_at_rest < min(2, steps):
        return None
    return steps - updates_at_rest


def _newton_distance(objective: Objective, place: Places) -> float:
    """How far it is to a stationary point, by gradient ÷ curvature."""
    slopes = place.directions[0].T @ objective.gradients(place.x)[:, 0]
    return float(np.linalg.norm(slopes / place.curvatures[0]))


def _is_all_but_at_rest(x: Floats, steps: int, travel: float, way_left: float) -> bool:
    """Whether it is too slow to see, and far too slow to cover the way that is left."""
    last_rows = x[-max(3, cycles.window(steps) // 4) :]
    drift = np.abs(last_rows - x[-1]).max()
    scale = min(1, max(travel, np.abs(x[-1]).max()))
    return bool(drift <= TOLERANCE * scale and drift < 1e-3 * way_left)


def _is_near_minimum(objective: Objective, place: Places, reach: float) -> bool:
    """Positive curvature is needed, but is no proof: x³ has it all the way to its saddle."""
    x = place.x[:, 0]
    curves_up = place.has_every_direction and place.curvatures[0, 0] > 0
    if not curves_up or objective.is_indefinite or hessian_is_costly(objective, len(x)):
        return False
    if is_bowl(objective, place)[0]:
        return True
    minimum = nearby_minimum(objective, x)
    return minimum is not None and bool(np.linalg.norm(minimum.position - x) < reach)


@np.errstate(all="ignore")
def gradient_warning(problem: Problem) -> str:
    """A second sentence, if a user's gradient is not the slope of their value at the start."""
    objective, x = problem.objective, problem.start[:, None]
    if objective.is_gradient_known_right:
        return ""
    g = objective.gradients(x)
    step = 1e-6 * max(1, np.abs(x).max()) * g / np.abs(g).max()
    ahead, behind = objective.values(x + step * [1, -1])
    expected = 2 * np.sum(g * step)
    wrong = abs(ahead - behind - expected) > 0.1 * expected + 1e-12 * abs(ahead)
    return " The gradient does not match the value's slope at the start." if wrong else ""
