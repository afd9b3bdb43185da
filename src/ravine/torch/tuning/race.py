"""Races settings on the real schedule, and drops the worse ones at a quarter and at half."""

import math
import statistics
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ravine.torch.loss_spikes import SpikeDetector
from ravine.torch.tuning.field import Field, Setting, Trial
from ravine.torch.tuning.recipe import Schedule
from ravine.torch.tuning.trainer import Checkpoint, Trainer

# A trial is scored on this share of the run's steps, just before it is parked.
_WINDOW = 0.06
# No run worth having comes back from this many times its first loss.
_BLOW_UP = 1e3


class _Round(NamedTuple):
    start: int
    end: int
    places: int


class Race:
    def __init__(
        self,
        trainer: Trainer,
        field: Field,
        schedule: Schedule,
        limit: int,
        samples: tuple[int, int],
        on_result: Callable[[Trial], None],
    ) -> None:
        self.trainer, self.field, self.schedule = trainer, field, schedule
        self.limit, self.on_result = limit, on_result
        self.sample, self.final_sample = samples
        self.parked: dict[Trial, tuple[Checkpoint, SpikeDetector]] = {}

        steps = schedule.steps
        runs = (limit - trainer.spent) / steps
        finalists = 3 if runs > 7 else 2 if runs > 3.2 else 1 if runs > 1.7 else 0
        self._places = finalists + (runs > 2.4)
        self._quarter, half = math.ceil(steps / 4), math.ceil(steps / 2)
        rounds = _Round(self._quarter, half, self._places), _Round(half, steps, finalists)
        self._later_rounds = [each for each in rounds if each.start < each.end]

    def run(self, lr: float, tune_momentum: bool) -> None:
        field, quarter = self.field, self._quarter
        for setting in field.entrants(lr, self.schedule.steps, tune_momentum, self._places):
            # Finding a step size that works, and then its limit, comes before full later rounds.
            places = 0
            if field.ranking():
                places = 1 if field.leader_is_at_edge() else self._places
            if not self._affords(self._cost(0, quarter) + self._reserve(quarter, places)):
                break
            self._enter(setting, quarter)
        for _, end, places in self._later_rounds:
            for place, trial in enumerate(field.ranking()[:places]):
                cost = self._cost(self._resumes_at(trial), end)
                if self._affords(cost + self._reserve(end, min(place, 1))):
                    self._advance(trial, end)
        self._spend_the_rest()

    def _reserve(self, step: int, most: int) -> int:
        """The cost of the rounds from `step` on, with no more than `most` trials in each."""
        return sum(
            min(places, most) * self._cost(start, end)
            for start, end, places in self._later_rounds
            if start >= step
        )

    def _spend_the_rest(self) -> None:
        """Finish a run if the finalists failed, then try the winner's neighbours to the end."""
        end = self.schedule.steps
        while ranking := self.field.ranking():
            best = ranking[0]
            settings = [(best.momentum, best.rung + side) for side in (0, 1, -1)]
            known = [self.field.trials.get(setting) for setting in settings]
            unfinished = [
                (setting, trial)
                for setting, trial in zip(settings, known, strict=True)
                if trial is None or not (trial.failure or trial.steps == end)
            ]
            if not unfinished:
                return
            setting, trial = unfinished[0]
            if not self._affords(self._cost(self._resumes_at(trial), end)):
                return
            self._enter(setting, end)

    def _resumes_at(self, trial: Trial | None) -> int:
        return trial.steps if trial is not None and trial in self.parked else 0

    def _cost(self, start: int, end: int) -> int:
        if end == self.schedule.steps:
            return end - start + self.final_sample
        return end - start + self.sample * (1 if self.trainer.validation is None else 2)

    def _affords(self, cost: int) -> bool:
        return self.trainer.spent + cost <= self.limit

    def _enter(self, setting: Setting, end: int) -> None:
        momentum, rung = setting
        self._advance(self.field.trials.setdefault(setting, Trial(rung, momentum)), end)

    def _advance(self, trial: Trial, end: int) -> None:
        trainer = self.trainer
        del trial.losses[self._resumes_at(trial) :]
        checkpoint, watch = self.parked.pop(trial, (trainer.start, SpikeDetector()))
        optimizer = trainer.resume(checkpoint, trial.momentum)
        window = min(math.ceil(_WINDOW * self.schedule.steps), end - trial.steps)
        average = _Average(trainer.parameters)
        for step in range(trial.steps, end):
            loss = trainer.step(optimizer, trial.lr, self.schedule(step))
            trial.losses.append(loss)
            watch.add(step + 1, loss)
            if failure := self._failure(trial, watch):
                trial.failure = failure
                break
            if end - window <= step and end < self.schedule.steps:
                average.add()
        else:
            self.parked[trial] = trainer.park(optimizer), watch
            self._score(trial, window, average)
        # Parked runs are the only thing that grows with the model, so the hopeless ones go.
        hopeful = self.field.ranking()[: self._places + 3]
        for other in list(self.parked):
            if other not in hopeful and other.steps < self.schedule.steps:
                del self.parked[other]
        self.on_result(trial)

    def _failure(self, trial: Trial, watch: SpikeDetector) -> str | None:
        loss, step = trial.losses[-1], trial.steps
        if not math.isfinite(loss):
            return f"diverged at step {step}"
        if loss > watch.start + _BLOW_UP * max(abs(watch.start), self.trainer.loss_scale):
            failure = f"diverged at step {step}"
        elif spike := watch.collapse:
            failure, loss, step = (
                f"spiked and collapsed at step {spike.step}",
                spike.loss,
                spike.step,
            )
        else:
            return None
        # The same loss at another step size is a hard batch, and no fault of either.
        others = [t for t in self.field.trials.values() if t is not trial and t.steps >= step]
        if any(
            math.isclose(t.losses[step - 1], loss, rel_tol=0.1) and abs(t.rung - trial.rung) > 1
            for t in others
        ):
            return None
        return failure

    def _score(self, trial: Trial, window: int, average: "_Average") -> None:
        # The loss at full step size includes noise that the decay will remove, so it favours small
        # steps. Averaged weights hide instability, which favours large ones. So take both.
        if trial.steps == self.schedule.steps:
            calm, constant = self.trainer.score(self.final_sample)
            score = calm
        else:
            noisy = statistics.fmean(trial.losses[-window:])
            if self.trainer.validation is not None:
                noisy = self.trainer.score(self.sample).loss
            average.load()
            calm, constant = self.trainer.score(self.sample)
            score = math.sqrt(noisy * calm) if min(noisy, calm) > 0 else (noisy + calm) / 2
        trial.scores[trial.steps], trial.loss = score, calm
        if not math.isfinite(score):
            trial.failure = f"diverged at step {trial.steps}"
        elif constant:
            trial.failure = "gives every example the same output"


class _Average:
    """The running mean of the weights."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self._live = [parameter.detach() for parameter in parameters]
        self._mean: list[Tensor] = []
        self._count = 0

    def add(self) -> None:
        self._count += 1
        if self._mean:
            torch._foreach_lerp_(self._mean, self._live, 1 / self._count)
        else:
            self._mean = [tensor.clone() for tensor in self._live]

    def load(self) -> None:
        torch._foreach_copy_(self._live, self._mean)
