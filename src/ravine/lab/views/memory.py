"""The velocity as a sum of past gradients."""

import math

import numpy as np

from ravine import theory
from ravine.lab import methods
from ravine.lab.bowl import is_covered
from ravine.lab.scene import Scene

_AGES_SHOWN = 40


def memory(scene: Scene) -> dict[str, object]:
    """The weight of each past gradient, newest first, and the speed they add up to.

    They are those of the first heavy ball or Nesterov, or else of the shared settings."""
    s = scene.scenario
    rolling = (
        one for one in scene.methods.values() if is_covered(one.rule) and one.rule.uses_momentum
    )
    entry = next(rolling, None)
    lr, momentum = map((entry.settings if entry else dict(s)).__getitem__, methods.SHARED)
    if methods.is_schedule(lr) or methods.is_schedule(momentum):
        raise ValueError("These weights are those of constant settings, not of a schedule.")
    weights = theory.gradient_weights(1, momentum, max(s.steps, _AGES_SHOWN))[::-1]
    slope = math.hypot(*scene.objective.gradient(s.start))
    return {
        "method": entry and entry.key,
        "shown": _AGES_SHOWN,
        "weights": weights,
        "sums": np.append(0, weights.cumsum()),
        "total": theory.terminal_velocity(1, momentum),
        "terminal_speed": theory.terminal_velocity(lr, momentum, slope),
    }
