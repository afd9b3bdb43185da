"""The exponential, and the functions that are made of it."""

import math
from fractions import Fraction

import numpy as np

from ravine.program.functions.series import economised, parts, polynomial, rounded, tangent_excess
from ravine.program.symbols import Value, apply

LN2 = Fraction("0.69314718055994530941723212145817656807550013436026")
LN2_HIGH, LN2_LOW = parts(LN2, 32)
BEYOND = 760
"""Past this either way, eˣ is infinite or 0."""


def _term(k: int) -> Fraction:
    return Fraction(1, math.factorial(k + 2))


def _reduced(x: Value, tail: Value = None) -> tuple[Value, Value]:
    """k and p, where e^(x + tail) = 2ᵏ·(1 + p)."""
    k = rounded(x * float(1 / LN2))
    r = (x - k * LN2_HIGH) - (k * LN2_LOW if tail is None else k * LN2_LOW - tail)
    return k, r + r * r * polynomial(r, economised(_term, -0.347, 0.347, 10))


def scaled(value: Value, k: Value) -> Value:
    """In two steps, since 2ᵏ alone may be out of range."""
    half = rounded(k * 0.5)
    return value * apply("power_of_two", half) * apply("power_of_two", k - half)


def _at_most(limit: float, x: Value) -> Value:
    return np.where(x > limit, limit, x)


def exp(x: Value, tail: Value = None) -> Value:
    x = _at_most(BEYOND, x)
    k, p = _reduced(np.where(x < -BEYOND, -BEYOND, x), tail)
    return scaled(1 + p, k)


def decay(x: Value) -> tuple[Value, Value]:
    """k and p, where e^−|x| = 2ᵏ·(1 + p)."""
    return _reduced(-_at_most(BEYOND, abs(x)))


def _half_exp(a: Value) -> Value:
    k, p = _reduced(_at_most(711, a))
    return (4 + 4 * p) * apply("power_of_two", k - 4) * 2


def cosh(x: Value) -> Value:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def _sinh_term(k: int) -> Fraction:
    return Fraction(1, math.factorial(2 * k + 3))


def sinh(x: Value) -> Value:
    half, z = _half_exp(abs(x)), x * x
    large = half - 0.25 / half
    small = x + x * z * polynomial(z, economised(_sinh_term, 0, 1, 7))
    return np.where(z < 1, small, np.where(x < 0, -large, large))


def _one_plus_decay(x: Value) -> tuple[Value, Value]:
    """2ᵏ of `decay`, kept in range, and 1 + e^−|x|."""
    k, p = decay(x)
    scale = apply("power_of_two", np.where(k < -1000, -1000, k))
    return scale, (1 + scale) + scale * p


def tanh(x: Value) -> Value:
    """a·(1 + excess) near 0 and 1 − 2e/(1 + e) beyond, for e = e⁻²ᵃ, with one division for both."""
    a, (_, p), (scale, total) = abs(x), decay(x + x), _one_plus_decay(x + x)
    (above, below), small = tangent_excess(-(x * x)), a < 0.75
    ratio = np.where(small, a * above, -2 * scale * (1 + p)) / np.where(small, below, total)
    value = np.where(small, a, 1) + ratio
    return np.where(x < 0, -value, value)


def sigmoid(x: Value) -> Value:
    """With e = e^−|x|: 1/(1 + e) or e/(1 + e), each as a small change to a power of two."""
    (k, p), (scale, total), below = decay(x), _one_plus_decay(x), np.where(x < 0, 1, 0)
    return scaled(1 + (p * (below - scale) - scale) / total, below * k)


def sigmoid_slope(x: Value) -> Value:
    """e/(1 + e)², which shares its work with `sigmoid` and `tanh`."""
    (k, p), (_, total) = decay(x), _one_plus_decay(x)
    return scaled((1 + p) / (total * total), k)
