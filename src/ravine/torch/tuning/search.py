"""The tuner's course: measure the curvature, scout with ramps, race if the budget allows."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from ravine import checks, rules, theory
from ravine.torch import ranks
from ravine.torch.problem import LossFunction, Problem, check_batches
from ravine.torch.snapshot import borrowed, parked
from ravine.torch.tuning import wording
from ravine.torch.tuning.field import USUAL_MOMENTUM, Field, Trial
from ravine.torch.tuning.plan import Plan
from ravine.torch.tuning.progress import Display
from ravine.torch.tuning.race import Race
from ravine.torch.tuning.recipe import Schedule, read_groups
from ravine.torch.tuning.scout import MARGIN, QUIET_MARGIN, Ramp, has_progressed, scout
from ravine.torch.tuning.trainer import CURVATURE_COST, Checkpoint, Score, Trainer

# Fewer steps than this say nothing.
FEWEST_STEPS = 25
# Shares of one run.
_SCOUT, _LONGEST_SCOUT = 0.2, 0.5
_SCOUT_SAMPLE, _SAMPLE, _FINAL_SAMPLE, _FINAL_HELD_OUT = 0.004, 0.012, 0.03, 0.08
_FEWEST_EXAMPLES = 32
# The share by which the loss must fall to count as learning.
_PROGRESS, _ROUNDING = 1e-3, 1e-6
# The loss counts as no larger than what so many good steps could gain.
_GOOD_STEPS = 100
# A rough curvature errs on the low side.
_BOUND_SHARE = 0.75


def tune(
    model: nn.Module,
    loss_fn: LossFunction,
    batches: Iterable[Any],
    steps: int,
    *,
    budget: float = 4.0,
    validation: Iterable[Any] | None = None,
    weight_decay: float = 0.0,
    params: Iterable[Any] | None = None,
    method: str = "nesterov",
    momentum: float | None = None,
    progress: bool = True,
) -> Plan:
    """Choose step size, momentum and schedule for a run of `steps` updates on `batches`.

    The model, its gradients and the random state are left exactly as they were. Under `torchrun`
    every rank must call this, each with its own batches, and all get the same plan.

    Args:
        loss_fn: called as `loss_fn(model(inputs), targets)`, or as `loss_fn(model, batch)` if its
            first parameter is named `model`. None if the model returns its own loss.
        budget: the most that tuning may cost, in whole training runs. From 2 up it includes
            training the winner to the end.
        validation: held-out batches to choose by, in place of the training loss.
        params: parameters or parameter groups, as for an optimizer. Groups' `lr` count as ratios.
        method: "nesterov", "heavy-ball", or "gd" for plain SGD.
        momentum: a fixed momentum, in place of a tuned one.
    """
    check_batches("batches", batches)
    if validation is not None:
        check_batches("validation", validation)
    problem = Problem(model, loss_fn, batches, validation)
    steps = checks.count("steps", checks.positive("steps", steps))
    limit = math.floor(checks.positive("budget", budget) * steps)
    if limit < FEWEST_STEPS:
        raise ValueError(
            f"budget × steps allows {limit} steps of tuning, but it needs {FEWEST_STEPS}."
        )
    method, momentum = _read_method(method, momentum)
    groups = read_groups(problem.model, params, weight_decay)

    with (
        Display(limit, shown=progress and ranks.is_first()) as display,
        borrowed(problem.reachable, problem.device) as started,
    ):
        trainer = Trainer(
            problem, groups, method == "nesterov", batches, validation, display.show_spent, started
        )
        search = _Search(trainer, Schedule.over(steps), limit, method, momentum, display)
        choice = search.run()
        weights = _weights(model, choice.trained) if choice.trained else None
    return Plan(
        lr=choice.lr,
        momentum=choice.momentum,
        nesterov=method == "nesterov",
        momentum_tuned=choice.momentum_tuned,
        schedule=search.schedule,
        cost=trainer.spent / steps,
        reasons=tuple(search.reasons),
        ramps=tuple(search.ramps),
        trials=tuple(search.trials),
        groups=groups,
        shapes=tuple(tuple(parameter.shape) for parameter in model.parameters()),
        loss=choice.loss,
        weights=weights,
    )


def _read_method(method: str, momentum: float | None) -> tuple[str, float | None]:
    method = rules.get(method).name
    if method not in rules.CLASSICAL:
        raise ValueError(f"tune covers {', '.join(rules.CLASSICAL)}, not {method}.")
    if momentum is not None and checks.unit_interval("momentum", momentum) == 1:
        raise ValueError("momentum must be below 1, or the velocity never fades.")
    if method == "gd" and momentum:
        raise ValueError(f'method "gd" has no momentum, but momentum is {momentum}.')
    if method == "gd" or momentum == 0:
        return "gd", 0.0
    return method, None if momentum is None else float(momentum)


def _weights(model: nn.Module, checkpoint: Checkpoint) -> dict[str, Any]:
    checkpoint.model.restore()
    state = model.state_dict()
    for key, value in state.items():
        state[key] = parked(value) if isinstance(value, Tensor) else copy.deepcopy(value)
    return state


@dataclass
class _Choice:
    lr: float | None = None
    momentum: float | None = None
    momentum_tuned: bool = False
    loss: float | None = None
    trained: Checkpoint | None = None


@dataclass
class _Search:
    trainer: Trainer
    schedule: Schedule
    limit: int
    method: str
    fixed_momentum: float | None
    display: Display
    reasons: list[str] = field(default_factory=list)
    ramps: list[Ramp] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)

    def run(self) -> _Choice:
        momentum = USUAL_MOMENTUM if self.fixed_momentum is None else self.fixed_momentum
        curvature = self.trainer.first_curvature()
        if self.limit >= max(self.schedule.steps, 2.5 * FEWEST_STEPS):
            return self._scout_and_race(curvature, momentum)
        return self._scout_alone(curvature, momentum)

    def _scout_alone(self, curvature: float, momentum: float) -> _Choice:
        sample = self._sample(_SCOUT_SAMPLE)
        start = self._start_loss(sample)
        limit = min(self.limit, max(self._share(_LONGEST_SCOUT), 2.5 * FEWEST_STEPS))
        steps = int(limit) - self.trainer.spent - sample
        # A ramp that has flattened the sharpest direction can pass the bound long before it shows.
        checks_bound = steps >= 3 * CURVATURE_COST
        best = self._scout(curvature, momentum, steps - checks_bound * CURVATURE_COST, start)
        margin = QUIET_MARGIN if self.ramps[-1].quiet else MARGIN
        lr = float(f"{margin * self.ramps[-1].best_lr:.2g}")
        loss, constant = self._score(best, sample)
        if constant or not (self._has_learned(start, loss) or self._ramps_learned()):
            return self._nothing_learned(start, math.inf if constant else loss)
        self.reasons.append(wording.without_race(margin, self.trainer.validation is not None))
        if checks_bound:
            curvature = self.trainer.curvature(best)
        cap = _BOUND_SHARE * theory.stability_bound(self.method, momentum)
        if lr * curvature > cap:
            lr = float(f"{cap / curvature:.2g}")
            self.reasons.append(wording.capped(curvature, lr))
        self.reasons.append(self._untuned_momentum(momentum))
        return _Choice(lr, momentum)

    def _scout_and_race(self, curvature: float, momentum: float) -> _Choice:
        held_out = self.trainer.validation is not None
        samples = (
            self._sample(_SAMPLE),
            self._sample(_FINAL_HELD_OUT if held_out else _FINAL_SAMPLE),
        )
        starts = [self._start_loss(sample) for sample in samples]
        ramp_steps = min(max(self._share(_SCOUT), 2 * FEWEST_STEPS), self.limit // 4)
        self._scout(curvature, momentum, ramp_steps, starts[1])
        lr = float(f"{MARGIN * self.ramps[-1].best_lr:.2g}")

        race = Race(
            self.trainer,
            Field(momentum),
            self.schedule,
            self.limit,
            samples,
            self.display.show_trial,
        )
        race.run(lr, tune_momentum=self.fixed_momentum is None)
        self.trials = list(race.field.trials.values())
        if not (survivors := race.field.ranking()):
            return self._nothing_learned(starts[0], math.inf)
        winner = survivors[0]
        finished = winner.steps == self.schedule.steps
        if not self._has_learned(starts[finished], winner.loss):
            return self._nothing_learned(starts[finished], winner.loss)

        self.reasons += wording.race(winner, self.trials, starts[finished], held_out)
        tuned = any(trial.momentum != momentum for trial in self.trials)
        self.reasons.append(
            wording.momentum(winner, self.trials) if tuned else self._untuned_momentum(momentum)
        )
        if not finished:
            return _Choice(winner.lr, winner.momentum, tuned)
        return _Choice(winner.lr, winner.momentum, tuned, winner.loss, race.parked[winner][0])

    def _scout(self, curvature: float, momentum: float, steps: int, start: float) -> Checkpoint:
        bound = theory.max_lr(self.method, momentum, curvature)
        self.ramps, best = scout(self.trainer, bound, momentum, steps, start)
        self.reasons.append(wording.scouting(curvature, bound, self.ramps))
        self.display.say(self.reasons[-1])
        return best

    def _has_learned(self, start: float, end: float) -> bool:
        # A loss may hold a large constant, which is no measure of what there is to gain.
        size = min(abs(start), _GOOD_STEPS * self.trainer.loss_scale)
        return end < start - max(_PROGRESS * size, _ROUNDING * abs(start))

    def _ramps_learned(self) -> bool:
        """A small sample can miss what the ramps' many batches show."""
        return self.trainer.validation is None and has_progressed(self.ramps)

    def _start_loss(self, sample: int) -> float:
        loss = self._score(self.trainer.start, sample).loss
        if not math.isfinite(loss):
            name = "batches" if self.trainer.validation is None else "validation"
            raise ValueError(
                f"The loss on {name} is NaN or infinite at the start, before any step."
            )
        return loss

    def _share(self, share: float) -> int:
        return max(round(share * self.schedule.steps), 2)

    def _sample(self, share: float) -> int:
        """Batches to score on. Tiny ones get more, up to a twentieth of the budget."""
        enough = math.ceil(_FEWEST_EXAMPLES / self.trainer.batch_size)
        return max(self._share(share), min(enough, self.limit // 20, self._share(_FINAL_SAMPLE)))

    def _score(self, checkpoint: Checkpoint, sample: int) -> Score:
        checkpoint.model.restore()
        return self.trainer.score(sample)

    def _untuned_momentum(self, momentum: float) -> str:
        if self.fixed_momentum is not None:
            return f"Momentum {momentum:g} is as you asked."
        return f"Momentum {momentum:g} is the default: the budget did not reach to trying others."

    def _nothing_learned(self, start: float, best: float) -> _Choice:
        loss = "training" if self.trainer.validation is None else "held-out"
        evidence = f"the {loss} loss began at {start:.4g}, and the best attempt ended at {best:.4g}"
        if not math.isfinite(best):
            evidence = "every attempt failed, or gave every example the same output"
        self.reasons.append(
            f"Nothing learned: {evidence}. Check that the inputs carry information about the "
            "targets and that gradients reach the parameters, or raise the budget."
        )
        return _Choice()
