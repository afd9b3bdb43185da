"""What the optimizer keeps between steps, and how it is made to fit a parameter."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ravine.torch import shards
from ravine.torch.settings import Group, Settings, plain

BUFFER = "momentum_buffer"
COMPENSATION = "compensation"
"""For a 16-bit parameter: the float32 value that it stands for, minus the value it holds."""
LAST_STEP = "last_step"
"""In a group: a LastStep for each parameter, or just one that holds for all of them."""

_WIDER = {
    torch.bfloat16: torch.float32,
    torch.float16: torch.float32,
    torch.complex32: torch.complex64,
}

State = dict[Tensor, Any]
# The lr and the lookahead's momentum with which a parameter last moved. A scheduler has changed
# the group's own by the time they are needed. A plain tuple, so that `torch.load` accepts it.
LastStep = tuple[float, float]


class Tensors(NamedTuple):
    """Parallel lists. Each of the last two is empty where the step has no use for it."""

    params: list[Tensor]
    grads: list[Tensor]
    buffers: list[Tensor]
    compensations: list[Tensor]

    def flat(self) -> list[Tensor]:
        return [*self.params, *self.grads, *self.buffers, *self.compensations]


def is_compensated(param: Tensor) -> bool:
    return param.dtype in _WIDER and param.layout == torch.strided


def state_dtype(param: Tensor) -> torch.dtype:
    return _WIDER[param.dtype] if is_compensated(param) else param.dtype


def same_layout(a: Tensor, b: Tensor) -> bool:
    """The same shape and order in memory. A dimension of one value may have any stride."""
    return a.shape == b.shape and (
        a.stride() == b.stride()
        or all(n == 1 or i == j for n, i, j in zip(a.shape, a.stride(), b.stride(), strict=True))
    )


def fitted(param: Tensor, value: Tensor, *, sparse: bool) -> Tensor:
    """A state tensor of the right shape, with the type, device and layout its parameter has now.

    It is `value` itself if that already fits. `sparse` lets a sparse one stay sparse.
    """
    dtype = state_dtype(param)
    value = shards.spread_like(param, value).to(param.device, dtype)
    if param.layout != torch.strided or (sparse and value.is_sparse):
        return value
    value = value.to_dense().resolve_conj().resolve_neg()
    if value.stride() == param.stride():
        return value
    fresh = torch.empty_like(param, dtype=dtype)
    return value if same_layout(fresh, value) else fresh.copy_(value)


def check_shape(param: Tensor, value: object, what: str, name: str) -> None:
    if not isinstance(value, Tensor):
        raise ValueError(f"The {what} of {name} must be a tensor, not {type(value).__name__}.")
    if value.shape != param.shape:
        raise ValueError(
            f"The {what} of {name} has shape {tuple(value.shape)}, "
            f"but the parameter has shape {tuple(param.shape)}."
        )


def last_steps(group: Group, now: Settings) -> list[LastStep]:
    """One for each parameter. A checkpoint from torch has no record, so `now` stands in."""
    unknown = (plain(now.lr), plain(now.momentum) if now.nesterov else 0.0)
    record, count = group.get(LAST_STEP) or [unknown], len(group["params"])
    if len(record) == 1:
        return list(record) * count
    return [*record, *[unknown] * count][:count]


def cohorts(group: Group, now: Settings) -> list[int]:
    """For each parameter, the first that shares its last step. Empty if they all do."""
    if len(group.get(LAST_STEP) or ()) <= 1:
        return []
    firsts: dict[LastStep, int] = {}
    return [firsts.setdefault(step, i) for i, step in enumerate(last_steps(group, now))]


def record_step(
    group: Group, now: Settings, state: State, moves: list[tuple[list[int], LastStep]]
) -> None:
    """Note the step that the parameters at these positions took. The others keep their last."""
    params = group["params"]
    if len(moves) == 1 and len(moves[0][0]) == len(params):
        group[LAST_STEP] = [moves[0][1]]
    elif moves:
        steps = last_steps(group, now)
        for positions, step in moves:
            for i in positions:
                steps[i] = step
        distinct = {step for param, step in zip(params, steps, strict=True) if param in state}
        group[LAST_STEP] = steps if len(distinct) > 1 else list(distinct)
