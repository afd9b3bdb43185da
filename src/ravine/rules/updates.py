"""The update rules, as pure arithmetic on one coordinate or on an array of them.

A `probe` says where the gradient is taken. An `update` returns the next position, velocity and
state. They run unchanged on floats, fractions, arrays, symbols and under Numba.
"""

from typing import Any

# Anything with arithmetic: a float, a Fraction, an array, a symbol.
Value = Any
State = tuple[Value, ...]
Next = tuple[Value, Value, State]

# PyTorch's defaults, with ε outside the root.
ADAGRAD_EPSILON = 1e-10
RMSPROP_DECAY = 0.99
ADAM_DECAY = 0.999
EPSILON = 1e-8


def at_position(x: Value, v: Value, momentum: Value) -> Value:
    return x


def at_lookahead(x: Value, v: Value, momentum: Value) -> Value:
    """Nesterov (1983): look where the velocity is about to carry the position, x + μv."""
    return x + momentum * v


def descent(x: Value, v: Value, state: State, g: Value, lr: Value, momentum: Value) -> Next:
    """x ← x − ηg."""
    v = -lr * g
    return x + v, v, state


def heavy_ball(x: Value, v: Value, state: State, g: Value, lr: Value, momentum: Value) -> Next:
    """Polyak (1964): v ← μv − ηg, x ← x + v. Nesterov differs only in its probe."""
    v = momentum * v - lr * g
    return x + v, v, state


def adagrad(x: Value, v: Value, state: State, g: Value, lr: Value, momentum: Value) -> Next:
    """Duchi, Hazan and Singer (2011): s ← s + g², x ← x − ηg/(√s + ε)."""
    squares = state[0] + g * g
    v = -lr * g / (squares**0.5 + ADAGRAD_EPSILON)
    return x + v, v, (squares,)


def rmsprop(x: Value, v: Value, state: State, g: Value, lr: Value, momentum: Value) -> Next:
    """Tieleman and Hinton (2012): AdaGrad with a running mean of g² in place of the sum."""
    squares = RMSPROP_DECAY * state[0] + (1 - RMSPROP_DECAY) * g * g
    v = -lr * g / (squares**0.5 + EPSILON)
    return x + v, v, (squares,)


def adam(x: Value, v: Value, state: State, g: Value, lr: Value, momentum: Value) -> Next:
    """Kingma and Ba (2015): running means of g and g², corrected for starting at 0. μ is β₁."""
    mean = momentum * state[0] + (1 - momentum) * g
    squares = ADAM_DECAY * state[1] + (1 - ADAM_DECAY) * g * g
    # Running products stand for βᵗ, so that the rule needs no step count.
    mean_bias, squares_bias = momentum * state[2], ADAM_DECAY * state[3]
    v = -lr * (mean / (1 - mean_bias)) / ((squares / (1 - squares_bias)) ** 0.5 + EPSILON)
    return x + v, v, (mean, squares, mean_bias, squares_bias)
