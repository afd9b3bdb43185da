"""How numbers, counts and lists are put into words, wherever Ravine says them."""

from decimal import Decimal, localcontext
from fractions import Fraction
from numbers import Real

DIGITS = 6
_LONGEST_FRACTION = 10**18


def number(value: float | Fraction, digits: int = DIGITS) -> str:
    """A fraction too long to read is rounded, and marked with ≈."""
    if not isinstance(value, Fraction):
        return f"{value + 0.0:.{digits}g}"
    if max(abs(value.numerator), value.denominator) < _LONGEST_FRACTION:
        return str(value)
    with localcontext(prec=digits):
        return f"≈{Decimal(value.numerator) / value.denominator:g}"


def setting(value: object) -> str:
    if isinstance(value, str | bool | None):
        return str(value)
    return number(float(value)) if isinstance(value, Real | Decimal) else "scheduled"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else "�" for c in text)
