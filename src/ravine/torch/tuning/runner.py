"""Takes a trial on to a later step of the real schedule, and scores it there."""

import math
import statistics
from collections.abc import Callable, Collection

from torch import Tensor

from ravine.torch.failure import FailureWatch
from ravine.torch.tuning.methods import METHODS
from ravine.torch.tuning.recipe import Schedule
from ravine.torch.tuning.trainer import Checkpoint, Trainer
from ravine.torch.tuning.trial import Standing, Trial

# A trial is scored on this share of the run's steps, just before it is parked.
_WINDOW = 0.06


class Runner:
    def __init__(
        self,
        trainer: Trainer,
        schedule: Schedule,
        samples: tuple[int, int],
        on_result: Callable[[Trial], None],
    ) -> None:
        """`samples`: the steps' worth of batches to score on before the end, and at the end."""
        self.trainer, self.schedule, self._on_result = trainer, schedule, on_result
        self._samples = samples
        self.starts = [trainer.start_score(sample) for sample in samples]
        self.trials: list[Trial] = []
        self.parked: dict[Trial, tuple[Checkpoint, FailureWatch]] = {}

    def cost(self, start: int, end: int) -> int:
        if end == self.schedule.steps:
            return end - start + self._samples[1]
        return end - start + self._samples[0] * (1 if self.trainer.validation is None else 2)

    def resumes_at(self, trial: Trial) -> int:
        return trial.steps if trial in self.parked else 0

    def advance(self, trial: Trial, end: int) -> None:
        trainer, last = self.trainer, end == self.schedule.steps
        self.trials += [trial] * (trial not in self.trials)
        del trial.losses[self.resumes_at(trial) :]
        checkpoint, watch = self.parked.pop(
            trial, (trainer.start, FailureWatch(trainer.loss_scale))
        )
        trainer.resume(checkpoint, METHODS[trial.method], trial.momentum)
        window = min(math.ceil(_WINDOW * self.schedule.steps), end - trial.steps)
        average = _Average(trainer.parameters)
        for step in range(trial.steps, end):
            loss = trainer.step(trial.lr, self.schedule(step))
            trial.losses.append(loss)
            watch.add(step + 1, loss)
            if failure := self._failure(trial, watch):
                trial.fail(failure)
                break
            if end - window <= step and not last:
                average.add()
        else:
            self.parked[trial] = trainer.park(with_optimizer=not last), watch
            self._score(trial, window, average)
        self._on_result(trial)

    def keep_only(self, trials: Collection[Trial]) -> None:
        """Parked runs are the only thing that grows with the model, so the hopeless ones go."""
        self.parked = {trial: run for trial, run in self.parked.items() if trial in trials}

    def _failure(self, trial: Trial, watch: FailureWatch) -> str | None:
        if (failure := watch.failure) is None:
            return None
        # The same loss at another step size is a hard batch, and no fault of either.
        if failure.kind != "non-finite" and any(
            math.isclose(other.losses[failure.step - 1], failure.loss, rel_tol=0.1)
            and (other.method != trial.method or abs(other.rung - trial.rung) > 1)
            for other in self.trials
            if other.steps >= failure.step
        ):
            return None
        how = "spiked and collapsed" if failure.kind == "collapsed" else "diverged"
        return f"{how} at step {failure.step}"

    def _score(self, trial: Trial, window: int, average: "_Average") -> None:
        # The loss at full step size includes noise that the decay will remove, so it favours small
        # steps. Averaged weights hide instability, which favours large ones. So take both.
        trainer, last = self.trainer, trial.steps == self.schedule.steps
        sample, start = self._samples[last], self.starts[last]
        if last:
            calm = trainer.score(sample)
            score = calm.loss
        else:
            noisy = statistics.fmean(trial.losses[-window:])
            if trainer.validation is not None:
                noisy = trainer.score(sample).loss
            average.load()
            calm = trainer.score(sample)
            both = noisy, calm.loss
            score = math.sqrt(math.prod(both)) if min(both) > 0 else sum(both) / 2
        trial.scores[trial.steps], trial.loss, trial.guess = score, calm.loss, calm.guess
        trial.standing = trainer.standing(start, calm)
        if not math.isfinite(score):
            trial.fail(f"diverged at step {trial.steps}")
        elif calm.constant and not start.constant and trial.standing is not Standing.LEARNING:
            trial.fail("gives every example the same output")


class _Average:
    """The running mean of the weights."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self._live = [parameter.detach() for parameter in parameters]
        self._mean: list[Tensor] = []
        self._count = 0

    def add(self) -> None:
        self._count += 1
        self._mean = self._mean or [tensor.clone() for tensor in self._live]
        for mean, live in zip(self._mean, self._live, strict=True):
            mean.lerp_(live, 1 / self._count)

    def load(self) -> None:
        for mean, live in zip(self._mean, self._live, strict=True):
            live.copy_(mean)
