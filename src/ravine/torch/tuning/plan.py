"""What `tune` hands back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from ravine.display import Drawn
from ravine.torch.tuning import code, wording
from ravine.torch.tuning.methods import METHODS, MUON, NESTEROV, Method
from ravine.torch.tuning.ramps import Ramp
from ravine.torch.tuning.recipe import Recipe, Schedule, tensors
from ravine.torch.tuning.trial import Trial


@dataclass(frozen=True, repr=False, eq=False)
class Plan(Drawn):
    """Settings for one training run, and the evidence for them. Print it to read why."""

    method: str | None
    """The winner's name, as `tune` takes it. None if nothing learned, like `lr` and `momentum`."""
    lr: float | None
    """The peak step size."""
    momentum: float | None
    momentum_tuned: bool
    """Whether trials chose the momentum, and not the user or the default."""
    schedule: Schedule
    recipe: Recipe
    cost: float
    """In whole training runs, everything counted."""
    seconds_per_step: dict[str, float]
    """By method: a whole update, with its batches and its passes."""
    reasons: tuple[str, ...]
    ramps: tuple[Ramp, ...]
    trials: tuple[Trial, ...]
    baseline: Trial | None
    """The trial of AdamW at 0.001, if the race had one."""
    loss: float | None = None
    """The winner's final loss on a sample of the batches, if it was trained to the end."""
    weights: dict[str, Any] | None = None
    """Its trained `state_dict`, on the CPU, for `model.load_state_dict`."""

    @property
    def nesterov(self) -> bool:
        return self.method in (NESTEROV.name, MUON.name)

    @property
    def max_grad_norm(self) -> float | None:
        return self.recipe.max_grad_norm

    @property
    def accumulate(self) -> int:
        return self.recipe.accumulate

    @property
    def steps(self) -> int:
        return self.schedule.steps

    @property
    def warmup_steps(self) -> int:
        return self.schedule.warmup

    @property
    def decay_steps(self) -> int:
        return self.schedule.decay

    @property
    def winner(self) -> Trial | None:
        """The chosen settings' trial, if there was a race."""
        chosen = self.method, self.lr, self.momentum
        return next((t for t in self.trials if (t.method, t.lr, t.momentum) == chosen), None)

    @property
    def method_titles(self) -> dict[str, str]:
        """Of the methods that were tried, by name."""
        return {name: METHODS[name].title for name in self.seconds_per_step}

    @property
    def headline(self) -> str:
        if self.method is None:
            return "No recommendation"
        _, lr, momentum = self._settings()
        return wording.settings(self.method, lr, momentum)

    def build(self, params: nn.Module | Iterable[Any]) -> tuple[Optimizer, LambdaLR]:
        """The optimizer and its scheduler. Step both once for each update.

        Pass the model, `model.parameters()`, or the same `params` that `tune` was given. Either way
        the groups, their step sizes and their weight decay are the tuned ones. Clipping and
        accumulation are your loop's to do.
        """
        settings = self._settings()
        given = params.parameters() if isinstance(params, nn.Module) else params
        optimizer = self.recipe.optimizer(self._by_position(given), *settings)
        return optimizer, LambdaLR(optimizer, self.schedule)

    def code(self) -> str:
        """The same optimizer and scheduler as source, for a variable `model`."""
        return code.write(self.recipe, self.schedule, *self._settings())

    def __repr__(self) -> str:
        return wording.summary(self)

    def _settings(self) -> tuple[Method, float, float]:
        if self.method is None or self.lr is None or self.momentum is None:
            raise ValueError(f"This plan recommends nothing. {self.reasons[-1]}")
        return METHODS[self.method], self.lr, self.momentum

    def _by_position(self, params: Iterable[Any]) -> dict[int, Any]:
        """The given parameters by their place in the model, with their names if they came so."""
        given = list(params)
        tuned = [position for group in self.recipe.groups for position in group.positions]
        candidates = [range(len(self.recipe.shapes)), tuned]
        if given and all(isinstance(group, Mapping) for group in given):
            given, candidates = [p for group in given for p in tensors(group["params"])], [tuned]
        shapes = [tuple(p.shape) for p in tensors(given)]
        for positions in candidates:
            if shapes == [self.recipe.shapes[position] for position in positions]:
                return dict(zip(positions, given, strict=True))
        raise ValueError(
            "These are not the parameters that the plan was tuned for. Pass model.parameters(), "
            "or the params that tune was given."
        )
