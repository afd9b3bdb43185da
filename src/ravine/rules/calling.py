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


class Blank(np.ndarray):
    """A state's first zeros. While its entries are alike, as a counter's are, it passes for one
    number: in an `if`, or in `math.sqrt`."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(Blank)

    def __float__(self) -> float:
        if len(values := np.unique(np.asarray(self))) > 1:
            raise RuleError(
                "The rule needs one number, as for `if` or math.sqrt, but has one for each "
                "coordinate. Use np.where, np.sqrt or a norm."
            )
        return float(values[0])

    def __bool__(self) -> bool:
        return bool(float(self))

    def __int__(self) -> int:
        return int(float(self))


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

    def once(probe: Value = None) -> Value:
        if probe is None:
            raise RuleError(f"{name} must say where it wants the gradient, as in gradient(x).")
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
        if isinstance(value, np.ndarray) and value.shape == x.shape and value.dtype == float:
            return np.array(value)
        shape = None if isinstance(value, tuple | None) else np.shape(value)
        if shape != x.shape and (shape, x.size) != ((), 1):
            got = f"shape {shape}" if shape is not None else "None" if value is None else "a tuple"
            raise RuleError(f"{name} {verb} {got}, but a position has shape {x.shape}.")
        if np.iscomplexobj(value):
            raise RuleError(f"{name} {verb} complex numbers. Is there a root of a negative one?")
        return np.array(value, dtype=float, ndmin=1)

    def gradient_at(at: Value) -> Value:
        return gradient(position("asks for a gradient at", at))

    copies = {key: copy(value) for key, value in kept.items()}
    state = State(lambda _: np.zeros(x.shape).view(Blank), copies)
    try:
        update = call(name, step, x, gradient_at, state)
    except OverflowError:  # Python's floats raise where NumPy's become infinite.
        return Update(x, gradient(x), x + np.inf, kept)
    return update._replace(x=position("returns", update.x))
