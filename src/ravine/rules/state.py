"""What a rule keeps between updates."""

import builtins
import inspect
from collections import ChainMap
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

import numpy as np

from ravine.program.symbols import Value
from ravine.rules import bytecode


class RuleError(ValueError):
    """A rule that does not keep to the form."""


class AmbiguousRead(BaseException):
    """It is no Exception, so that it passes the `except Exception` which it complains of."""


class State:
    """An attribute that was never set reads as zeros. Yet a rule that asks whether it is set, with
    `hasattr`, a default for `getattr` or `except AttributeError`, is told that it is not.

    Python makes the same call for all of these, so only the rule's bytecode tells them apart.
    """

    __slots__ = ("__dict__", "_ambiguous_read", "_make_zeros")

    def __init__(self, kept: dict[str, Value], zeros: Callable[[str], Value]) -> None:
        """The rule's assignments go into `kept`."""
        self.__dict__ = kept
        self._make_zeros = zeros
        self._ambiguous_read: str | None = None

    def __getattr__(self, name: str) -> Value:
        if name.startswith("__") or name in self.__slots__:
            raise AttributeError(name)
        here = inspect.currentframe()
        reader = here.f_back if here else None
        if reader and self._is_asking(name, reader):
            raise AttributeError(f"state.{name} has not been set.")
        return read_attribute(self, name)

    def _is_asking(self, name: str, reader: FrameType) -> bool:
        how = bytecode.how_attribute_is_read(reader.f_code, reader.f_lasti)
        catchers = _catchers(reader)
        if how == "asking" or AttributeError in catchers:
            return True
        if how == "unclear":
            mistake = "has no default to fall back on"
        elif bytecode.compares_with_none(reader.f_code, reader.f_lasti):
            mistake = "is never None"
        elif Exception in catchers or BaseException in catchers:
            mistake = "raises nothing to catch"
        else:
            return False
        line = bytecode.describe_line(reader.f_code, reader.f_lineno)
        self._ambiguous_read = (
            f"state.{name} reads as zeros until it is set, so it {mistake} ({line}). "
            f"To ask whether it is set, write hasattr(state, {name!r})."
        )
        raise AmbiguousRead


def read_attribute(state: State, name: str) -> Value:
    """As `state.name` reads it."""
    kept = vars(state)
    if name not in kept:
        kept[name] = state._make_zeros(name)
    return kept[name]


def _catchers(reader: FrameType) -> list[object]:
    """The exceptions that the rule and its helpers would catch at this point."""
    catchers: list[object] = []
    frame: FrameType | None = reader
    while frame and frame.f_code is not call_with.__code__:
        for name in bytecode.exceptions_caught(frame.f_code, frame.f_lasti):
            caught = ChainMap(dict(frame.f_locals), frame.f_globals, vars(builtins)).get(name)
            catchers += caught if isinstance(caught, tuple) else [caught]
        frame = frame.f_back
    return catchers


def call_with(
    update: Callable[..., Value], x: Value, gradient: Any, state: State, keywords: Mapping[str, Any]
) -> Value:
    """Call a rule's function, and refuse it if it read its state in a way that has two meanings."""
    try:
        return update(x, gradient, state, **keywords)
    finally:
        if state._ambiguous_read:
            raise RuleError(state._ambiguous_read) from None


class Zeros(np.ndarray):
    """A state's first zeros, and what is worked out from them. While its entries are alike, as a
    counter's are, it passes for one number: in an `if`, or in `math.sqrt`."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(Zeros)

    def __float__(self) -> float:
        values = np.unique(np.asarray(self))
        if len(values) > 1:
            raise RuleError(
                "The rule needs one number, as for `if` or math.sqrt, but has one for each "
                "coordinate. Use np.where, np.sqrt or a norm."
            )
        return float(values[0])

    def __bool__(self) -> bool:
        return bool(float(self))

    def __int__(self) -> int:
        return int(float(self))


def make_vectors_plain(kept: dict[str, Value]) -> None:
    """What has unlike entries is no counter, and NumPy is twice as fast on its own arrays."""
    for name, value in kept.items():
        if type(value) is Zeros and value.size and value.item(0) != value.item(-1):
            kept[name] = np.asarray(value)
