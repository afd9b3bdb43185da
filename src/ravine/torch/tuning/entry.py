"""`tune` itself: checks what it is given, borrows the model for the search, and writes the plan."""

import copy
import math
from collections.abc import Iterable
from contextlib import closing
from typing import Any

from torch import Tensor, nn

from ravine import checks
from ravine.torch import ranks
from ravine.torch.problem import LossFunction, Problem, check_batches
from ravine.torch.snapshot import borrowed, parked
from ravine.torch.tuning.methods import MUON, read_methods
from ravine.torch.tuning.plan import Plan
from ravine.torch.tuning.progress import Display
from ravine.torch.tuning.recipe import Recipe, Schedule
from ravine.torch.tuning.search import Search
from ravine.torch.tuning.trainer import Checkpoint, Trainer

# Fewer steps than this say nothing. SGD needs more, to measure the curvature.
_FEWEST_STEPS, _FEWEST_FOR_SGD = 15, 25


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
    method: str = "auto",
    momentum: float | None = None,
    max_grad_norm: float | None = None,
    accumulate: int = 1,
    progress: bool = True,
) -> Plan:
    """Choose the method, step size and schedule for a run of `steps` updates on `batches`.

    The model, its gradients and the random state are left exactly as they were. Under `torchrun`
    every rank must call this, each with its own batches, and all get the same plan.

    Args:
        loss_fn: called as `loss_fn(model(inputs), targets)`, or as `loss_fn(model, batch)` if its
            first parameter is named `model`. None if the model returns its own loss, or is a
            LightningModule.
        budget: the most that tuning may cost, in whole training runs. From about 1.5 up it
            includes training the winner to the end.
        validation: held-out batches to choose by, in place of the training loss.
        weight_decay: given to each method's optimizer, and so decoupled in AdamW and Muon.
        params: parameters or parameter groups, as for an optimizer. Groups' `lr` count as ratios.
        method: "auto" races "muon", "adamw" and "nesterov". Or one of these, "heavy-ball" or "gd".
        momentum: a fixed momentum, which is AdamW's first beta.
        max_grad_norm: clip the gradient to this length before each update.
        accumulate: the number of batches whose gradients are averaged for one update.
    """
    check_batches("batches", batches)
    if validation is not None:
        check_batches("validation", validation)
    problem = Problem(model, loss_fn, batches, validation)
    steps = checks.count("steps", checks.positive("steps", steps))
    if momentum is not None and (momentum := checks.unit_interval("momentum", momentum)) == 1:
        raise ValueError("momentum must be below 1, or the velocity never fades.")
    methods = read_methods(method, momentum)
    limit = math.floor(checks.positive("budget", budget) * steps)
    if limit < (fewest := _FEWEST_STEPS if methods[0].adaptive else _FEWEST_FOR_SGD):
        raise ValueError(f"budget × steps allows {limit} steps of tuning, but it needs {fewest}.")
    recipe = Recipe.read(
        problem.model, params, weight_decay, max_grad_norm, accumulate, MUON in methods
    )
    schedule = Schedule.over(steps)

    with (
        Display(limit, shown=progress and ranks.is_first()) as display,
        borrowed(problem.reachable, problem.device) as started,
    ):
        trainer = Trainer(problem, recipe, batches, validation, display.show_spent, started)
        with closing(trainer):
            search = Search(trainer, schedule, limit, methods, momentum, display)
            choice = search.run()
        weights = _weights(model, choice.trained) if choice.trained else None
        seconds_per_step = trainer.seconds_per_step()
    return Plan(
        method=choice.method,
        lr=choice.lr,
        momentum=choice.momentum,
        momentum_tuned=choice.momentum_tuned,
        schedule=schedule,
        recipe=recipe,
        cost=trainer.spent / steps,
        seconds_per_step=seconds_per_step,
        reasons=tuple(search.reasons),
        ramps=tuple(search.ramps),
        trials=tuple(search.trials),
        baseline=search.baseline,
        loss=choice.loss,
        weights=weights,
    )


def _weights(model: nn.Module, checkpoint: Checkpoint) -> dict[str, Any]:
    checkpoint.model.restore()
    state = model.state_dict()
    for key, value in state.items():
        state[key] = parked(value) if isinstance(value, Tensor) else copy.deepcopy(value)
    return state
