"""What goes wrong with a run, in a sentence that the page shows from the first update."""

import math

import numpy as np

from ravine.engine.curvature import spectra
from ravine.engine.outcome import Outcome
from ravine.engine.run import Run
from ravine.lab.scenario import Scenario
from ravine.theory import stability_bound
from ravine.wording import typeset_number

# In more, finding the curvature would hold up a slider, so it is done only for a run that diverged.
_WATCHED_COORDINATES = 30
_FAILURES = {
    Outcome.DIVERGED: "diverges",
    Outcome.UNDEFINED: "leaves the loss's domain",
    Outcome.CYCLING: "never settles",
}


def failure(label: str, outcome: Outcome, reason: str) -> str:
    return f"{label} {_FAILURES[outcome]}. {reason}" if outcome in _FAILURES else ""


@np.errstate(all="ignore")
def stability(run: Run, scenario: Scenario) -> dict[str, object]:
    """The run's `alarm`, and `max_lr`: its stable limit for the curvature at the start."""
    rule = run.rule
    plain = failure(run.label, run.outcome, run.reason) if run.outcome in _FAILURES else ""
    thrown = run.outcome is Outcome.DIVERGED
    watched = thrown or len(scenario.start) <= _WATCHED_COORDINATES
    covered = watched and (rule.family or rule.linear) and max(map(len, run.schedules)) == 1
    limit = (
        float(stability_bound(rule, np.array([run.momentum], float))[0]) if covered else math.inf
    )
    if not limit < math.inf:
        return {"alarm": plain, "max_lr": None}
    # A run that is thrown out was undone where it began, or else at the lowest point it reached.
    later = int(np.argmin(np.nan_to_num(run.losses, nan=np.inf))) if thrown else -1
    points = run.positions[[0, later]].T
    curvatures, directions = spectra(run.objective, points)
    first, last = curvatures[:, -1]
    found = {"alarm": plain, "max_lr": limit / first if first > 0 else None}

    curvature, where = (first, "at the start") if thrown else (last, "where it ends")
    if thrown and not run.lr * first > limit:
        curvature, where = last, "at the lowest point it reaches"
    past = run.lr * curvature > limit * (1 + 1e-9)
    if not past or run.outcome not in (Outcome.DIVERGED, Outcome.UNFINISHED):
        return found
    quadratic = math.isclose(first, last, rel_tol=1e-6) and later != 0
    # Exactly on the floor of a valley, nothing sets off the growth across it.
    set_off = directions[1, :, -1] @ run.objective.gradients(points)[:, 1] != 0
    verb = "diverges" if thrown or (quadratic and set_off) else "is unstable"

    # In a loss with a parameter a, that letter may stand for something else.
    symbol = "a" if math.isclose(scenario.parameters.get("a", 0), curvature) else "λ"
    product = run.lr * curvature
    digits = next(n for n in range(4, 18) if typeset_number(product, n) != typeset_number(limit, n))
    momentum = f" at μ = {typeset_number(run.momentum, digits)}" * rule.uses_momentum
    kind = "curvature" if len(points) == 1 else "steepest curvature"
    found["alarm"] = (
        f"{run.label} {verb}: η·{symbol} = {typeset_number(product, digits)} is past its limit of "
        f"{typeset_number(limit, digits)}{momentum}, where {symbol} = "
        f"{typeset_number(curvature, digits)} is the {kind}{'' if quadratic else f' {where}'}."
    )
    return found
