"""Reads a `state_dict`, and refuses one that does not fit.

The layout is torch's. A 16-bit parameter's state is float32, and includes `compensation`.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from torch import Tensor

from ravine.torch.optimizers.settings import Group, describe
from ravine.torch.optimizers.state import COMPENSATION, State, check_shape, fitted, is_compensated

# In each group, since a distributed checkpoint drops whatever is not in a group or the state.
FORMAT_KEY = "ravine_format"


def check_groups(
    saved: dict[str, Any], groups: list[Group], owner: str, required: Sequence[str], newest: int
) -> None:
    if "state" not in saved or "param_groups" not in saved:
        raise ValueError('This is no optimizer\'s state_dict: it lacks "state" or "param_groups".')
    for group in saved["param_groups"]:
        if missing := [name for name in ("params", *required) if name not in group]:
            raise ValueError(
                f"The checkpoint is not from {owner}: its groups have no {missing[0]}."
            )
        if group.get(FORMAT_KEY, newest) not in range(1, newest + 1):
            raise ValueError(
                f"The checkpoint has format {group[FORMAT_KEY]!r:.20}, and this version of Ravine "
                f"reads up to format {newest}. Upgrade Ravine."
            )
    found, wanted = ([len(g["params"]) for g in gs] for gs in (saved["param_groups"], groups))
    if len(found) != len(wanted):
        raise ValueError("loaded state dict has a different number of parameter groups")
    if found != wanted:
        raise ValueError(
            "loaded state dict contains a parameter group that doesn't match the size of "
            f"optimizer's group: it has {found} parameters, not {wanted}"
        )


def copied_state(saved: dict[str, Any], groups: list[Group], moments: Sequence[str]) -> State:
    """A copy of the saved state, by parameter, and fitted to it."""
    state = {}
    for index, (old, group) in enumerate(zip(saved["param_groups"], groups, strict=True)):
        for i, (key, param) in enumerate(zip(old["params"], group["params"], strict=True)):
            if key in saved["state"]:
                name = f"{describe(group, index, i)} in the checkpoint"
                state[param] = _copied(saved["state"][key], param, moments, name)
    return state


def _copied(
    entry: dict[str, Any], param: Tensor, moments: Sequence[str], name: str
) -> dict[str, Any]:
    copy = {}
    for what, value in entry.items():
        if what not in (*moments, COMPENSATION):
            moved = value.detach().to(param.device) if isinstance(value, Tensor) else value
            copy[what] = deepcopy(moved)
        elif value is not None and (what in moments or is_compensated(param)):
            check_shape(param, value, what, name)
            copy[what] = fitted(param, value, sparse=True).clone()
    return copy
