"""What a sweep returns."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ravine import theory
from ravine.display import Charted
from ravine.engine.outcome import OUTCOMES, Cause, has_failed
from ravine.engine.problem import Problem
from ravine.engine.sweep.best import MARGIN, Best, choosing
from ravine.engine.sweep.cells import Cells
from ravine.engine.work import Work, finish
from ravine.objectives import Objective
from ravine.objectives.objective import Floats, Mask
from ravine.rules import Rule
from ravine.wording import number

_OUTCOME_OF_CAUSE = np.array([OUTCOMES[cause] for cause in Cause], dtype=object)


def pairs(lrs: Floats, momenta: Floats) -> tuple[Floats, Floats]:
    """The step size and the momentum of each cell, row by row."""
    return np.tile(lrs, len(momenta)), np.repeat(momenta, len(lrs))


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Charted):
    """Arrays have a row for each momentum and a column for each step size."""

    problem: Problem
    rule: Rule
    lr: Floats
    momentum: Floats
    losses: Floats
    """The last loss of each cell's run, which is not finite if the run ended on such a one."""
    steps_to_target: Floats
    """Infinite where the loss never came down to the target."""
    steps_to_settle: Floats
    """From which step on the loss stays at the target. Infinite where it ends above."""
    causes: NDArray[np.int8] = field(repr=False)

    @cached_property
    def outcomes(self) -> NDArray[np.object_]:
        outcomes: NDArray[np.object_] = _OUTCOME_OF_CAUSE[self.causes]
        return outcomes

    @property
    def method(self) -> str:
        return self.rule.name

    @property
    def objective(self) -> Objective:
        return self.problem.objective

    @property
    def steps(self) -> int:
        return self.problem.steps

    @property
    def target(self) -> float | None:
        return self.problem.target

    @property
    def curvature(self) -> float | None:
        """The largest curvature at the minimum, if there is a smooth one."""
        return self.problem.curvature

    @property
    def edge(self) -> Floats | None:
        """For each momentum, the largest step size that theory calls stable at the minimum."""
        if not (self.rule.linear and self.curvature):
            return None
        edge = theory.stability_bound(self.rule, self.momentum) / self.curvature
        return edge if np.isfinite(edge).any() else None

    @cached_property
    def failed(self) -> Mask:
        return has_failed(self.causes)

    @cached_property
    def arrived(self) -> Mask:
        """Cells that reached the target and ended there, rather than swinging through it."""
        return ~self.failed & np.isfinite(self.steps_to_settle)

    @cached_property
    def best(self) -> Best | None:
        """The setting that settles soonest, of those that print exactly in a few digits and still
        arrive with the step size 2% off either way. If no cell arrives, the lowest loss.

        Not the first to touch the target: a badly damped run may swing through it by luck.
        """
        return finish(self.choosing_best())

    def choosing_best(self, below: float = np.inf) -> Work[Best | None]:
        """The same, as the best that has been confirmed so far, among step sizes `below` this."""
        lrs, momenta = pairs(self.lr, self.momentum)
        kept = lrs < below
        cells = Cells(
            self.losses.ravel()[kept],
            self.steps_to_target.ravel()[kept],
            self.steps_to_settle.ravel()[kept],
            self.causes.ravel()[kept],
        )
        return choosing(self.problem, self.rule, lrs[kept], momenta[kept], cells)

    @property
    def advice(self) -> str:
        """What `best` does, or why there is none, in a sentence."""
        return self.advice_on(self.best)

    def advice_on(self, best: Best | None) -> str:
        off = f"with the step size {MARGIN:.0%} off either way"
        is_nudged = not self.objective.snapshot_count
        if best and (steps := best.steps_to_settle) is not None:
            return (
                f"It stays at the target from update {steps:,}, and ends at loss "
                f"{number(best.loss)}.{f' It also arrives {off}.' if is_nudged else ''}"
            )
        if best:
            lack = "There is no target" if self.target is None else "No setting ends at the target"
            return f"{lack}. This one ends lowest, at loss {number(best.loss)}."
        if self.failed.all():
            return "Every cell diverged or left the domain. Try smaller steps or another start."
        if (self.arrived & (self.lr > 0)).any():
            return f"No setting can be relied on: none that arrives still does once rounded, {off}."
        return f"No setting lowers the loss{f', and still does {off}' if is_nudged else ''}."

    def __repr__(self) -> str:
        size = " × ".join(map(str, self.losses.shape))
        return f"<Sweep of {self.method} on {self.objective.reading}: {size} cells, {self.best}>"
