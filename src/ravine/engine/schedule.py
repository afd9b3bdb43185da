"""A setting for each update: from a number, a list, a function of the step, or a typed text."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ravine import checks
from ravine.checks import Number
from ravine.objectives.formula import Formula, constant
from ravine.objectives.objective import Floats
from ravine.program.exact import ExactArithmetic, fraction
from ravine.program.symbols import Symbol, nodes_of
from ravine.wording import counted

Schedule = Number | str | Callable[[int], Number] | Sequence[Number] | Floats
"""A number, a function of the step (counted from 0), a number for each step, or a text that
`typed` reads."""

FORMS = (
    "warmup(top, steps), step(first, every, factor), cosine(first, last) or a formula in k and n"
)


def _warmup(k: Any, n: int, top: Any, steps: Any = None) -> Any:
    share: Any = (k + 1) / (steps or fraction(max(1, n // 10)))
    return top * np.minimum(1, share)


def _step(k: int, n: int, first: Any, every: Any = None, factor: Any = fraction(0.1)) -> Any:  # noqa: B008
    return first * factor ** (k // (every or -(-n // 3) or 1))


def _cosine(k: int, n: int, first: Any, last: Any = 0) -> Any:
    return last + (first - last) * (1 + np.cos(math.pi * k / max(n, 1))) / 2


_NAMED: dict[str, Callable[..., Any]] = {"warmup": _warmup, "step": _step, "cosine": _cosine}


def typed(text: str, steps: int, exact: bool = False) -> Callable[[Any], Any]:
    """A schedule as people type it. k is the step, or a symbol for it, and n the number of steps.

    >>> texts = "k/(k+3)", "cosine(1)", "warmup(1, 4)", "step(1, 2, 1/4)"
    >>> [float(typed(text, 4)(2)) for text in texts]
    [0.4, 0.5, 0.75, 0.25]
    """
    refusal = ValueError(f"{text!r:.60} is not a schedule. Write {FORMS}.")
    if named := re.fullmatch(r"\s*(warm-?up|step|cosine)\b\s*\(?(.*?)\)?\s*", text.lower()):
        shape, texts = _NAMED[named[1].replace("-", "")], named[2].split(",")
        if not named[2] or len(texts) > (3 if shape is _step else 2):
            raise refusal
        if exact and shape is _cosine:
            raise ValueError("A cosine schedule has no exact form. Use floating point.")
        numbers = [fraction(n) if exact else float(n) for n in map(constant, texts)]
        return lambda k: shape(k, steps, *numbers)
    formula = Formula(text)
    if "k" not in formula.coordinates or not set(formula.coordinates) <= {"k", "n"}:
        raise refusal
    program = formula.symbolic.value_program
    evaluate = partial(ExactArithmetic().evaluate, program) if exact else program.on_floats
    kind: Any = fraction if exact else float

    def at(k: Any) -> Any:
        given = (k if name == "k" else steps for name in formula.coordinates)
        if isinstance(k, Symbol):
            return program(*(Symbol(nodes_of(value)) for value in given))[0]
        return evaluate(*map(kind, given))[0]

    return at


def is_schedule(setting: object) -> bool:
    if isinstance(setting, str):
        return bool(re.search(r"k|warm|step|cosine", setting.lower()))
    return callable(setting) or np.ndim(setting) > 0  # type: ignore[arg-type]


_CHECKS = {
    **dict.fromkeys(("lr", "eps", "weight_decay"), checks.non_negative),
    **dict.fromkeys(("momentum", "beta2"), checks.unit_interval),
}


def check(name: str, value: object, where: str = "") -> None:
    _CHECKS.get(name, checks.finite)(name + where, value)


def expand(name: str, setting: Any, steps: int, exact: bool = False) -> list[Number]:
    """A constant's one value. Or a value for each update, and one for the update after: the
    schedule's own, if it has one."""
    if not is_schedule(setting):
        check(name, setting)
        return [setting]
    if isinstance(setting, str):
        setting = typed(setting, steps, exact)
    elif not callable(setting):
        if len(setting) < steps:
            raise ValueError(f"{name} lists fewer values than the {counted(steps, 'step')}.")
        setting = list(setting).__getitem__

    def checked(step: int) -> Number:
        value: Number = setting(step)
        check(name, value, f" at step {step}")
        return value

    values = [checked(step) for step in range(steps)]
    with suppress(LookupError, ValueError, ArithmeticError):
        return [*values, checked(steps)]
    return [*values, values[-1] if values else 0]
