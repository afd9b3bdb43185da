"""What turns a method and its settings into a training run, alike in the trials and the plan."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ravine import checks
from ravine.torch.optimizers import SGD, Muon, muon_split
from ravine.torch.tuning.methods import ADAMW, MUON, NESTEROV, Method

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


@dataclass(frozen=True)
class Recipe:
    """All of a run that the user fixed."""

    groups: tuple[Group, ...]
    shapes: tuple[tuple[int, ...], ...]
    """Of the model's parameters, to recognise them again."""
    hidden_matrices: frozenset[int]
    """The positions that Muon orthogonalises."""
    max_grad_norm: float | None
    accumulate: int

    @classmethod
    def read(
        cls,
        model: nn.Module,
        params: Iterable[Any] | None = None,
        weight_decay: float = 0.0,
        max_grad_norm: float | None = None,
        accumulate: int = 1,
        with_muon: bool = False,
    ) -> "Recipe":
        split = muon_split(model) if with_muon else ()
        return cls(
            _read_groups(model, params, weight_decay),
            tuple(tuple(parameter.shape) for parameter in model.parameters()),
            frozenset(i for i, row in enumerate(split) if row.algorithm == "muon"),
            None if max_grad_norm is None else checks.positive("max_grad_norm", max_grad_norm),
            checks.count("accumulate", checks.positive("accumulate", accumulate)),
        )

    def param_groups(self, method: Method, lr: float) -> list[dict[str, Any]]:
        """With positions in place of the parameters."""
        groups = [
            {"params": list(g.positions), "lr": lr * g.lr_scale, "weight_decay": g.weight_decay}
            for g in self.groups
        ]
        if method != MUON:
            return groups
        return [
            group | {"params": own, "algorithm": algorithm}
            for group, given in zip(groups, self.groups, strict=True)
            for algorithm, hidden in (("muon", True), ("adamw", False))
            if (own := [i for i in given.positions if (i in self.hidden_matrices) == hidden])
        ]

    def optimizer(
        self, parameters: Mapping[int, Any], method: Method, lr: float, momentum: float
    ) -> torch.optim.Optimizer:
        groups = [
            group | {"params": [parameters[position] for position in group["params"]]}
            for group in self.param_groups(method, lr)
        ]
        kind: Any = {MUON: Muon, ADAMW: torch.optim.AdamW}.get(method, SGD)
        return kind(groups, lr, **keywords(method, momentum))  # type: ignore[no-any-return]


def keywords(method: Method, momentum: float) -> dict[str, Any]:
    """How the method's optimizer is told the momentum."""
    if method == ADAMW:
        return {"betas": (momentum, 0.999)}
    if method == MUON:
        return {"momentum": momentum}
    return {"momentum": momentum, "nesterov": method == NESTEROV}


def _read_groups(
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
