"""A parameter group's settings: checked on every step, and turned into one step's coefficients."""

import math
from typing import Any, NamedTuple

from torch import Tensor

from ravine import checks

Group = dict[str, Any]
# A float, or in a differentiable step a tensor that requires a gradient.
Scalar = Any

CONVENTIONS = ("torch", "paper")
# A buffer counted in units of a smaller step size than this could overflow float32.
_SMALLEST_UNIT = 1e-20
# Each message opens with torch's words, for code that matches on them.
_LABELS = {
    "lr": "learning rate",
    "momentum": "momentum value",
    "dampening": "dampening value",
    "weight_decay": "weight_decay value",
}


class Coefficients(NamedTuple):
    """Every variant of the step, in the one form that both paths compute:

    g = scale·grad + decay·p
    b ← keep·b + gain·g                   b is g where there is no buffer
    p ← p − lr·(direct·g + lookahead·b)   or p − lr·b where lookahead is 0
    """

    scale: Scalar
    decay: Scalar
    keep: Scalar
    gain: Scalar
    direct: Scalar
    lookahead: Scalar
    lr: Scalar


class Settings(NamedTuple):
    lr: Scalar
    momentum: Scalar
    dampening: Scalar
    weight_decay: Scalar
    nesterov: bool
    maximize: bool
    paper: bool
    restart: bool

    @property
    def buffered(self) -> bool:
        return self.paper or bool(self.momentum != 0)

    def coefficients(self, last_lr: Scalar, first: bool, grad_scale: float) -> Coefficients:
        """The buffer is the velocity divided by −lr in both conventions, so checkpoints agree.

        torch's lets the velocity follow a new lr. The paper's converts the buffer to that lr.
        """
        direct: Scalar = 1.0
        unit, keep = self.lr, self.momentum
        if self.paper:
            # The unit is a constant, so a derivative by lr passes through `direct` alone.
            unit = plain(self.lr) if self.lr >= _SMALLEST_UNIT else last_lr
            keep, direct = (keep * (last_lr / unit), self.lr / unit) if unit else (0.0, 0.0)
            if not unit and isinstance(self.lr, Tensor):
                unit, direct = 1.0, self.lr
        return Coefficients(
            scale=(-1.0 if self.maximize else 1.0) / grad_scale,
            decay=self.weight_decay,
            keep=keep,
            gain=direct if first else direct * (1 - self.dampening),
            direct=direct,
            lookahead=self.momentum if self.nesterov else 0.0,
            lr=unit,
        )


def read(group: Group, index: int, differentiable: bool = False) -> Settings:
    """The group's settings as they are now, or a ValueError that names the bad one."""
    lr, momentum, dampening, decay = [_number(group, n, index, differentiable) for n in _LABELS]
    for name in ("nesterov", "maximize", "restart"):
        # As text, "False" would count as true.
        if isinstance(group.get(name), str):
            raise ValueError(f"{name} in parameter group {index} must be True or False, not text.")
    if group["nesterov"] and dampening != 0:
        raise ValueError(
            "Nesterov momentum requires a momentum and zero dampening, "
            f"but parameter group {index} has dampening {dampening}."
        )
    convention = group.get("convention", "torch")
    if convention not in CONVENTIONS:
        raise ValueError(
            f'convention must be "torch" or "paper", '
            f"but parameter group {index} has {convention!r:.60}."
        )
    return Settings(
        lr,
        momentum,
        dampening,
        decay,
        nesterov=bool(group["nesterov"]),
        maximize=bool(group["maximize"]),
        paper=convention == "paper",
        restart=bool(group.get("restart")),
    )


def check_numbers(defaults: Group) -> None:
    for name in _LABELS:
        _number(defaults, name, None, differentiable=False)


def check_distinct(group: Group, index: int) -> None:
    seen: dict[Tensor, int] = {}
    for position, param in enumerate(group["params"]):
        if (earlier := seen.setdefault(param, position)) != position:
            raise ValueError(
                "The optimizer has a parameter group with duplicate parameters: "
                f"{describe(group, index, position)} is the same tensor as "
                f"{describe(group, index, earlier)}. List each tensor once."
            )


def _number(group: Group, name: str, index: int | None, differentiable: bool) -> Scalar:
    given = number = group[name]
    highest = 1 if name == "dampening" else math.inf
    if type(given) in (float, int) and 0 <= given < highest:
        return given
    where = name if index is None else f"{name} in parameter group {index}"
    if isinstance(given, Tensor):
        if given.numel() != 1:
            raise ValueError(f"Tensor {name} must be 1-element, but {where} is not.")
        number = given.item()
    try:
        number = checks.finite(where, number)
        # A schedule that ends at 0, such as LinearLR, can miss it by a rounding error.
        if name == "lr" and -1e-7 * group.get("initial_lr", 0) < number < 0:
            return 0.0
        (checks.unit_interval if highest == 1 else checks.non_negative)(where, number)
    except ValueError as error:
        raise ValueError(f"Invalid {_LABELS[name]}: {number!r:.60}. {error}") from None
    if differentiable and isinstance(given, Tensor) and given.requires_grad:
        return given.reshape(())
    return number


def plain(value: Scalar) -> float:
    return float(value.detach() if isinstance(value, Tensor) else value)


def describe(group: Group, index: int, position: int) -> str:
    """How a message names a parameter."""
    names = group.get("param_names", ())
    if position < len(names):
        return f"parameter {names[position]!r}"
    return f"parameter {position} of group {index}"
