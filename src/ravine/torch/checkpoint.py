"""Reads a `state_dict` from Ravine's SGD or torch's, and refuses one that does not fit.

The format is torch's, with more entries. Each group has `convention`, `restart`, `last_step`,
`saved_lr` and `ravine_format`; a 16-bit parameter's state is float32 and includes `compensation`.
"""

from copy import deepcopy
from typing import Any

from torch import Tensor

from ravine.torch import settings
from ravine.torch.settings import Group
from ravine.torch.state import (
    BUFFER,
    COMPENSATION,
    LAST_STEP,
    State,
    check_shape,
    fitted,
    is_compensated,
)

# In each group, since a distributed checkpoint drops whatever is not in a group or the state.
FORMAT_KEY = "ravine_format"
FORMAT = 1
_REQUIRED = ("params", "lr", "momentum", "dampening", "weight_decay")


def stamp(saved: dict[str, Any]) -> None:
    for group in saved["param_groups"]:
        group.update({FORMAT_KEY: FORMAT, "saved_lr": settings.plain(group["lr"])})


def read(saved: dict[str, Any], groups: list[Group]) -> tuple[list[Group], State]:
    """The saved groups, completed, and a copy of the saved state by parameter."""
    if "state" not in saved or "param_groups" not in saved:
        raise ValueError('This is no optimizer\'s state_dict: it lacks "state" or "param_groups".')
    found, wanted = ([len(g["params"]) for g in gs] for gs in (saved["param_groups"], groups))
    if len(found) != len(wanted):
        raise ValueError("loaded state dict has a different number of parameter groups")
    if found != wanted:
        raise ValueError(
            "loaded state dict contains a parameter group that doesn't match the size of "
            f"optimizer's group: it has {found} parameters, not {wanted}"
        )
    completed, state = [], {}
    for index, (old, group) in enumerate(zip(saved["param_groups"], groups, strict=True)):
        completed.append(_completed(old, group, index))
        for i, (key, param) in enumerate(zip(old["params"], group["params"], strict=True)):
            if key in saved["state"]:
                name = f"{settings.describe(group, index, i)} in the checkpoint"
                state[param] = _copied(saved["state"][key], param, name)
    return completed, state


def _completed(old: Group, current: Group, index: int) -> Group:
    if old.get(FORMAT_KEY, FORMAT) != FORMAT:
        raise ValueError(
            f"The checkpoint has format {old[FORMAT_KEY]!r:.20}, and this version of Ravine "
            f"reads format {FORMAT}. Upgrade Ravine."
        )
    if missing := [name for name in _REQUIRED if name not in old]:
        raise ValueError(f"The checkpoint is not from SGD: its groups have no {missing[0]}.")
    # A checkpoint from torch knows nothing of Ravine's options, so they stay as they are.
    ours: Group = {name: current[name] for name in ("convention", "restart") if name in current}
    group: Group = {"nesterov": False, "maximize": False, **ours, **old}
    group.pop(FORMAT_KEY, None)
    settings.read(group, index)
    # torch's SGD carries Ravine's entries along without keeping them up to date.
    if group.pop("saved_lr", None) != settings.plain(group["lr"]):
        group[LAST_STEP] = None
    return group


def _copied(entry: dict[str, Any], param: Tensor, name: str) -> dict[str, Any]:
    copy = {}
    for what, value in entry.items():
        if what not in (BUFFER, COMPENSATION):
            moved = value.detach().to(param.device) if isinstance(value, Tensor) else value
            copy[what] = deepcopy(moved)
        elif value is not None and (what == BUFFER or is_compensated(param)):
            check_shape(param, value, what, name)
            copy[what] = fitted(param, value, sparse=True).clone()
    return copy
