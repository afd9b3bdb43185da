"""Sine and cosine in plain arithmetic, which a compiler can spread over vector lanes.

Single runs use them too. Chaotic paths magnify the last bit, so only the same arithmetic lets a
single run reproduce a cell of a sweep.
"""

import math
from fractions import Fraction

REACH = 1e6
"""The largest angle whose quarter turns fit the 20 bits that `_HIGH` and `_MIDDLE` leave free."""

_HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755")
_HIGH = math.floor(_HALF_PI * 2**32) / 2**32
_MIDDLE = math.floor((_HALF_PI - Fraction(_HIGH)) * 2**65) / 2**65
_LOW = float(_HALF_PI - Fraction(_HIGH) - Fraction(_MIDDLE))
_QUARTERS_PER_RADIAN = 2 / math.pi
# Adding this and taking it away again rounds to a whole number.
_ROUND = 1.5 * 2**52
# Taylor's coefficients, enough for full precision within ±π/4.
_S1, _S2, _S3, _S4, _S5, _S6, _S7, _S8 = (
    (-1) ** k / math.factorial(2 * k + 1) for k in range(1, 9)
)
_C1, _C2, _C3, _C4, _C5, _C6, _C7, _C8 = ((-1) ** k / math.factorial(2 * k) for k in range(1, 9))


def shifted_sine(angle: float, shift: float) -> float:
    """sin(angle + shift·π/2) to two units in the last place, for |angle| ≤ REACH."""
    quarters = (angle * _QUARTERS_PER_RADIAN + _ROUND) - _ROUND
    r = ((angle - quarters * _HIGH) - quarters * _MIDDLE) - quarters * _LOW
    quarters += shift
    quadrant = quarters - 4 * ((quarters * 0.25 - 0.375 + _ROUND) - _ROUND)
    z = r * r
    if abs(quadrant - 2) == 1:
        tail = _C5 + z * (_C6 + z * (_C7 + z * _C8))
        value = 1 + z * (_C1 + z * (_C2 + z * (_C3 + z * (_C4 + z * tail))))
    else:
        tail = _S5 + z * (_S6 + z * (_S7 + z * _S8))
        value = r + r * z * (_S1 + z * (_S2 + z * (_S3 + z * (_S4 + z * tail))))
    return -value if quadrant > 1.5 else value  # type: ignore[no-any-return]


def sin(angle: float) -> float:
    return shifted_sine(angle, 0.0) if -REACH <= angle <= REACH else math.sin(angle)


def cos(angle: float) -> float:
    return shifted_sine(angle, 1.0) if -REACH <= angle <= REACH else math.cos(angle)
