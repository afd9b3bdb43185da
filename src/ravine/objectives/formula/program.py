"""An expression graph as straight-line code, for floats, NumPy arrays or Numba.

The code is made of numbered slots, float literals and the operations below. No character that a
user typed reaches it.
"""

import math
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ravine.checks import Number
from ravine.objectives.formula import sine
from ravine.objectives.formula.expression import Node, in_order

_OPERATORS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negate": "-{0}",
    "sigmoid": "1.0 / (1.0 + exp(-{0}))",
}
SCALAR_SYNTAX = _OPERATORS | {
    "if_greater": "{2} if {0} > {1} else {3}",
    "maximum": "{0} if {0} > {1} or {0} != {0} else {1}",
    "minimum": "{0} if {0} < {1} or {0} != {0} else {1}",
    "softplus": "max({0}, 0.0) + log1p(exp(-abs({0})))",
}
ARRAY_SYNTAX = _OPERATORS | {
    "if_greater": "where({0} > {1}, {2}, {3})",
    "softplus": "logaddexp({0}, 0.0)",
}
_SHARED_NAMES = (
    *("sqrt", "exp", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"),
)
SCALAR_FUNCTIONS = {name: getattr(math, name) for name in _SHARED_NAMES} | {"power": math.pow}
_ON_FLOATS = SCALAR_FUNCTIONS | {"sin": sine.sin, "cos": sine.cos}
_ARRAY_FUNCTIONS = {
    name: getattr(np, name)
    for name in (*_SHARED_NAMES, "power", "maximum", "minimum", "where", "logaddexp")
}
# Whole powers up to this are multiplied out: faster than pow, and the same bits everywhere.
_SMALL_POWER = 32


class Instruction(NamedTuple):
    op: str
    args: tuple[int, ...] = ()
    value: Number = 0


class Program:
    """Instruction k fills slot k. The inputs come first, and equal work is done once."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        self.input_count = len(inputs)
        self.instructions = [Instruction("variable")] * len(inputs)
        self._known: dict[tuple[Instruction, type], int] = {}
        slots = {node: slot for slot, node in enumerate(inputs)}
        for node in in_order(outputs):
            if node not in slots:
                slots[node] = self._lower(node, [slots[arg] for arg in node.args])
        self.outputs = [slots[node] for node in outputs]

    def _lower(self, node: Node, args: list[int]) -> int:
        if node.op == "power" and node.args[1].is_constant:
            exponent = node.args[1].value
            if exponent % 1 == 0 and 1 <= exponent <= _SMALL_POWER:
                return self._multiplied_out(args[0], int(exponent))
        return self._emit(node.op, args, node.value)

    def _multiplied_out(self, base: int, exponent: int) -> int:
        if exponent == 1:
            return base
        half = self._multiplied_out(base, exponent // 2)
        square = self._emit("multiply", [half, half])
        return self._emit("multiply", [square, base]) if exponent % 2 else square

    def _emit(self, op: str, args: list[int], value: Number = 0) -> int:
        instruction = Instruction(op, tuple(sorted(args) if op == "multiply" else args), value)
        slot = self._known.setdefault((instruction, type(value)), len(self.instructions))
        if slot == len(self.instructions):
            self.instructions.append(instruction)
        return slot

    def needed(self, wanted: Iterable[int], given: Container[int] = ()) -> list[int]:
        """The slots that lead to `wanted`, in order, without looking behind those `given`."""
        slots = set(wanted)
        for slot in reversed(range(len(self.instructions))):
            if slot in slots and slot not in given:
                slots.update(self.instructions[slot].args)
        return sorted(slots)

    def line(self, slot: int, syntax: dict[str, str]) -> str:
        op, args, value = self.instructions[slot]
        if op == "constant":
            return f"t{slot} = {float(value)!r}"
        names = [f"t{arg}" for arg in args]
        call = syntax[op].format(*names) if op in syntax else f"{op}({', '.join(names)})"
        return f"t{slot} = {call}"

    def _define(self, syntax: dict[str, str], functions: dict[str, Any]) -> Callable[..., Any]:
        computed = [slot for slot in self.needed(self.outputs) if slot >= self.input_count]
        source = [
            f"def program({', '.join(f't{slot}' for slot in range(self.input_count))}):",
            *(f"    {self.line(slot, syntax)}" for slot in computed),
            f"    return ({''.join(f't{slot}, ' for slot in self.outputs)})",
        ]
        return define("program", source, functions)

    @cached_property
    def on_arrays(self) -> Callable[..., tuple[Any, ...]]:
        """Takes and returns NumPy values. Call it under `np.errstate`."""
        return self._define(ARRAY_SYNTAX, _ARRAY_FUNCTIONS)

    @cached_property
    def on_floats(self) -> Callable[..., Sequence[float]]:
        fast = self._define(SCALAR_SYNTAX, _ON_FLOATS)

        def evaluate(*inputs: float) -> Sequence[float]:
            try:
                outputs: Sequence[float] = fast(*inputs)
            except (ArithmeticError, ValueError):
                # Python raises where floating point has an answer: infinity or NaN.
                with np.errstate(all="ignore"):
                    outputs = [float(out) for out in self._without_raising(*np.array(inputs))]
            return outputs

        return evaluate

    @cached_property
    def _without_raising(self) -> Callable[..., Any]:
        """For NumPy scalars. NumPy's own functions differ from a sweep's in the last bit."""
        return self._define(SCALAR_SYNTAX, {name: partial(_quietly, name) for name in _ON_FLOATS})


def _quietly(name: str, *arguments: float) -> Any:
    try:
        return np.float64(_ON_FLOATS[name](*arguments))
    except (ArithmeticError, ValueError):
        return _ARRAY_FUNCTIONS[name](*arguments)


def define(name: str, source: list[str], functions: dict[str, Any]) -> Callable[..., Any]:
    namespace = {"__name__": __name__, "inf": math.inf, "nan": math.nan, **functions}
    exec("\n".join(source), namespace)
    function: Callable[..., Any] = namespace[name]
    return function
