"""What `tune` hands back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from torch.optim.lr_scheduler import LambdaLR

from ravine.display import Drawn
from ravine.torch.optimizers import SGD
from ravine.torch.tuning import wording
from ravine.torch.tuning.field import Trial
from ravine.torch.tuning.recipe import Group, Schedule, make_optimizer, tensors
from ravine.torch.tuning.scout import Ramp

if TYPE_CHECKING:
    pass


@dataclass(frozen=True, repr=False, eq=False)
class Plan(Drawn):
    """Settings for one training run, and the evidence for them. Print it to read why."""

    lr: float | None
    """The peak step size, or None if nothing learned."""
    momentum: float | None
    nesterov: bool
    momentum_tuned: bool
    """Whether trials chose the momentum, and not the user or the default."""
    schedule: Schedule
    cost: float
    """In whole training runs, everything counted."""
    reasons: tuple[str, ...]
    ramps: tuple[Ramp, ...]
    trials: tuple[Trial, ...]
    groups: tuple[Group, ...]
    shapes: tuple[tuple[int, ...], ...]
    """Of the model's parameters, to recognise them in `build`."""
    loss: float | None = None
    """The winner's final loss on a sample of the batches, if it was trained to the end."""
    weights: dict[str, Any] | None = None
    """Its trained `state_dict`, on the CPU, for `model.load_state_dict`."""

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
        chosen = self.lr, self.momentum
        return next((t for t in self.trials if (t.lr, t.momentum) == chosen), None)

    @property
    def headline(self) -> str:
        if self.lr is None:
            return "No recommendation: nothing learned"
        if not self.momentum:
            return f"Plain SGD with step size {self.lr:g}"
        method = "Nesterov" if self.nesterov else "Heavy ball"
        return f"{method} with step size {self.lr:g} and momentum {self.momentum:g}"

    def build(self, params: Iterable[Any]) -> tuple[SGD, LambdaLR]:
        """The optimizer and its scheduler. Step both once for each batch.

        Pass `model.parameters()`, or the same `params` that `tune` was given. Either way the
        groups, their step sizes and their weight decay are the tuned ones.
        """
        lr, momentum = self._settings()
        optimizer = make_optimizer(
            self._by_position(params), self.groups, lr, momentum, self.nesterov
        )
        return optimizer, LambdaLR(optimizer, self.schedule)

    def code(self) -> str:
        """The same optimizer and scheduler in plain PyTorch, for a variable `model`."""
        return wording.code(self, *self._settings())

    def __repr__(self) -> str:
        return wording.summary(self)

    def _settings(self) -> tuple[float, float]:
        if self.lr is None or self.momentum is None:
            raise ValueError(f"This plan recommends nothing. {self.reasons[-1]}")
        return self.lr, self.momentum

    def _by_position(self, params: Iterable[Any]) -> dict[int, Any]:
        """The given parameters by their place in the model, with their names if they came so."""
        given = list(params)
        tuned = [position for group in self.groups for position in group.positions]
        candidates = [range(len(self.shapes)), tuned]
        if given and all(isinstance(group, Mapping) for group in given):
            given, candidates = [p for group in given for p in tensors(group["params"])], [tuned]
        shapes = [tuple(p.shape) for p in tensors(given)]
        for positions in candidates:
            if shapes == [self.shapes[position] for position in positions]:
                return dict(zip(positions, given, strict=True))
        raise ValueError(
            "These are not the parameters that the plan was tuned for. Pass model.parameters(), "
            "or the params that tune was given."
        )
