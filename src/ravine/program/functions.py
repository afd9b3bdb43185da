"""Functions written out in plain arithmetic, which a compiler can spread over vector lanes.

Single runs use them too. Chaotic paths magnify the last bit, so only the same arithmetic lets a
single run reproduce a cell of a sweep.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial, reduce

import numpy as np

from ravine.program.symbols import Value, apply

# The largest angle whose quarter turns fit the 20 bits that `_HIGH` and `_MIDDLE` leave free.
_REACH = 1e6
_HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755")
_HIGH = math.floor(_HALF_PI * 2**32) / 2**32
_MIDDLE = math.floor((_HALF_PI - Fraction(_HIGH)) * 2**65) / 2**65
_LOW = float(_HALF_PI - Fraction(_HIGH) - Fraction(_MIDDLE))
_QUARTERS_PER_RADIAN = 2 / math.pi
# Adding this and taking it away again rounds to a whole number.
_ROUND = 1.5 * 2**52
# Taylor's coefficients, enough for full precision within ±π/4.
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 9)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(9)]


def _polynomial(z: Value, coefficients: Sequence[float]) -> Value:
    return reduce(lambda tail, coefficient: coefficient + z * tail, reversed(coefficients))


def _sine(name: str, shift: int, angle: Value) -> Value:
    """sin(angle + shift·π/2), to two units in the last place."""
    quarters = (angle * _QUARTERS_PER_RADIAN + _ROUND) - _ROUND
    r = ((angle - quarters * _HIGH) - quarters * _MIDDLE) - quarters * _LOW
    quarters = quarters + shift
    quadrant = quarters - 4 * ((quarters * 0.25 - 0.375 + _ROUND) - _ROUND)
    z = r * r
    odd = abs(quadrant - 2) == 1
    value = np.where(odd, _polynomial(z, _COSINE), r + r * z * _polynomial(z, _SINE))
    near = np.where(quadrant > 1.5, -value, value)
    return apply(f"{name}_where", abs(angle) > _REACH, angle, near)


def _maximum(a: Value, b: Value) -> Value:
    return np.where(a == a, np.where(a > b, a, b), a)


EXPANSIONS: dict[str, Callable[..., Value]] = {
    "sin": partial(_sine, "sin", 0),
    "cos": partial(_sine, "cos", 1),
    "maximum": _maximum,
    "minimum": lambda a, b: np.where(a == a, np.where(a < b, a, b), a),
    "sign": lambda a: np.where(a > 0, 1, np.where(a < 0, -1, abs(a))),
    "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
    "softplus": lambda a: _maximum(a, 0) + np.log1p(np.exp(-abs(a))),
}
"""What each operation becomes. The rest are single instructions, or calls to the C library."""
