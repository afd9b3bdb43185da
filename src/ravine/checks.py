"""Checks on the numbers and names that users pass in, each with one clear message."""

import difflib
import math
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Real

from ravine import wording

Number = float | Fraction


def finite(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        # An array or a tensor of no dimensions holds one number.
        if getattr(value, "shape", None) == () and hasattr(value, "item"):
            return finite(name, value.item())
        raise ValueError(f"{name} must be a number, not {value!r:.60}.")
    try:
        number = float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for a floating-point number.") from None
    if not math.isfinite(number):
        raise ValueError(f"{name} must be a finite number, not {number}.")
    return number


def non_negative(name: str, value: object) -> float:
    number = finite(name, value)
    if number < 0:
        raise ValueError(f"{name} must not be negative, but is {wording.number(number)}.")
    return number


def positive(name: str, value: object) -> float:
    number = finite(name, value)
    if number <= 0:
        raise ValueError(f"{name} must be positive, but is {wording.number(number)}.")
    return number


def unit_interval(name: str, value: object) -> float:
    number = finite(name, value)
    if not 0 <= number <= 1:
        raise ValueError(f"{name} must be between 0 and 1, but is {number}.")
    return number


def count(name: str, value: object) -> int:
    number = non_negative(name, value)
    if not number.is_integer():
        raise ValueError(f"{name} must be a whole number, not {number}.")
    return int(value) if isinstance(value, Integral) else int(number)


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that offers the closest known name, or nothing if none is close."""
    close = difflib.get_close_matches(word[:100].lower(), list(known), n=1, cutoff=cutoff)
    return f" Did you mean {close[0]!r}?" if close else ""
