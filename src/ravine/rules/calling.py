"""Call a rule's function once, as its author expects it to be called."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from ravine.program.symbols import Value


class RuleError(ValueError):
    """A rule that does not keep to the form."""


class State:
    """What a rule keeps between updates. An attribute that was never set reads as zeros."""

    __slots__ = ("__dict__", "_blank")

    def __init__(self, blank: Callable[[str], Value], kept: Mapping[str, Value] = {}) -> None:
        self._blank = blank
        vars(self).update(kept)

    def __getattr__(self, name: str) -> Value:
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(self).setdefault(name, self._blank(name))


class Update(NamedTuple):
    probe: Value
    """Where the gradient was taken."""
    gradient: Value
    x: Value
    state: Any


Step = Callable[[Value, Callable[[Value], Value], State], Value]
"""A rule's function with its settings filled in."""


def call(
    name: str, step: Step, x: Value, gradient: Callable[[Value], Value], state: State
) -> Update:
    asked: list[tuple[Value, Value]] = []

    def once(probe: Value) -> Value:
        if asked:
            raise RuleError(f"{name} asks for two gradients in one update. A rule takes one.")
        asked.append((+probe, gradient(probe)))
        return +asked[0][1]

    # Copies, so that the rule may work in place.
    moved = step(+x, once, state)
    if not asked:
        raise RuleError(f"{name} asks for no gradient. Call gradient(x) once in each update.")
    return Update(*asked[0], moved, vars(state))


def call_on_arrays(
    name: str, step: Step, x: Value, gradient: Callable[[Value], Value], kept: Mapping[str, Value]
) -> Update:
    """For one position, of shape (d,). `kept` is left as it is."""

    def position(verb: str, value: Value) -> Value:
        shape = None if isinstance(value, tuple | None) else np.shape(value)
        if shape != x.shape and (shape, x.size) != ((), 1):
            got = f"shape {shape}" if shape is not None else "None" if value is None else "a tuple"
            raise RuleError(f"{name} {verb} {got}, but a position has shape {x.shape}.")
        return np.array(value, dtype=float, ndmin=1)

    state = State(lambda _: np.zeros(x.shape), {key: copy(value) for key, value in kept.items()})
    update = call(name, step, x, lambda at: gradient(position("asks for a gradient at", at)), state)
    return update._replace(x=position("returns", update.x))
