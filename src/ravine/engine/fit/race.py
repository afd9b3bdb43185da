"""Tuning each method, running it, and judging how it ended and which did best."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from ravine.engine.fit import tuning
from ravine.engine.fit.result import FitRun
from ravine.engine.fit.training import Course, Settings, descend, late_mean
from ravine.engine.outcome import Outcome
from ravine.objectives.objective import Floats, Mask
from ravine.rules import Rule

# A run goes on to nine digits, so that the six that are promised are safe from rounding.
STOP_TOLERANCE = 1e-9
SIX_DIGITS = 4e-7


class Standings(NamedTuple):
    runs: dict[str, FitRun]
    target_loss: float
    """The loss that their `steps_to_target` count up to."""
    best: FitRun


@dataclass(frozen=True)
class Race:
    """The conditions that every method gets."""

    course: Course
    steps: int
    trial_work: float
    tolerance: float = STOP_TOLERANCE

    @property
    def reduction(self) -> float:
        """The share of the first excess loss that counts as the target. Separable classes only
        approach their lowest loss, and slowly."""
        return 1e-2 if self.course.loss.separable else 1e-6

    @property
    def target(self) -> float:
        return self.reduction * self.course.first_excess

    @property
    def batch_size(self) -> int | None:
        return self.course.batch_size if self.course.batches else None

    def can_tune(self, rule: Rule) -> bool:
        """If not, `tune` gives its first guess, from the curvature."""
        trial = tuning.trial_course(self.course, rule, self.steps, self.reduction, self.trial_work)
        return trial is not None

    def tune(self, rule: Rule, lr: float | None = None, momentum: float | None = None) -> Settings:
        return tuning.tune(
            self.course,
            rule,
            lr=lr,
            momentum=momentum,
            steps=self.steps,
            reduction=self.reduction,
            work=self.trial_work,
        )

    def run(
        self,
        rule: Rule,
        lr: float | None = None,
        momentum: float | None = None,
        *,
        every_step: bool = False,
    ) -> FitRun:
        course, loss, settings = self.course, self.course.loss, self.tune(rule, lr, momentum)

        def done(weights: Floats, _: Floats) -> Mask:
            return loss.agrees(weights, self.tolerance)

        stop = None if course.batches else done
        trace = descend(
            course, rule, settings, self.steps, self.target, stop, every_step=every_step
        )
        # A loss above its start proves nothing: best-tuned heavy ball climbs before it falls.
        unstable = course.batches or tuning.rate(loss, rule, settings) > 1
        runaway = not loss.data.logistic and not rule.adaptive and unstable
        ceiling = trace.excess[0] * (1e6 if course.batches else 1)
        if loss.agrees(trace.weights[-1], SIX_DIGITS):
            outcome = Outcome.CONVERGED
        elif trace.overflowed or (runaway and trace.excess[-1] > ceiling):
            outcome = Outcome.DIVERGED
        else:
            outcome = Outcome.UNFINISHED
        predicted = None if course.batches else tuning.predicted_steps(loss, rule, self.reduction)
        return FitRun.of(loss, rule.name, settings, trace, outcome, predicted)

    def standings(self, runs: dict[str, FitRun]) -> Standings:
        runs, target = self._with_common_target(runs)
        best = min(runs.values(), key=self._rank)
        return Standings(runs, self.course.loss.lowest_loss + target, best)

    def _rank(self, run: FitRun) -> tuple[bool, bool, float]:
        """Converged soonest, or else lowest."""
        if run.outcome is Outcome.CONVERGED:
            return False, False, run.steps
        excess = late_mean(run.excess) if self.course.batches else run.excess[-1]
        return True, run.outcome is Outcome.DIVERGED, excess

    def _with_common_target(self, runs: dict[str, FitRun]) -> tuple[dict[str, FitRun], float]:
        """The runs, and the excess loss that their steps count up to. Minibatch noise sets a
        floor, so there it is the highest level at which a method settled."""
        if not self.course.batches:
            return runs, self.target
        levels = [late_mean(run.excess) for run in runs.values()]
        target = max((level for level in levels if level < self.course.first_excess), default=0)

        def steps_to_target(run: FitRun) -> int | None:
            return next(iter(run.recorded_steps[run.excess <= target].tolist()), None)

        return {m: replace(r, steps_to_target=steps_to_target(r)) for m, r in runs.items()}, target
