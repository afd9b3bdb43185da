"""A verdict in one sentence, with the run's own numbers."""

import numpy as np

from ravine.engine.curvature import spectra
from ravine.engine.outcome import Endings, Verdict
from ravine.engine.problem import Problem
from ravine.objectives.objective import Floats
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
            return f"Its numbers outgrew floating point at step {steps + np.isfinite(loss):,}."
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
    return f"After {steps:,} step{'s' * (steps != 1)} {_progress(problem, end, losses)}."


def _progress(problem: Problem, end: Endings, losses: Floats) -> str:
    loss, first = losses[-1], losses[0]
    if len(losses) == 1 or not (np.any(end.x[:, 0] - problem.start) or np.any(end.v)):
        return f"it is still at its start, with loss {loss:.6g}"
    if problem.noise:
        return f"the loss is {loss:.6g}, from {first:.6g}, and noise keeps it moving"
    if loss > first:
        return f"the loss is {loss:.6g}, above its first {first:.6g}, but not yet running away"
    (curvatures,), (directions,) = spectra(problem.objective, end.x)
    slopes = directions.T @ problem.objective.gradients(end.x)[:, 0]
    left, travel = np.linalg.norm(slopes / curvatures), np.linalg.norm(end.x[:, 0] - problem.start)
    if curvatures[0] > 0 and max(left, np.linalg.norm(end.v)) < 0.01 * min(1, float(travel)):
        return f"it is closing in on a minimum, about {left:.1g} away, with loss {loss:.6g}"
    crawling = first - loss <= 0.01 * abs(first)
    state = "is still crawling" if crawling else "has not settled"
    return f"it {state}: the loss is {loss:.6g}, from {first:.6g}"
