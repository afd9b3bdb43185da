"""One update of a rule on a formula, as a single program.

The rule runs once on symbols. Floats, fractions and the compiled sweep all execute that record.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ravine.objectives.formula import Symbolic
from ravine.objectives.formula.expression import lift, substitute, variable
from ravine.objectives.formula.program import Program
from ravine.rules import Rule
from ravine.rules.step import advance


class Traced(NamedTuple):
    """Both take x, v, state, lr, momentum, the probe's momentum, noise and parameters."""

    with_gradient: Program
    """Returns the gradient used, then the next x, v and state."""
    with_loss: Program
    """Returns the loss at x, then the next x, v and state."""


@lru_cache(maxsize=128)
def trace(formula: Symbolic, rule: Rule) -> Traced:
    x = np.array(formula.coordinates)
    v, noise, *state = (
        np.array([variable() for _ in x]) for _ in range(2 + len(rule.initial_state))
    )
    lr, momentum, probe_momentum = np.array([[variable()] for _ in range(3)])
    probe = dict(zip(x, rule.probe(x, v, probe_momentum), strict=True))
    g = np.array(substitute(formula.gradient, probe)) + noise
    next_x, next_v, next_state = advance(rule, x, v, tuple(state), g, lr, momentum)

    inputs = [*np.concatenate([x, v, *state, lr, momentum, probe_momentum, noise])]
    inputs += formula.parameters
    carried = [*map(lift, np.concatenate([next_x, next_v, *next_state]))]
    return Traced(Program(inputs, [*g, *carried]), Program(inputs, [formula.value, *carried]))


def initial_values(rule: Rule, dimension: int) -> list[float]:
    """The velocity and the state before the first update, in the programs' order."""
    return [value for value in (0.0, *rule.initial_state) for _ in range(dimension)]
