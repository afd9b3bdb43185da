"""Polynomials from Taylor's series, and constants in more digits than a float holds."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache

from ravine.program.symbols import Value

# Adding this and taking it away again rounds to a whole number.
_ROUND = 1.5 * 2**52


def rounded(a: Value) -> Value:
    return (a + _ROUND) - _ROUND


def parts(number: Fraction, *bits: int) -> list[float]:
    """Floats that add up to a number. Each but the last ends so many bits after the point."""
    if not bits:
        return [float(number)]
    first = Fraction(math.floor(number * 2 ** bits[0]), 2 ** bits[0])
    return [float(first), *parts(number - first, *bits[1:])]


def polynomial(z: Value, coefficients: Sequence[float]) -> Value:
    """Estrin's scheme: its terms do not wait for each other, as Horner's do."""
    terms: list[Value] = list(coefficients)
    while len(terms) > 1:
        pairs = [terms[k] + z * terms[k + 1] for k in range(0, len(terms) - 1, 2)]
        terms, z = pairs + terms[2 * len(pairs) :], z * z
    return terms[0]


@cache
def economised(term: Callable[[int], Fraction], low: float, high: float, count: int) -> list[float]:
    """The `count` coefficients that best stand for a power series from `low` to `high`.

    Each higher power is traded for the lower ones of the Chebyshev polynomial that has it.
    """
    series = [term(k) for k in range(5 * count // 2)]
    middle, radius = (Fraction(str(high)) + sign * Fraction(str(low)) for sign in (1, -1))
    middle, radius = middle / 2, radius / 2
    chebyshev = [[Fraction(1)], [-middle, Fraction(1)]]  # Scaled to a leading coefficient of 1.
    while len(chebyshev) < len(series):
        weight = radius**2 / (2 if len(chebyshev) == 2 else 4)
        (*_, older, last), zero = chebyshev, [Fraction(0)]
        rows = zip(zero + last, last + zero, older + 2 * zero, strict=True)
        chebyshev.append([a - middle * b - weight * c for a, b, c in rows])
    while len(series) > count:
        top = series.pop()
        series = [a - top * b for a, b in zip(series, chebyshev[len(series)], strict=False)]
    return [*map(float, series)]


def tangent_excess(z: Value) -> tuple[Value, Value]:
    """tan(r)/r − 1 for z = r² as a numerator and a denominator, and so tanh's for z = −r².

    Nine levels of Lambert's continued fraction are enough within ±π/4.
    """
    below, above = [17], [1]
    for odd in range(15, 0, -2):
        shifted = [0, *above]
        size = max(len(below), len(shifted))
        padded = ([*part, *[0] * (size - len(part))] for part in (below, shifted))
        below, above = [odd * b - a for b, a in zip(*padded, strict=True)], below
    excess = [(a - b) / below[0] for a, b in zip(above, below, strict=True)]
    return z * polynomial(z, excess[1:]), 1 + z * polynomial(z, [b / below[0] for b in below[1:]])
