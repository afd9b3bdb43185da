"""The step size and momentum of each update, from numbers or schedules."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ravine import checks
from ravine.checks import Number
from ravine.engine.problem import Problem
from ravine.objectives.objective import Floats
from ravine.rules import Rule

Setting = Number | Callable[[int], Number] | Sequence[Number] | Floats
"""A number, a function of the step (counted from 0), or one number for each step."""

DEFAULT_MOMENTUM = 0.9


class Controls(NamedTuple):
    lrs: list[Number]
    momenta: list[Number]
    probe_momenta: list[Number]
    """One longer than the others: the last is for the lookahead after the last update."""


def default_lr(problem: Problem, rule: Rule) -> Number:
    if rule.adaptive_lr:
        return rule.adaptive_lr * problem.objective.typical_move
    preset = problem.objective.preset
    if rule.looks_ahead and preset.lookahead_lr:
        return preset.lookahead_lr
    return preset.lr or float(f"{0.5 / problem.steepest:.2g}")


def default_momentum(problem: Problem, rule: Rule) -> Number:
    preset = problem.objective.preset.momentum
    return DEFAULT_MOMENTUM if preset is None or rule.adaptive else preset


def check_momentum(rule: Rule, name: str, value: object) -> None:
    if checks.unit_interval(name, value) == 1 and rule.adaptive and rule.uses_momentum:
        raise ValueError(f"{name} must be below 1 for {rule.label}, which divides by 1 − momentum.")


def is_schedule(setting: Setting) -> bool:
    return callable(setting) or np.asarray(setting).ndim > 0


def _expand(
    name: str, setting: Setting, steps: int, check: Callable[[str, object], object]
) -> list[Number]:
    """A value for each update, and one for the update after: the schedule's own, if it has one."""
    if not is_schedule(setting):
        check(name, setting)
        return [setting] * (steps + 1)  # type: ignore[list-item]
    if not callable(setting) and len(setting) < steps:  # type: ignore[arg-type]
        raise ValueError(f"{name} lists fewer values than the {steps:,} steps.")
    value_at = setting if callable(setting) else list(setting).__getitem__  # type: ignore[arg-type]

    def checked(step: int) -> Number:
        value: Number = value_at(step)
        check(f"{name} at step {step}", value)
        return value

    values = [checked(step) for step in range(steps)]
    with suppress(LookupError, ValueError, ArithmeticError):
        return [*values, checked(steps)]
    return [*values, values[-1] if values else 0]


def controls(rule: Rule, lr: Setting, momentum: Setting, steps: int, like_torch: bool) -> Controls:
    lrs = _expand("lr", lr, steps, checks.non_negative)[:-1]
    momenta = _expand("momentum", momentum, steps, lambda *pair: check_momentum(rule, *pair))
    return Controls(lrs, momenta[:-1], [0, *momenta[:-1]] if like_torch else momenta)
