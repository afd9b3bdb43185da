"""The methods: each pairs a probe with an update. One table drives every runner and test."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from ravine.checks import suggestion
from ravine.rules import updates
from ravine.rules.updates import Next, State, Value

__all__ = ["RULES", "Rule", "get"]


@dataclass(frozen=True)
class Rule:
    name: str
    label: str
    update: Callable[[Value, Value, State, Value, Value, Value], Next]
    probe: Callable[[Value, Value, Value], Value] = updates.at_position
    initial_state: tuple[float, ...] = ()
    uses_momentum: bool = True
    restarts: bool = False
    """O'Donoghue and Candès (2015): after a move with g·v > 0, the runner sets v to 0."""
    adaptive_lr: float | None = None
    """The default step size of a rule that rescales the gradient, and so ignores curvature."""

    @property
    def looks_ahead(self) -> bool:
        return self.probe is updates.at_lookahead

    @property
    def adaptive(self) -> bool:
        return self.adaptive_lr is not None


RULES = {
    rule.name: rule
    for rule in (
        Rule("gd", "Plain descent", updates.descent, uses_momentum=False),
        Rule("heavy-ball", "Heavy ball", updates.heavy_ball),
        Rule("nesterov", "Nesterov", updates.heavy_ball, updates.at_lookahead),
        Rule(
            "nesterov-restart",
            "Nesterov with restart",
            updates.heavy_ball,
            updates.at_lookahead,
            restarts=True,
        ),
        Rule(
            "adagrad",
            "AdaGrad",
            updates.adagrad,
            initial_state=(0.0,),
            uses_momentum=False,
            adaptive_lr=0.5,
        ),
        Rule(
            "rmsprop",
            "RMSProp",
            updates.rmsprop,
            initial_state=(0.0,),
            uses_momentum=False,
            adaptive_lr=0.01,
        ),
        Rule("adam", "Adam", updates.adam, initial_state=(0.0, 0.0, 1.0, 1.0), adaptive_lr=0.1),
    )
}


def get(method: str) -> Rule:
    """The rule with this name, in any case and with a space or `_` for the hyphen."""
    name = re.sub(r"[ _]", "-", str(method).strip().lower())
    if name not in RULES:
        raise ValueError(
            f"Unknown method {method!r:.60}.{suggestion(name, RULES)} "
            f"The methods are {', '.join(RULES)}."
        )
    return RULES[name]
