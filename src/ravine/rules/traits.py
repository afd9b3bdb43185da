"""What kind of rule it is, found by trying a few updates at settings of no significance.

The answers choose default settings and say which theory applies. No run's path depends on them
otherwise.
"""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ravine.program.symbols import Value
from ravine.rules.calling import Oracle
from ravine.rules.outside import SharedStateError

if TYPE_CHECKING:
    from ravine.rules.form import Rule

_ARITHMETIC = {"variable", "constant", "add", "subtract", "multiply", "divide", "negate"}
# The losses of the trials. Each has its true gradient, or a line search might never end.
_WAVES = Oracle(np.sin, lambda x: (1 - np.cos(x)).sum(axis=0))


def bowl(curvature: float) -> Oracle:
    return Oracle(lambda x: curvature * x, lambda x: curvature * (x * x).sum(axis=0) / 2)


def _slope(steepness: float) -> Oracle:
    """Its gradient is NaN at infinity, which ends a search for the bottom."""
    return Oracle(lambda x: steepness + 0 * x, lambda x: steepness * x.sum(axis=0))


class Gains(NamedTuple):
    """The first move ÷ the gradient, for gradients of three sizes. NaN if that is not known."""

    small: float = np.nan
    twice_small: float = np.nan
    huge: float = np.nan


def _trial_values(rule: Rule, **given: float) -> list[float]:
    values = rule.setting_values(**{"lr": 0.37, "momentum": 0.61} | given)
    return [float(value) if isinstance(value, Real) else 0.5 for value in values]


@np.errstate(all="ignore")
def trial_path(
    rule: Rule, x: Value = 1.0, steps: int = 5, oracle: Oracle = _WAVES, /, **given: float
) -> Value:
    """Shape (steps, 2, d, 1): the lookahead and the next position of each update."""
    x, values = np.array(x, ndmin=2), _trial_values(rule, **given)
    state, path = rule.initial_state(x), []
    with rule.on_trial():
        for step in range(steps):
            lookahead, _, x, state, *_ = rule.advance(x, state, step, values, oracle)
            path.append([lookahead, x])
    return np.array(path)


def gains(rule: Rule) -> Gains:
    if rule.takes_loss:  # Its move depends on the loss too, so one slope tells nothing.
        return Gains()

    def gain(slope: float) -> float:
        path = trial_path(rule, np.zeros((2, 1)), 3, _slope(slope))
        positions = path[:, 1, 0, 0]
        first_move = positions[np.argmax(positions != 0)]  # A warm-up may begin with no move.
        return float(first_move / slope)

    try:
        found = Gains(gain(1e-3), gain(2e-3), gain(1e9))
        is_random = gain(1e-3) != found.small
    except SharedStateError:
        raise
    except Exception:  # It may be written for one size. If not, the run shows its error.
        return Gains()
    return Gains() if is_random else found


@np.errstate(all="ignore")
def is_linear(rule: Rule) -> bool:
    if not rule.trace or rule.counts_steps:
        return False
    program = rule.trace.written
    operations = {program.instructions[slot].op for slot in program.needed(program.outputs)}
    if not operations <= _ARITHMETIC:
        return False
    # Thrice the input gives thrice the output, unless the state counts or multiplies itself.
    once = np.linspace(0.3, 0.8, 1 + len(rule.trace.state))
    x, *state = (np.array([[value, 3 * value]]) for value in once)
    update = rule.advance(x, state, 0, _trial_values(rule), bowl(1))
    after = np.array([update.x, *update.state])
    return np.allclose(3 * after[..., 0], after[..., 1], rtol=1e-12, atol=1e-14)


@np.errstate(all="ignore")
def is_disturbed_by_other_runs(rule: Rule, start: Value) -> bool:
    """Whether it repeats its path when it runs alone, but not when another run goes beside it."""

    def last_position(run_count: int) -> Value:
        x = np.repeat(start[:, None], run_count, axis=1)
        state = rule.initial_state(x)
        for step in range(3):
            _, _, x, state, *_ = rule.advance(x, state, step, _trial_values(rule), _WAVES)
        return x[:, 0].tobytes()

    with rule.on_trial():
        try:
            alone = last_position(1)
            is_repeatable = last_position(1) == alone
            return bool(is_repeatable and last_position(2) != alone)
        except Exception:  # The run itself shows the error, if it is the rule's.
            return False


def take_same_path(rule: Rule, other: Rule) -> bool:
    return np.allclose(trial_path(rule), trial_path(other), rtol=1e-12)
