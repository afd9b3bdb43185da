"""What the engine finds wrong with a run, in a sentence that the page shows from the start.

Outcomes are the judge's alone. A run that it calls unfinished may still get a warning here.
"""

import math
from dataclasses import replace

import numpy as np

from ravine.engine.curvature import spectra
from ravine.engine.methods import MethodEntry
from ravine.engine.outcome import Outcome
from ravine.engine.reason import past_limit, thrown_out
from ravine.engine.run import Run, run_entry
from ravine.theory import stability_limit
from ravine.wording import number

# In more, the curvature and a longer run would hold up a slider.
_MOST_CHECKED_COORDINATES = 30
_LONGER_RUN = 2_000
_CLIMBED, _BLOWN_UP = 10, 200
_FAILURES = {
    Outcome.DIVERGED: "diverges",
    Outcome.UNDEFINED: "leaves the loss's domain",
    Outcome.CYCLING: "never settles",
}


def failure(label: str, outcome: Outcome, reason: str) -> str:
    return f"{label} {_FAILURES[outcome]}. {reason}" if outcome in _FAILURES else ""


def alarm(run: Run) -> str:
    """A lesson's run may be too short to judge. If it looks bad, a longer one is judged."""
    if run.outcome is not Outcome.UNFINISHED:
        return _verdict(run)
    climb, excess = _climb(run), _excess(run)
    looks_bad = climb or excess or _keeps_swinging(run)
    if looks_bad and _is_cheap_to_check(run) and run.steps < _LONGER_RUN:
        entry = MethodEntry(run.key, run.label, run.rule, dict(run.settings))
        longer = run_entry(
            replace(run.problem, steps=_LONGER_RUN), entry, convention=run.convention
        )
        if longer.outcome in _FAILURES:
            return _verdict(longer)
        if not _excess(longer):
            excess = ""
        # Well-tuned momentum also climbs some way, before it comes down for good.
        if not (_climb(longer) or _climb(run, _BLOWN_UP)):
            climb = ""
    if excess:
        return f"{run.label} is unstable: {excess}.{climb}"
    return f"{run.label} is thrown far uphill.{climb}" if climb else ""


def training_alarm(run: Run) -> str:
    """For a model, whose runs cost too much to repeat. One that blows up often dies finite."""
    if run.outcome in _FAILURES:
        return failure(run.label, run.outcome, run.reason)
    first, peak, last = run.losses[0], run.losses.max(), run.losses[-1]
    peak_step = run.scored_steps[run.losses.argmax()]
    if peak > first + _CLIMBED * (1 + abs(first)) and last > first - abs(first) / 2:
        return (
            f"{run.label} is thrown far uphill, and has not recovered. Its loss reaches "
            f"{number(peak)} at update {peak_step:,}, from {number(first)}."
        )
    return ""


def max_lr(run: Run) -> float | None:
    """The stable limit for the curvature at the start, where theory gives one."""
    if not (_is_cheap_to_check(run) and run.rule.has_stability_bound):
        return None
    with np.errstate(all="ignore"):
        limit = stability_limit(run.rule, float(run.momentum))
        (ascending,), _ = spectra(run.objective, run.positions[:1].T)
    curvature = float(ascending[-1])
    return limit / curvature if curvature > 0 and limit < math.inf else None


def _is_cheap_to_check(run: Run) -> bool:
    if run.rule.text and not run.rule.trace:
        return False  # Updates beyond the run's own could take it past its limit on work.
    return run.has_constant_settings and run.problem.dimension <= _MOST_CHECKED_COORDINATES


def _verdict(run: Run) -> str:
    if run.outcome not in _FAILURES:
        return ""
    if run.outcome is Outcome.DIVERGED and run.has_constant_settings:
        excess = thrown_out(run.objective, run.rule, run.positions, run.losses)
        if excess:
            return f"{run.label} diverges: {excess}."
    return failure(run.label, run.outcome, run.reason)


def _excess(run: Run) -> str:
    if not _is_cheap_to_check(run):
        return ""
    return past_limit(run.objective, run.rule, run.positions[-1], "where it ends")


def _keeps_swinging(run: Run) -> bool:
    """Whether its loss still rises at times, to half as high as it did in the second quarter."""
    _, second, _, last = np.array_split(run.losses - run.losses.min(), 4)
    rises = (np.diff(last) > 0).any()
    return bool(rises and not run.problem.noise and last.max() > second.max() / 2)


def _climb(run: Run, factor: float = _CLIMBED) -> str:
    """A sentence on a loss that is still far above its first in the last quarter of the run."""
    first, peak = run.losses[0], run.losses[3 * run.steps // 4 :].max()
    if peak > first + factor * (1 + abs(first)):
        return f" Its loss reaches {number(peak)}, from {number(first)}."
    return ""
