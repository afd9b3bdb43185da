"""Stand-ins for Python's own functions, so that a rule which calls them can be traced."""

import builtins
import math
from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from ravine.program.symbols import Symbol

_IN_MATH = ("sqrt", "exp", "log2", "log10", "log1p", "sin", "cos", "tanh", "fabs", "floor")


def _or_symbolic(plain: Callable[..., Any], symbolic: Callable[..., Any]) -> Callable[..., Any]:
    def either(*args: Any, **keywords: Any) -> Any:
        return (symbolic if any(isinstance(a, Symbol) for a in args) else plain)(*args, **keywords)

    return either


def _of_one(of_many: Callable[..., Any], of_vector: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: (of_vector if len(args) == 1 else of_many)(*args)


_STAND_INS: dict[Any, Any] = {
    plain: _or_symbolic(plain, symbolic)
    for plain, symbolic in {
        **{getattr(math, name): getattr(np, name) for name in _IN_MATH},
        math.log: lambda a, base=None: np.log(a) if base is None else np.log(a) / np.log(base),
        **{math.pow: np.power, float: np.positive, len: np.size, sum: np.sum},
        **{any: np.any, all: np.all, max: _of_one(max, np.max), min: _of_one(min, np.min)},
    }.items()
}
_STAND_INS[math] = SimpleNamespace(
    **vars(math) | {f.__name__: _STAND_INS[f] for f in _STAND_INS if f.__module__ == "math"}
)


def for_symbols(function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy in which `math` and the likes of `len` take symbols too. No method of a symbol's
    could make them return another."""
    if not isinstance(function, FunctionType):
        return function
    scope = vars(builtins) | function.__globals__
    scope |= {
        name: stand_in
        for name in scope.keys() & function.__code__.co_names
        for plain, stand_in in _STAND_INS.items()
        if scope[name] is plain
    }
    twin = FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin
