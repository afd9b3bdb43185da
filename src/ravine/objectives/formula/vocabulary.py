"""The words of a formula: functions, constants, and how names are spelled."""

import math
import re
import unicodedata
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from ravine.objectives.formula.constants import fold
from ravine.program.expression import Node, call


class Function(NamedTuple):
    build: Callable[..., Node]
    takes_many: bool = False


def _of_many(op: str) -> Function:
    return Function(lambda *args: reduce(lambda a, b: fold(call(op, a, b)), args), takes_many=True)


FUNCTIONS = {
    **{
        name: Function(partial(call, name))
        for name in (
            *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "abs", "sqrt"),
            *("exp", "log2", "log10", "log1p", "sigmoid", "softplus"),
        )
    },
    "ln": Function(partial(call, "log")),
    "sec": Function(lambda a: 1 / fold(call("cos", a))),
    "csc": Function(lambda a: 1 / fold(call("sin", a))),
    "cot": Function(lambda a: 1 / fold(call("tan", a))),
    "relu": Function(lambda a: call("maximum", a, 0)),
    "max": _of_many("maximum"),
    "min": _of_many("minimum"),
}
CONSTANTS = {"π": math.pi, "e": math.e}
_GREEK = {
    **{
        unicodedata.name(letter).split()[-1].lower(): letter
        for letter in "αβγδεζηθκμνρστφχψωπ"  # Not xi: that is x·i as often as ξ.
    },
    "lambda": "λ",
}
SPELLINGS = {
    **{name: name for name in FUNCTIONS},
    **_GREEK,
    **{"log": "ln", "arcsin": "asin", "arccos": "acos", "arctan": "atan"},
    **{"maximum": "max", "minimum": "min"},
}
"""Every word in lower case, and what it stands for."""


MISTAKEN = {
    **{"sine": "sin", "cosine": "cos", "tangent": "tan", "tg": "tan", "ctg": "cot"},
    **{"lg": "log10", "sh": "sinh", "ch": "cosh", "σ": "sigmoid", "square": "x^2", "pow": "x^y"},
    **dict.fromkeys(("sign", "sgn", "arcsinh", "asinh", "acosh", "atanh", "nan", "inf"), ""),
}
"""Words whose nearest function in spelling is not the one meant, and what to write, if anything."""
FUNCTION_LETTERS = frozenset("fghFGσγΓφΦψζ")
"""Before a bracket, one of these more likely names a function than a factor."""


def canonical(name: str) -> str:
    """One spelling for each name: x_1, x₁ and x[1] are x1, and theta is θ."""
    name = unicodedata.normalize("NFKC", name)
    indexed = re.fullmatch(r"(.*?)_?[{\[]?(\d+)[}\]]?", name)
    stem, index = indexed.groups() if indexed else (name, "")
    return _GREEK.get(stem.lower(), stem) + index


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts x2 before x10."""
    parts = re.split(r"(\d{1,9})", name.casefold())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]
