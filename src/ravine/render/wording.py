"""What tables and figures say alike: numbers, settings, and which coordinates to show."""

from collections.abc import Sequence
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np

from ravine import rules
from ravine.engine.paths import as_floats
from ravine.engine.problem import Problem
from ravine.engine.run import Run
from ravine.engine.schedule import Setting, is_schedule

DIGITS = 6
_LONGEST_FRACTION = 10**18


def number(value: float | Fraction, digits: int = DIGITS) -> str:
    """A fraction too long to read is rounded, and marked with ≈."""
    if not isinstance(value, Fraction):
        return f"{value + 0.0:.{digits}g}"
    if max(abs(value.numerator), value.denominator) < _LONGEST_FRACTION:
        return str(value)
    with localcontext(prec=digits):
        return f"≈{Decimal(value.numerator) / value.denominator:g}"


def setting(value: Setting) -> str:
    return "scheduled" if is_schedule(value) else f"{float(value):.6g}"  # type: ignore[arg-type]


def settings(run: Run) -> str:
    momentum = f", momentum {setting(run.momentum)}" * rules.get(run.method).uses_momentum
    return f"step size {setting(run.lr)}{momentum}"


def conditions(problem: Problem) -> str:
    start = ", ".join(map(number, problem.start[:6].tolist())) + ", …" * (problem.dimension > 6)
    start = f"({start})" if problem.dimension > 1 else start
    noise = f", noise {problem.noise:g} with seed {problem.seed}" if problem.noise else ""
    return f"{problem.steps:,} step{'s' * (problem.steps != 1)} from {start}{noise}"


def liveliest(runs: Sequence[Run], count: int) -> list[int]:
    """Which coordinates to show when there are too many: those that move most, in their order."""
    with np.errstate(all="ignore"):
        paths = [as_floats(run.positions[:100]) for run in runs]
        travel = np.median([np.nanmax(np.abs(path - path[0]), axis=0) for path in paths], axis=0)
    return sorted(np.argsort(-travel, kind="stable")[:count].tolist())


def printable(text: str) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else "�" for c in text)
