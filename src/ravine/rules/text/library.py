"""The functions and operators that a rule's text may use, and the values that they may give.

Each takes a time that is bounded by the length of x, provided that whole numbers are small and that
no vector holds Python objects. `checked` keeps that so.
"""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ravine.program.symbols import Value
from ravine.rules.placeholders import Placeholder, example_of
from ravine.rules.text.mistakes import RuleTextError
from ravine.rules.vocabulary import FUNCTIONS, METHODS

_WHOLE_BITS = 63
"""NumPy would keep a larger whole number as a Python object, whose powers can take for ever."""
_TOO_LARGE = (
    f"This whole number is past the limit of 2**{_WHOLE_BITS}. "
    "Write it with a decimal point, as in `2.0**step`."
)
_ALWAYS_FINE = frozenset({float, np.float64, bool, np.bool_})


def checked(value: Value) -> Value:
    if type(value) in _ALWAYS_FINE:
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            raise RuleTextError("This calculates with `None`.")
    elif isinstance(value, int) and value.bit_length() > _WHOLE_BITS:
        raise RuleTextError(_TOO_LARGE)
    return value


def _bounded(power: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    """Python would work out all of 9**9**9 before `checked` saw it."""

    def bounded_power(base: Value, exponent: Value) -> Value:
        if isinstance(exponent, int) and exponent > _WHOLE_BITS:
            number = example_of(base) if isinstance(base, Placeholder) else base
            if isinstance(number, int) and abs(number) > 1:
                raise RuleTextError(_TOO_LARGE)
        return power(base, exponent)

    return bounded_power


Operator = Callable[..., Value]
BINARY: dict[type[ast.AST], tuple[Operator, Operator]] = {
    ast.Add: (operator.add, operator.iadd),
    ast.Sub: (operator.sub, operator.isub),
    ast.Mult: (operator.mul, operator.imul),
    ast.Div: (operator.truediv, operator.itruediv),
    ast.FloorDiv: (operator.floordiv, operator.ifloordiv),
    ast.Mod: (operator.mod, operator.imod),
    ast.Pow: (_bounded(operator.pow), _bounded(operator.ipow)),
    ast.MatMult: (operator.matmul, operator.imatmul),
    ast.BitAnd: (operator.and_, operator.iand),
    ast.BitOr: (operator.or_, operator.ior),
}
"""For `a + b`, and for `a += b`."""
UNARY: dict[type[ast.AST], Operator] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
COMPARISONS: dict[type[ast.AST], Operator] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}


class Function(NamedTuple):
    plain: Callable[..., Any]
    traced: Callable[..., Any]
    counts: range
    """How many values it takes. A further one could be where NumPy writes, or a count of digits."""
    keywords: tuple[str, ...] = ()


_COUNTS: dict[Any, range] = {
    **dict.fromkeys([np.dot, np.vdot, np.inner, np.full_like, math.pow], range(2, 3)),
    **dict.fromkeys([np.linalg.norm, math.log], range(1, 3)),
    **dict.fromkeys([max, min], range(1, 10)),
    np.clip: range(1, 4),
    np.where: range(3, 4),
}
_KEYWORDS: dict[Any, tuple[str, ...]] = {np.linalg.norm: ("ord",), np.clip: ("a_min", "a_max")}
_OF_PYTHON = (abs, all, any, bool, float, int, len, max, min, round, sum)


def _function(plain: Callable[..., Any]) -> Function:
    count = plain.nin if isinstance(plain, np.ufunc) else 1
    counts = _COUNTS.get(plain, range(count, count + 1))
    return Function(plain, FUNCTIONS[plain], counts, _KEYWORDS.get(plain, ()))


def _traceable_in(module: Any) -> dict[str, Function]:
    return {
        f"{module.__name__}.{name}": _function(member)
        for name, member in vars(module).items()
        if callable(member) and member in FUNCTIONS and member is not np.errstate
    }


LIBRARY: dict[str, Function] = {
    **_traceable_in(np),
    **_traceable_in(np.linalg),
    **_traceable_in(math),
    **{function.__name__: _function(function) for function in _OF_PYTHON},
    "pow": Function(_bounded(pow), _bounded(pow), range(2, 3)),
}
"""By full name, such as "numpy.linalg.norm"."""
FILLING = ("numpy.zeros", "numpy.ones")
"""These take a length, which must be that of x."""
CONSTANTS: dict[str, float] = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (np, math)
    for name in ("e", "inf", "nan", "pi")
}
MODULES = ("numpy", "numpy.linalg", "math")
ARRAY_METHODS: dict[str, range] = {
    **dict.fromkeys(METHODS, range(1)),
    "dot": range(1, 2),
    "clip": range(1, 3),
}
"""How many values each takes."""
