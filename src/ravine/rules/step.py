"""One whole update of every coordinate, for arrays of floats or of symbols."""

from dataclasses import replace
from functools import cache

from ravine.rules import Rule
from ravine.rules.updates import Next, State, Value


def advance(
    rule: Rule, x: Value, v: Value, state: State, g: Value, lr: Value, momentum: Value
) -> Next:
    """Coordinates run along the first axis."""
    x, v, state = rule.update(x, v, state, g, lr, momentum)
    if rule.restarts:
        downhill = (g * v).sum(axis=0) <= 0
        v, state = v * downhill, tuple(part * downhill for part in state)
    return x, v, state


@cache
def in_torch_convention(rule: Rule) -> Rule:
    """The rule with η outside the velocity: b ← μb + g, v = −ηb.

    Its probe must be given the momentum of the update before, since PyTorch stores the lookahead
    as soon as an update ends.
    """
    if rule.adaptive or not rule.uses_momentum:
        return rule

    def update(x: Value, v: Value, state: State, g: Value, lr: Value, momentum: Value) -> Next:
        unit_velocity, last_momentum = state
        _, unit_velocity, _ = rule.update(x, unit_velocity, (), g, 1, momentum)
        if rule.looks_ahead:
            x, _, _ = rule.update(x, v, (), g, lr, last_momentum)
        else:
            x = x + lr * unit_velocity
        return x, lr * unit_velocity, (unit_velocity, 0 * last_momentum + momentum)

    return replace(rule, update=update, initial_state=(0.0, 0.0))
