"""A copy of a rule's function that can reach only what a trace can hold.

Each global, closure variable and default is replaced: a known function by its stand-in, a helper by
such a copy, and any other object by a view that can only be read. So a rule that draws a random
number, prints, or changes anything outside its state raises, and is not traced.
"""

import builtins
import inspect
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from enum import Enum
from fractions import Fraction
from functools import partial
from types import CellType, FrameType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NoReturn

import numpy as np

from ravine.rules import bytecode
from ravine.rules.placeholders import UntraceableError
from ravine.rules.text import TextFunction
from ravine.rules.vocabulary import FUNCTIONS

_DICTIONARIES = (dict, OrderedDict, MappingProxyType)
_CONSTANTS = (int, float, bool, str, type(None), range, Fraction, np.float64, np.int64, np.bool_)


def stand_in(value: Any) -> Any:
    if type(value) in _CONSTANTS or _is_plain_enum(value):
        return value
    if type(value) is tuple:
        return tuple(map(stand_in, value))
    if isinstance(value, TextFunction):
        return value.for_tracing()
    if callable(value) and isinstance(value, Hashable) and value in FUNCTIONS:
        return FUNCTIONS[value]
    return _ReadOnly(value)


def _is_plain_enum(value: object) -> bool:
    """One with no code of its own, which could do anything."""
    if not (isinstance(value, Enum) and type(value.value) in _CONSTANTS):
        return False
    members = vars(type(value)).items()
    return all(name.startswith("_") or name in type(value).__members__ for name, _ in members)


class _ReadOnly:
    """An object outside the rule. What the rule takes from it is replaced in turn."""

    __slots__ = ("_viewed",)
    __array_ufunc__ = None

    def __init__(self, viewed: Any) -> None:
        object.__setattr__(self, "_viewed", viewed)

    def __getattr__(self, name: str) -> Any:
        viewed = self._viewed
        if type(viewed) in _DICTIONARIES and name in ("get", "keys", "values", "items"):
            return getattr({key: stand_in(entry) for key, entry in viewed.items()}, name)
        is_field = isinstance(viewed, ModuleType) or name in getattr(viewed, "_fields", ())
        if not is_field:
            # A descriptor runs code, which may give another value each time.
            stored = inspect.getattr_static(viewed, name)
            if isinstance(stored, property):
                return stand_in(stored.fget)(self)
            is_method = isinstance(stored, FunctionType | staticmethod | classmethod)
            if hasattr(stored, "__get__") and not (is_method or inspect.ismemberdescriptor(stored)):
                raise UntraceableError
        return stand_in(getattr(viewed, name))

    def __getitem__(self, key: Any) -> Any:
        return stand_in(self._collection()[key])

    def __iter__(self) -> Iterator[Any]:
        return map(stand_in, self._collection())

    def __len__(self) -> int:
        return len(self._collection())

    def _collection(self) -> Any:
        if type(self._viewed) in (list, np.ndarray, *_DICTIONARIES) or isinstance(
            self._viewed, tuple
        ):
            return self._viewed
        raise UntraceableError

    def __bool__(self) -> bool:
        return callable(self._viewed) or bool(self._collection())

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        viewed = self._viewed
        if isinstance(viewed, FunctionType):
            flags = {name for name, value in keywords.items() if isinstance(value, bool | Enum)}
            return _copy_of(viewed, flags)(*args, **keywords)
        if isinstance(viewed, MethodType):
            return stand_in(viewed.__func__)(stand_in(viewed.__self__), *args, **keywords)
        if isinstance(viewed, partial):
            given = {name: stand_in(value) for name, value in viewed.keywords.items()}
            return stand_in(viewed.func)(*stand_in(viewed.args), *args, **given | keywords)
        if isinstance(type(viewed).__call__, FunctionType):
            return stand_in(viewed.__call__)(*args, **keywords)
        raise UntraceableError

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise UntraceableError

    __setattr__ = __eq__ = __array__ = __repr__ = __format__ = _refuse


def _import(*args: Any) -> Any:
    return stand_in(__import__(*args))


def is_stand_in(frame: FrameType) -> bool:
    """Whether it runs the copy of a rule, or of one of its helpers."""
    return frame.f_builtins.get("__import__") is _import


def _copy_of(function: FunctionType, flags: set[str]) -> FunctionType:
    code = function.__code__
    if line := bytecode.untraceable_line(code, flags):
        raise UntraceableError(f"its trace stops at {line}")
    known = vars(builtins) | function.__globals__
    scope = {name: stand_in(known[name]) for name in bytecode.names(code) & known.keys()}
    scope["__builtins__"] = {"__import__": _import}
    closure = tuple(CellType(stand_in(cell.cell_contents)) for cell in function.__closure__ or ())
    copy = FunctionType(code, scope, None, stand_in(function.__defaults__), closure)
    defaults = function.__kwdefaults__ or {}
    copy.__kwdefaults__ = {name: stand_in(value) for name, value in defaults.items()}
    return copy
