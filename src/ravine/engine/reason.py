"""What became of a run, in one sentence, with the run's own numbers."""

import numpy as np

from ravine.engine.curvature import is_dear, nearby_minimum, spectra
from ravine.engine.outcome import Cause, Endings
from ravine.engine.problem import Problem
from ravine.engine.rest import is_bowl
from ravine.objectives.network import Network
from ravine.objectives.objective import Floats, Objective
from ravine.rules import Rule
from ravine.theory import stability_bound
from ravine.wording import counted, number

_SHOWN_COORDINATES = 4


def _point(problem: Problem, x: Floats) -> str:
    names = problem.objective.coordinate_names(len(x))[:_SHOWN_COORDINATES]
    shown = ", ".join(f"{name} = {number(value)}" for name, value in zip(names, x, strict=False))
    return shown + (", …" if len(x) > _SHOWN_COORDINATES else "")


@np.errstate(all="ignore")
def explain(
    cause: Cause, problem: Problem, rule: Rule, end: Endings, losses: Floats, period: int
) -> str:
    steps, loss, first = len(losses) - 1, losses[-1], losses[0]
    at = _point(problem, end.x[:, 0])
    growth = f"from {number(first)} to {number(loss)}"
    match cause:
        case Cause.MINIMUM:
            known = problem.minimum if problem.objective.preset.minima else None
            kind = "local minimum" if known and loss > known.loss + 1e-6 else "minimum"
            return f"It came to rest at a {kind}, {at}, with loss {number(loss)}."
        case Cause.SADDLE:
            return f"It stopped at {at}, where the slope is zero but the loss still falls nearby."
        case Cause.PASSING if rule.adaptive:
            return (
                f"It has reached {at}, with loss {number(loss)}, but only for now: as its "
                "gradients fade, it scales its step up until that throws it out again."
            )
        case Cause.CYCLE:
            return f"It repeats the same {period} positions instead of settling."
        case Cause.FLAT:
            return f"The loss is flat at {at}, so no gradient leads the way."
        case Cause.OVERFLOW:
            step = np.argmin(np.append(np.isfinite(losses), False))
            return f"Its numbers passed 1e308, the largest in floating point, at update {step:,}."
        case Cause.RUNAWAY:
            return f"The loss grew {growth}."
        case Cause.UNSTABLE:
            return f"The step is past the stable limit: the loss grew {growth}."
        case Cause.FALLING:
            return (
                f"The loss falls without bound in this direction, and has reached {number(loss)}."
            )
        case Cause.NO_UPDATE:
            hint = " Its step counts from 0." * (rule.takes_step and not steps)
            return (
                f"The rule gives no number for update {steps + 1:,}, at {at}: it may divide by 0, "
                f"take a root of a negative number, or overflow.{hint}"
            )
        case Cause.UNDEFINED if np.isfinite(loss):
            probe = _point(problem, end.lookahead[:, 0])
            return f"The gradient for update {steps + 1:,} is undefined at {probe}."
        case Cause.UNDEFINED:
            return f"The loss is undefined at {at} (update {steps:,})."
    return f"After {counted(steps, 'update')} {_progress(problem, rule, end, losses)}."


def _progress(problem: Problem, rule: Rule, end: Endings, losses: Floats) -> str:
    loss, first = losses[-1], losses[0]
    travel = float(np.linalg.norm(end.x[:, 0] - problem.start))
    if not (travel or end.v.any()):
        return f"it is still at its start, with loss {number(loss)}"
    change = f"the loss is {number(loss)}, from {number(first)}"
    if isinstance(net := problem.objective, Network):
        seen, unseen = (net.scores(end.x, d).accuracies[0] for d in (net.training, net.held_out))
        return (
            f"{change}: {seen:.1%} of the training points are right, {unseen:.1%} of the held-out"
        )
    (curvatures,), (directions,) = spectra(problem.objective, end.x, glance=True)
    limit = stability_bound(rule, end.momentum)[0] / curvatures[-1]
    if 0 < limit < end.lr[0] and not rule.adaptive:
        return f"{change}, and the step size is past the stable limit here, {number(limit, 3)}"
    if problem.noise:
        return f"{change}, and noise keeps it moving"
    if loss > first:
        return f"the loss is {number(loss)}, above its first {number(first)}"
    left = np.linalg.norm(directions.T @ problem.objective.gradients(end.x)[:, 0] / curvatures)
    near = 0.01 * min(1, travel)
    if (
        curvatures[0] > 0
        and max(left, np.linalg.norm(end.v)) < near
        and _is_near_minimum(problem.objective, end.x, curvatures, directions, 10 * near)
    ):
        return f"it is closing in on a minimum: {change}"
    if rule.settings.get("weight_decay"):
        return f"{change}, and weight decay pulls it toward 0"
    crawling = first - loss <= 0.01 * abs(first)
    return f"it is still {'crawling' if crawling else 'on the move'}: {change}"


def _is_near_minimum(
    objective: Objective, x: Floats, curvatures: Floats, directions: Floats, reach: float
) -> bool:
    """Positive curvature is no proof: x³ has it all the way to its saddle."""
    if is_dear(objective, len(x)):
        return False
    if is_bowl(objective, x, curvatures[None], directions[None])[0]:
        return True
    minimum = nearby_minimum(objective, x[:, 0])
    return minimum is not None and bool(np.linalg.norm(minimum.position - x[:, 0]) < reach)


@np.errstate(all="ignore")
def doubt(problem: Problem) -> str:
    """A second sentence, if a user's gradient is not the slope of their value at the start."""
    objective, x = problem.objective, problem.start[:, None]
    if type(objective) is not Objective:
        return ""
    g = objective.gradients(x)
    step = 1e-6 * max(1, np.abs(x).max()) * g / np.abs(g).max()
    ahead, behind = objective.values(x + step * [1, -1])
    expected = 2 * np.sum(g * step)
    wrong = abs(ahead - behind - expected) > 0.1 * expected + 1e-12 * abs(ahead)
    return " The gradient does not match the value's slope at the start." if wrong else ""
