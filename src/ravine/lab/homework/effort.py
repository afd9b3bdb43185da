"""Holds a student's rule to a limit on its work, so that no answer keeps a class waiting."""

from dataclasses import dataclass

import numpy as np

from ravine.engine.loop.descent import ArrayDescent
from ravine.engine.loop.schedules import SettingsByStep
from ravine.engine.methods import check_settings
from ravine.engine.problem import Problem
from ravine.objectives.objective import Floats
from ravine.rules import Rule
from ravine.rules.calling import Update
from ravine.rules.text import WORK_SO_FAR


@dataclass
class Effort:
    """It is counted in operations, and not in seconds, so every machine gives the same verdict."""

    left: float = np.inf
    for_each_update: int = 0

    def spend(self, operations: int) -> None:
        """On one update."""
        self.left += self.for_each_update - operations
        if self.left < 0:
            raise ValueError(
                "Your rule does too much work to be checked. Shorten it, or give its loops "
                "fewer rounds."
            )


class MeteredDescent(ArrayDescent):
    def __init__(self, problem: Problem, rule: Rule, effort: Effort) -> None:
        check_settings(rule, **{name: None for name in rule.numeric if rule.settings[name] is None})
        super().__init__(problem, rule, SettingsByStep(rule, problem.steps))
        self._effort = effort

    @np.errstate(all="ignore")
    def update(self, at_x: Floats | None = None) -> Update:
        before = self._work_so_far()
        update = super().update(at_x)
        self._effort.spend(self._work_so_far() - before)
        return update

    def snapshot(self) -> dict[str, bytes]:
        """Of the position, and all that a rule with no trace has kept."""
        _, (attributes,) = self.state
        kept = {k: np.asarray(v).tobytes() for k, v in attributes.items() if k != WORK_SO_FAR}
        return kept | {"": self.x.tobytes()}

    def _work_so_far(self) -> int:
        if self.rule.trace:
            return self.step * len(self.rule.trace.program.instructions)
        _, (attributes,) = self.state
        return int(attributes.get(WORK_SO_FAR, 0))
