"""What turns a step size and a momentum into an optimizer, alike in the trials and in the plan."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor, nn

from ravine import checks
from ravine.torch.optimizers import SGD

WARMUP_SHARE, DECAY_SHARE = 0.15, 0.4
_GROUP_KEYS = {"params", "lr", "weight_decay", "name"}


@dataclass(frozen=True)
class Schedule:
    """The step size's factor: a straight line up, a plateau, and a straight line down to zero."""

    steps: int
    warmup: int
    decay: int

    @classmethod
    def over(cls, steps: int) -> "Schedule":
        return cls(steps, max(round(WARMUP_SHARE * steps), 1), max(round(DECAY_SHARE * steps), 1))

    def __call__(self, step: int) -> float:
        return max(0.0, min(1.0, (step + 1) / self.warmup, (self.steps - step) / self.decay))


class Group(NamedTuple):
    positions: tuple[int, ...]
    """In `model.parameters()`, so that a plan also builds for a new copy of the model."""
    lr_scale: float
    weight_decay: float


def read_groups(
    model: nn.Module, params: Iterable[Any] | None, weight_decay: float
) -> tuple[Group, ...]:
    """Groups' own step sizes count as ratios: the largest becomes the one that is tuned."""
    positions: dict[Tensor, int] = {p: index for index, p in enumerate(model.parameters())}
    given: list[Any] = list(model.parameters() if params is None else params)
    if not all(isinstance(group, Mapping) for group in given):
        given = [{"params": given}]
    if unknown := {key for group in given for key in group} - _GROUP_KEYS:
        raise ValueError(
            f"A group may set only lr and weight_decay, not {', '.join(sorted(unknown))}."
        )
    lrs = [checks.non_negative("A group's lr", group["lr"]) for group in given if "lr" in group]
    if lrs and (len(lrs) < len(given) or not max(lrs)):
        raise ValueError(
            "Give every group an lr, or none. Their ratios are kept, so one must be above 0."
        )

    groups = []
    for index, group in enumerate(given):
        members = tensors(group.get("params", ()))
        if not all(isinstance(p, Tensor) and p in positions for p in members):
            raise ValueError(f"Group {index} holds something that is not a parameter of the model.")
        decay = checks.non_negative("weight_decay", group.get("weight_decay", weight_decay))
        scale = lrs[index] / max(lrs) if lrs else 1.0
        groups.append(Group(tuple(positions[p] for p in members), scale, decay))
    return tuple(groups)


def tensors(params: Any) -> list[Tensor]:
    """Parameters as torch's optimizers take them: one, several, or several with their names."""
    listed = [params] if isinstance(params, Tensor) else params
    return [item[1] if isinstance(item, tuple) else item for item in listed]


def make_optimizer(
    parameters: Mapping[int, Any],
    groups: Iterable[Group],
    lr: float,
    momentum: float,
    nesterov: bool,
) -> SGD:
    settings = [
        {
            "params": [parameters[position] for position in group.positions],
            "lr": lr * group.lr_scale,
            "weight_decay": group.weight_decay,
        }
        for group in groups
    ]
    return SGD(settings, lr, momentum, nesterov=nesterov and momentum > 0)
