"""Run a program on fractions, and stop before they grow beyond use."""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction

from ravine.objectives.formula.program import Program

MAX_DIGITS = 20_000
MAX_TOTAL_DIGITS = 60_000_000
"""Over every intermediate result of a run. It bounds the time where digits grow slowly."""
# Even the smallest fraction takes as long to handle as this many digits.
_OVERHEAD_DIGITS = 200


def _digits(number: Fraction) -> float:
    return max(number.numerator.bit_length(), number.denominator.bit_length()) * math.log10(2)


class TooLongError(ValueError):
    def __init__(self, limit: str) -> None:
        super().__init__(f"The exact fractions pass the limit of {limit}.")


def _no_exact_form(what: str) -> ValueError:
    return ValueError(f"The formula has no exact form: it uses {what}. Use floating point.")


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    if exponent.denominator != 1:
        raise _no_exact_form("a power that is not a whole number")
    if abs(exponent) > MAX_DIGITS / _digits(base):
        raise TooLongError(f"{MAX_DIGITS:,} digits")
    return base**exponent.numerator


_OPERATIONS: dict[str, Callable[..., Fraction]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negate": operator.neg,
    "power": _power,
    "abs": abs,
    "maximum": max,
    "minimum": min,
    "if_greater": lambda left, right, then, otherwise: then if left > right else otherwise,
}


class ExactArithmetic:
    """Evaluates the programs of one run, within one budget. A pole raises ZeroDivisionError."""

    def __init__(self) -> None:
        self._total_digits = 0.0

    def evaluate(self, program: Program, inputs: Sequence[Fraction]) -> list[Fraction]:
        slots = list(inputs)
        for op, args, value in program.instructions[len(inputs) :]:
            if op == "constant":
                if not isinstance(value, Fraction):
                    raise _no_exact_form(f"the irrational number {value:.6g}")
                slots.append(value)
            elif op in _OPERATIONS:
                slots.append(self._counted(_OPERATIONS[op](*(slots[arg] for arg in args))))
            else:
                raise _no_exact_form(op)
        return [slots[slot] for slot in program.outputs]

    def _counted(self, result: Fraction) -> Fraction:
        digits = _digits(result)
        # Reducing a fraction takes time that grows with the square of its length.
        self._total_digits += _OVERHEAD_DIGITS + digits * max(1, digits / 2000)
        if digits > MAX_DIGITS:
            raise TooLongError(f"{MAX_DIGITS:,} digits")
        if self._total_digits > MAX_TOTAL_DIGITS:
            raise TooLongError("total work for one run")
        return result
