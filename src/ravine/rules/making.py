"""From a function, or its text, to a rule: which of its parameters are settings."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from numbers import Real
from typing import Any

from ravine.rules.form import (
    ALL_RULES,
    RULES,
    TAKEN_NAMES,
    Rule,
    keyword_parameters,
    must_be_fixed_in_trace,
)
from ravine.rules.muon import MatrixRule
from ravine.rules.state import RuleError
from ravine.rules.text import RuleTextError, TextFunction


def rule(function: Callable[..., Any] | str) -> Rule:
    """Make a method of a function `(x, gradient, state, lr, ...)` that returns the next x.

    It calls `gradient` at any point, and as often as it needs. Attributes of `state` last from one
    update to the next, and start as zeros. Its other parameters are its settings, with their
    defaults. But one named `step` gets the count of updates so far, and one named `loss` with no
    default gets the loss as a function of a position.

    The function may be given as text, in a small part of Python. That is never run as Python, so it
    is safe to read from a stranger.

    >>> import ravine
    >>> @ravine.rule
    ... def halves(x, gradient, state, lr=0.5):
    ...     return x - lr * gradient(x)
    >>> ravine.run("x^2/2", method=halves, steps=3).positions[:, 0].tolist()
    [1.0, 0.5, 0.25, 0.125]
    """
    if isinstance(function, str):
        return _rule_of_text(function)
    name = getattr(function, "__name__", "rule")
    defaults = {k: p.default for k, p in keyword_parameters(function).items() if k != "step"}
    if inspect.isfunction(function):  # A decorator's wrapper may have defaults of its own.
        outer = inspect.signature(function, follow_wrapped=False).parameters.values()
        defaults |= {
            p.name: p.default for p in outer if p.name in defaults and p.default is not p.empty
        }
    if defaults.get("loss") is inspect.Parameter.empty:
        del defaults["loss"]
    if "state" in defaults and "loss" in list(inspect.signature(function).parameters)[:3]:
        raise RuleError(f"{name} must take loss after state, as in (x, gradient, state, loss, lr).")
    kind = Rule
    if defaults.get("orthogonalise") is inspect.Parameter.empty:
        kind = MatrixRule
        del defaults["orthogonalise"]
    if "lr" not in defaults:
        raise RuleError(f"{name} must take (x, gradient, state, lr), and then any settings.")
    if taken := sorted(TAKEN_NAMES & defaults.keys()):
        raise RuleError(
            f"{name} has a setting named {taken[0]!r}, which run, compare, sweep or fit already "
            "has. Rename it."
        )
    settings = {k: None if v is inspect.Parameter.empty else v for k, v in defaults.items()}
    fixed = frozenset(
        key
        for key, value in defaults.items()
        if key not in ("lr", "momentum") and value is not inspect.Parameter.empty
        if must_be_fixed_in_trace(value) or not isinstance(value, Real)
    )
    return kind(function, name, name, settings, fixed)


@lru_cache(maxsize=256)
def _rule_of_text(text: str) -> Rule:
    """A text always means the same, so its trace is kept too."""
    function = TextFunction(text)
    try:
        return rule(function)
    except RuleError as error:
        raise RuleTextError(str(error), function.line) from None


def built_in(label: str, **fields: Any) -> Callable[[Callable[..., Any]], Rule]:
    def register(function: Callable[..., Any]) -> Rule:
        name = function.__name__.replace("_", "-")
        function.__qualname__ += ".function"  # Where pickle will find it.
        made = replace(rule(function), name=name, label=label, built_in=True, **fields)
        ALL_RULES[name] = made
        if not isinstance(made, MatrixRule):
            RULES[name] = made
        return made

    return register
