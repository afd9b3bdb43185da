"""A verdict in one sentence, with the run's own numbers."""

import numpy as np

from ravine.engine.curvature import spectra
from ravine.engine.outcome import Endings, Verdict, stability_bound
from ravine.engine.problem import Problem
from ravine.objectives.objective import Floats, Objective
from ravine.rules import Rule

_SHOWN_COORDINATES = 4


def _point(problem: Problem, x: Floats) -> str:
    names = problem.objective.coordinate_names(len(x))[:_SHOWN_COORDINATES]
    shown = ", ".join(f"{name} = {value + 0:.6g}" for name, value in zip(names, x, strict=False))
    return shown + (", …" if len(x) > _SHOWN_COORDINATES else "")


@np.errstate(all="ignore")
def explain(
    verdict: Verdict, problem: Problem, rule: Rule, end: Endings, losses: Floats, period: int
) -> str:
    losses = losses + 0.0  # No negative zero.
    steps, loss, first = len(losses) - 1, losses[-1], losses[0]
    at = _point(problem, end.x[:, 0])
    match verdict:
        case Verdict.MINIMUM:
            known = problem.minimum if problem.objective.preset.minima else None
            kind = "local minimum" if known and loss > known.loss + 1e-6 else "minimum"
            return f"It came to rest at a {kind}, {at}, with loss {loss:.6g}."
        case Verdict.SADDLE:
            return f"It stopped at {at}, where the slope is zero but the loss still falls nearby."
        case Verdict.CYCLE:
            return f"It repeats the same {period} positions instead of settling."
        case Verdict.FLAT:
            return f"The loss is flat at {at}, so no gradient leads the way."
        case Verdict.OVERFLOW:
            step = np.argmin(np.append(np.isfinite(losses), False))
            return f"Its numbers passed 1e308, the largest in floating point, at step {step:,}."
        case Verdict.RUNAWAY:
            return f"The loss grew from {first:.6g} to {loss:.6g}."
        case Verdict.UNSTABLE:
            return (
                f"The step is past the stable limit: the loss grew from {first:.6g} to {loss:.6g}."
            )
        case Verdict.FALLING:
            return f"The loss falls without bound in this direction, and has reached {loss:.6g}."
        case Verdict.UNDEFINED if np.isfinite(loss):
            probe = _point(problem, rule.probe(end.x, end.v, end.momentum)[:, 0])
            return f"The gradient for step {steps + 1:,} is undefined at {probe}."
        case Verdict.UNDEFINED:
            return f"The loss is undefined at {at} (step {steps:,})."
    return f"After {steps:,} step{'s' * (steps != 1)} {_progress(problem, rule, end, losses)}."


def _progress(problem: Problem, rule: Rule, end: Endings, losses: Floats) -> str:
    loss, first = losses[-1], losses[0]
    travel = float(np.linalg.norm(end.x[:, 0] - problem.start))
    if not (travel or end.v.any()):
        return f"it is still at its start, with loss {loss:.6g}"
    change = f"the loss is {loss:.6g}, from {first:.6g}"
    (curvatures,), (directions,) = spectra(problem.objective, end.x)
    limit = stability_bound(rule, end.momentum)[0] / curvatures[-1]
    if 0 < limit < end.lr[0]:
        return f"{change}, and the step size is past the stable limit here, {limit:.3g}"
    if problem.noise:
        return f"{change}, and noise keeps it moving"
    if loss > first:
        return f"the loss is {loss:.6g}, above its first {first:.6g}"
    left = np.linalg.norm(directions.T @ problem.objective.gradients(end.x)[:, 0] / curvatures)
    if curvatures[0] > 0 and max(left, np.linalg.norm(end.v)) < 0.01 * min(1, travel):
        return f"it is closing in on a minimum: {change}"
    crawling = first - loss <= 0.01 * abs(first)
    return f"it is still {'crawling' if crawling else 'on the move'}: {change}"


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
