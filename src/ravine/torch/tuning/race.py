"""Races settings on the real schedule, and drops the worse ones at a quarter and at half.

Step sizes stand on rungs a factor of √2 apart. The best one is usually just below a cliff, and the
cliff moves with the seed, so a setting gives way to a lower one if the rung above it has failed.
"""

import math
import statistics
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ravine.torch.collapse import CollapseWatch
from ravine.torch.tuning.recipe import Schedule
from ravine.torch.tuning.trainer import Checkpoint, Trainer

USUAL_MOMENTUM = 0.9
# Each is tried only if the one before it won.
_HIGHER_MOMENTA = (0.97, 0.99)
# Less momentum pays only in a run so short that the velocity's ten steps of lag matter.
_LOWER_MOMENTUM, _SHORT_RUN = 0.7, 300
# The usual momentum is kept unless another beats it by this share of the loss.
_HANDICAP = 0.01
# A trial is scored on this share of the run's steps, just before it is parked.
_WINDOW = 0.06
# No run worth having comes back from this many times its first loss.
_BLOW_UP = 1e3


def lr_at(rung: int) -> float:
    return float(f"{2 ** (rung / 2):.3g}")


@dataclass(eq=False)
class Trial:
    rung: int
    momentum: float
    losses: "array[float]" = field(default_factory=lambda: array("d"), repr=False)
    """The training loss at each step taken."""
    scores: dict[int, float] = field(default_factory=dict)
    """By step: an estimate of the loss that decaying the step size there would give."""
    failure: str | None = None
    loss: float = math.nan
    """On the scoring sample, where the trial stopped."""

    @property
    def lr(self) -> float:
        return lr_at(self.rung)

    @property
    def steps(self) -> int:
        return len(self.losses)

    @property
    def score(self) -> float:
        return math.inf if self.failure else self.scores[self.steps]


class Race:
    def __init__(
        self,
        trainer: Trainer,
        schedule: Schedule,
        limit: int,
        samples: tuple[int, int],
        on_result: Callable[[Trial], None],
    ) -> None:
        self.trainer, self.schedule, self.limit, self.on_result = (
            trainer,
            schedule,
            limit,
            on_result,
        )
        self.sample, self.final_sample = samples
        self.trials: dict[tuple[float, int], Trial] = {}
        self.parked: dict[Trial, tuple[Checkpoint, CollapseWatch]] = {}
        self._first_momentum = USUAL_MOMENTUM
        steps = schedule.steps
        self.marks = sorted({math.ceil(steps / 4), math.ceil(steps / 2), steps})
        runs = (limit - trainer.spent) / steps
        finalists = 3 if runs > 7 else 2 if runs > 3.2 else 1 if runs > 1.7 else 0
        self.field_sizes = [finalists + (runs > 2.4), finalists][3 - len(self.marks) :]

    def run(self, lr: float, momentum: float, tune_momentum: bool) -> None:
        self._first_momentum = momentum
        first, *later = self.marks
        rounds = list(zip(self.marks, later, self.field_sizes, strict=False))

        def needed(after: int, most: int) -> int:
            later_rounds = (r for r in rounds if r[0] >= after)
            return sum(
                min(size, most) * self._cost(start, end) for start, end, size in later_rounds
            )

        for setting in self._entrants(round(2 * math.log2(lr)), momentum, tune_momentum):
            # Finding a step size that works, and then its limit, comes before a full field.
            field_size = (
                0 if not self.ranking() else 1 if self._leader_is_at_edge() else len(self.trials)
            )
            if not self._affords(self._cost(0, first) + needed(first, field_size)):
                break
            self._enter(setting, first)
        for _, end, size in rounds:
            for place, trial in enumerate(self.ranking()[:size]):
                if self._affords(
                    self._cost(self._resumes_at(trial), end) + needed(end, bool(place))
                ):
                    self._advance(trial, end)
        self._spend_the_rest()

    def ranking(self) -> list[Trial]:
        """The survivors, best first. Scores compare only among trials that are equally far."""

        def merit(trial: Trial) -> tuple[bool, int, bool, float]:
            lucky = any(t.failure and t.rung < trial.rung for t in self._at(trial.momentum))
            handicap = _HANDICAP * abs(trial.score) * (trial.momentum != USUAL_MOMENTUM)
            return lucky, -trial.steps, self._is_exposed(trial), trial.score + handicap

        return sorted((t for t in self.trials.values() if not t.failure), key=merit)

    def _entrants(
        self, rung: int, momentum: float, tune_momentum: bool
    ) -> Iterator[tuple[float, int]]:
        """Each setting is chosen when the one before it has been scored."""
        yield momentum, rung
        yield from self._bracket(momentum)
        if tune_momentum:
            for higher in _HIGHER_MOMENTA:
                yield from self._challenge(higher)
                if self._leader().momentum != higher:
                    break
            if self._leader().momentum == USUAL_MOMENTUM and self.schedule.steps < _SHORT_RUN:
                yield from self._challenge(_LOWER_MOMENTUM)
        while open_sides := [
            (t.momentum, t.rung + side)
            for t in sorted(self.ranking(), key=lambda t: t.score)[
                : max(self.field_sizes, default=0) + 1
            ]
            for side in (1, -1)
            if (t.momentum, t.rung + side) not in self.trials
        ]:
            yield open_sides[0]

    def _challenge(self, momentum: float) -> Iterator[tuple[float, int]]:
        """Start near the leader's terminal velocity, and go on only if that beats it."""
        leader = self._leader()
        yield momentum, leader.rung + (-2 if momentum > leader.momentum else 2)
        if self._leader().momentum == momentum:
            yield from self._bracket(momentum, sides=(1,))

    def _bracket(
        self, momentum: float, sides: tuple[int, ...] = (1, -1)
    ) -> Iterator[tuple[float, int]]:
        """Widen, in growing strides, until the best step size has been tried on both sides."""
        while True:
            trials = self._at(momentum)
            rungs = [trial.rung for trial in trials]
            best = min(trials, key=lambda trial: (trial.score, -trial.rung))
            if best.failure:
                yield momentum, min(rungs) - min(2 ** len(trials), 8)
                continue
            side = next((side for side in sides if best.rung + side not in rungs), None)
            if side is None:
                return
            beyond = [abs(rung - best.rung) for rung in rungs if (rung - best.rung) * side > 0]
            # Into a gap, halve it. Past the edge, go as far again as the search has come.
            stride = (min(beyond) + 1) // 2 if beyond else min(max(rungs) - min(rungs), 6)
            yield momentum, best.rung + side * max(stride, 1)

    def _spend_the_rest(self) -> None:
        """Finish a run if all the finalists failed, then widen around the winner with whole runs."""
        end = self.schedule.steps
        while ranking := self.ranking():
            best = ranking[0]
            settings = [(best.momentum, best.rung + side) for side in (0, 1, -1)]
            known = [self.trials.get(setting) for setting in settings]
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

    def _leader(self) -> Trial:
        return min(self.trials.values(), key=lambda trial: trial.score)

    def _leader_is_at_edge(self) -> bool:
        leader = self._leader()
        rungs = [trial.rung for trial in self._at(leader.momentum)]
        return leader.momentum == self._first_momentum and leader.rung in (min(rungs), max(rungs))

    def _at(self, momentum: float) -> list[Trial]:
        return [trial for trial in self.trials.values() if trial.momentum == momentum]

    def _is_exposed(self, trial: Trial) -> bool:
        """It may stand at a cliff's edge, and a safer setting is at hand."""
        others = {t.rung - trial.rung: t for t in self._at(trial.momentum)}
        if max(others) > 0 and not (1 in others and others[1].failure):
            return False
        return trial.momentum != self._first_momentum or -1 in others or -2 in others

    def _resumes_at(self, trial: Trial | None) -> int:
        return trial.steps if trial is not None and trial in self.parked else 0

    def _cost(self, start: int, end: int) -> int:
        if end == self.schedule.steps:
            return end - start + self.final_sample
        return end - start + self.sample * (1 if self.trainer.validation is None else 2)

    def _affords(self, cost: int) -> bool:
        return self.trainer.spent + cost <= self.limit

    def _enter(self, setting: tuple[float, int], end: int) -> None:
        momentum, rung = setting
        self._advance(self.trials.setdefault(setting, Trial(rung, momentum)), end)

    def _advance(self, trial: Trial, end: int) -> None:
        trainer = self.trainer
        del trial.losses[self._resumes_at(trial) :]
        checkpoint, watch = self.parked.pop(trial, (trainer.start, CollapseWatch()))
        optimizer = trainer.resume(checkpoint, trial.momentum)
        window = min(math.ceil(_WINDOW * self.schedule.steps), end - trial.steps)
        average = _Average(trainer.parameters)
        for step in range(trial.steps, end):
            loss = trainer.step(optimizer, trial.lr, self.schedule(step))
            trial.losses.append(loss)
            if not math.isfinite(loss) or loss > watch.start + _BLOW_UP * abs(watch.start) > 0:
                trial.failure = f"diverged at step {step + 1}"
                break
            watch.add(step + 1, loss)
            if spike := watch.collapse:
                trial.failure = f"spiked and collapsed at step {spike.step}"
                break
            if end - window <= step and end < self.schedule.steps:
                average.add()
        else:
            self.parked[trial] = trainer.park(optimizer), watch
            self._score(trial, window, average)
        # Parked runs are the only thing that grows with the model, so the hopeless ones go.
        hopeful = self.ranking()[: max(self.field_sizes, default=0) + 3]
        self.parked = {t: state for t, state in self.parked.items() if t in hopeful}
        self.on_result(trial)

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
