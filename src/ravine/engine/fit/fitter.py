"""Tuning each method, running it, and judging how it ended and which did best."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ravine.engine.fit import tuning
from ravine.engine.fit.result import FitRun
from ravine.engine.fit.training import History, Hyperparameters, Workload, descend, late_mean
from ravine.engine.loop.arrival import Arrival, as_count
from ravine.engine.loop.rows import Rows
from ravine.engine.outcome import OUTCOMES, Cause, Endings, Outcome, judge
from ravine.engine.work import Work, finish
from ravine.objectives.objective import Mask
from ravine.rules import Rule

# A run goes on to nine digits, so that the six that are promised are safe from rounding.
STOP_TOLERANCE = 1e-9
SIX_DIGITS = 4e-7
# Near a minimum the loss is flat to half the digits, so a rule that compares losses never has nine.
_STOP_TOLERANCE_OF_SEARCHES = 2e-7


class Standings(NamedTuple):
    runs: dict[str, FitRun]
    target_loss: float
    """The loss that their `steps_to_target` count up to."""
    best: FitRun


@dataclass(frozen=True)
class Fitter:
    """Tunes, runs and ranks methods on one table, all under the same conditions."""

    workload: Workload
    steps: int
    trial_budget: float
    tolerance: float = STOP_TOLERANCE

    @property
    def reduction(self) -> float:
        """The share of the first excess loss that counts as the target. Separable classes only
        approach their lowest loss, and slowly."""
        return 1e-2 if self.workload.loss.separable else 1e-6

    @property
    def target(self) -> float:
        return self.reduction * self.workload.first_excess

    @property
    def batch_size(self) -> int | None:
        return self.workload.batch_size if self.workload.batches else None

    def can_tune(self, rule: Rule) -> bool:
        """If not, `searching` gives only its first guess, from the curvature."""
        trial = tuning.trial_workload(
            self.workload, rule, self.steps, self.reduction, self.trial_budget
        )
        return trial is not None

    def searching(
        self, rule: Rule, lr: float | None = None, momentum: float | None = None
    ) -> Work[Hyperparameters]:
        """Tunes whichever of lr and momentum is None, and yields the best pair so far."""
        return tuning.searching(
            self.workload, rule, lr, momentum, self.steps, self.reduction, self.trial_budget
        )

    def run(
        self,
        rule: Rule,
        lr: float | None = None,
        momentum: float | None = None,
        *,
        every_step: bool = False,
    ) -> FitRun:
        """The settings that are None are tuned first."""
        workload, loss = self.workload, self.workload.loss
        settings = finish(self.searching(rule, lr, momentum))
        tolerance = max(self.tolerance, _STOP_TOLERANCE_OF_SEARCHES if rule.takes_loss else 0)

        def has_converged(rows: Rows) -> Mask:
            return loss.agrees(rows["positions"], tolerance) & (rows["steps"] > 0)

        done = None if workload.batches else has_converged
        history = descend(
            workload, rule, settings, self.steps, self.target, done, every_step=every_step
        )
        outcome = self._outcome(settings.applied_to(rule), history)
        predicted = None if workload.batches else tuning.predicted_steps(loss, rule, self.reduction)
        return FitRun.of(loss, rule, settings, history, outcome, predicted)

    def _outcome(self, rule: Rule, history: History) -> Outcome:
        loss, x = self.workload.loss, history.weights[-1:]
        losses = loss.lowest_loss + history.excess[-1:]
        velocity = 0 * x  # A fit keeps none. The direct solution tells whether it has converged.
        end = Endings.of_path(rule, x, velocity, x[0], losses, history.overflowed)
        (cause,) = judge(self.workload.problem(self.steps), rule, end, loss.agrees(x, SIX_DIGITS))
        return OUTCOMES[Cause(cause)]

    def standings(self, runs: dict[str, FitRun]) -> Standings:
        runs, target = self._with_common_target(runs)
        best = min(runs.values(), key=self._rank)
        return Standings(runs, self.workload.loss.lowest_loss + target, best)

    def _rank(self, run: FitRun) -> tuple[bool, bool, float]:
        """Converged with the fewest gradients, or else lowest."""
        if run.outcome is Outcome.CONVERGED:
            return False, False, run.gradient_calls[-1]
        excess = late_mean(run.excess) if self.workload.batches else run.excess[-1]
        return True, run.outcome is Outcome.DIVERGED, excess

    def _with_common_target(self, runs: dict[str, FitRun]) -> tuple[dict[str, FitRun], float]:
        """The runs, and the excess loss that their steps count up to. Minibatch noise sets a
        floor, so there it is the highest level at which a method settled."""
        if not self.workload.batches:
            return runs, self.target
        levels = [late_mean(run.excess) for run in runs.values()]
        target = max((level for level in levels if level < self.workload.first_excess), default=0)

        counted = {}
        for key, run in runs.items():
            arrival = Arrival().after_steps(run.recorded_steps, run.excess, target)
            counted[key] = replace(run, steps_to_target=as_count(arrival.reached))
        return counted, target
