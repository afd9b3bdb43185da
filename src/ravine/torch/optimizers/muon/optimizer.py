"""One optimizer for a whole model."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

import torch
from torch import Tensor, nn

from ravine import checks
from ravine.torch.optimizers import batches, shards
from ravine.torch.optimizers.base import CheckedOptimizer, evaluate
from ravine.torch.optimizers.batches import Batch, Needs
from ravine.torch.optimizers.muon import updates
from ravine.torch.optimizers.muon.split import Assignment, Choice, Split, muon_split
from ravine.torch.optimizers.muon.updates import Settings
from ravine.torch.optimizers.settings import Group, choice, describe, flag, number
from ravine.torch.optimizers.state import BUFFER, State

_ALGORITHMS = ("muon", "adamw")
_NUMBERS = ("lr", "momentum", "beta2", "eps", "weight_decay")
_AVERAGES = ("exp_avg", "exp_avg_sq")


class Muon(CheckedOptimizer):
    """Muon for a model's hidden matrices and convolutions, and AdamW for the rest.

        b ← μb + (1 − μ)g,   p ← (1 − ηλ)p − 0.2η √(longer side) · orthogonalised((1 − μ)g + μb)

    The factor makes the update as large as AdamW's usually is, so one step size serves both
    (Jordan and others, 2024; Liu and others, 2025). `print(optimizer.split)` shows who gets which.

    Args:
        model: the module itself. Or parameter groups, each with "algorithm": "muon" or "adamw".
        momentum, nesterov: Muon's.
        betas, eps: AdamW's. In its group, the betas are called "momentum" and "beta2".
        weight_decay: decoupled, as in AdamW.
        ns_steps: the number of Newton–Schulz iterations.
        ns_precision: "auto" iterates in bfloat16 where that is faster, and "full" never does.
        muon, adamw: overrides of the split: names, patterns, modules or parameters.

    >>> model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
    >>> Muon(model, lr=0.01).split.muon
    ['0.weight']
    """

    _NAME, _FORMAT = "Ravine's Muon", 1
    _REQUIRED, _MOMENTS = Settings._fields, (BUFFER, *_AVERAGES)

    def __init__(
        self,
        model: nn.Module | Iterable[Group],
        lr: float | Tensor = 1e-3,
        *,
        momentum: float = 0.95,
        nesterov: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        maximize: bool = False,
        ns_steps: int = 5,
        ns_precision: Literal["auto", "full"] = "auto",
        muon: Choice | Iterable[Choice] = (),
        adamw: Choice | Iterable[Choice] = (),
    ) -> None:
        if not isinstance(betas, tuple | list) or len(betas) != 2:
            raise ValueError(f"betas must be a pair of numbers, not {betas!r:.60}.")
        self._beta1, beta2 = (_below_one({"betas": beta}, "betas", None) for beta in betas)
        # With no "betas" among the defaults, OneCycleLR and CyclicLR cycle both momenta.
        values = (None, lr, momentum, beta2, eps, weight_decay, nesterov, maximize)
        defaults = dict(zip(Settings._fields, (*values, ns_steps, ns_precision), strict=True))
        for name in _NUMBERS:
            (_below_one if name == "momentum" else number)(defaults, name, None)
        self._assigned: dict[Tensor, Assignment] = {}
        if isinstance(model, nn.Module):
            split = muon_split(model, muon, adamw)
            self._assigned = {row.param: row for row in split}
            named = {a: [row[:2] for row in split if row.algorithm == a] for a in _ALGORITHMS}
            groups = [{"params": own, "algorithm": a} for a, own in named.items() if own]
        else:
            groups = list(model) if isinstance(model, Iterable) else [model]
            if not all(isinstance(group, dict) for group in groups):
                raise ValueError(
                    "Muon takes the model itself, as in Muon(model, lr=...), since parameters "
                    "alone do not show which are embeddings or the output layer."
                )
            if any(not isinstance(given, tuple) or given for given in (muon, adamw)):
                raise ValueError('muon= and adamw= need the model. A group has "algorithm".')
        super().__init__(groups, defaults)

    @property
    def split(self) -> Split:
        """Which parameters get Muon and which AdamW, and why."""
        rows = {}
        for index, group in enumerate(self.param_groups):
            names = group.get("param_names", ())
            for i, param in enumerate(group["params"]):
                name = names[i] if names else describe(group, index, i)
                row = self._assigned.get(param)
                if row is None or row.algorithm != group["algorithm"]:
                    row = Assignment(name, param, group["algorithm"], "chosen")
                rows[param] = row
        in_order = [rows.pop(param) for param in self._assigned if param in rows]
        return Split([*in_order, *rows.values()])

    def add_param_group(self, param_group: Group) -> None:
        if isinstance(param_group, dict) and param_group.get("algorithm") == "adamw":
            param_group.setdefault("momentum", self._beta1)
        if isinstance(param_group, dict) and self._assigned and self.param_groups:
            _name_tensors(param_group, len(self.param_groups))
        super().add_param_group(param_group)

    def _admit(self, group: Group, index: int) -> None:
        _read(group, index)
        if shards.is_hidden(group["params"]):
            raise ValueError(
                "Muon does not run under FSDP1 or ZeRO. Use FSDP2 (fully_shard) or DDP."
            )
        _check_params(group, index)

    def _restored(self, saved: Group, state: dict[Any, Any], index: int) -> Group:
        found, current = _read(saved, index).algorithm, self.param_groups[index]
        elsewhere = {
            name
            for group in self.param_groups
            if group["algorithm"] != found
            for name in group.get("param_names", ())
        }
        moved = [name for name in saved.get("param_names", ()) if name in elsewhere]
        if found != current["algorithm"] or moved:
            what = repr(moved[0]) if moved else f"parameter group {index}"
            raise ValueError(
                f"The checkpoint splits the model differently: there {what} gets {found}. "
                "Build Muon with the same muon= and adamw= as when it was saved."
            )
        return saved

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient, or raise and update none."""
        return self._step(closure)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _step(self, closure: Callable[[], Any] | None) -> Any:
        loss = evaluate(closure)
        with torch.no_grad():
            new_state: State = {}
            plans = [self._plan(group, i, new_state) for i, group in enumerate(self.param_groups)]
            self._keep(new_state)
            for group, (now, sorted_batches) in zip(self.param_groups, plans, strict=True):
                for batch in sorted_batches:
                    params = [group["params"][i] for i in batch.positions]
                    if now.algorithm == "muon":
                        updates.muon(batch, params, now)
                    else:
                        updates.adamw(batch, [self.state[param] for param in params], now)
                    batches.note_writes(batch, group)
        return loss

    def _plan(self, group: Group, index: int, new_state: State) -> tuple[Settings, list[Batch]]:
        now = _read(group, index)
        needs = Needs((BUFFER,) if now.algorithm == "muon" else _AVERAGES)
        _check_params(group, index)
        return now, batches.sort(group, index, needs, self.state, new_state)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_beta1": self._beta1, "_assigned": self._assigned}


def _read(group: Group, index: int) -> Settings:
    """The group's settings as they are now, or a ValueError that names the bad one."""
    where = f"in parameter group {index}"
    if "betas" in group:
        raise ValueError(f'betas {where} would be ignored: set "momentum" and "beta2".')
    eps, steps = number(group, "eps", index), checks.count(f"ns_steps {where}", group["ns_steps"])
    checks.positive(f"eps {where}", eps)
    if not 1 <= steps < 100:
        raise ValueError(f"ns_steps {where} must be from 1 to 99, but is {steps}.")
    return Settings(
        choice(group, "algorithm", index, _ALGORITHMS),
        number(group, "lr", index),
        _below_one(group, "momentum", index),
        _below_one(group, "beta2", index),
        eps,
        number(group, "weight_decay", index),
        flag(group, "nesterov", index),
        flag(group, "maximize", index),
        steps,
        choice(group, "ns_precision", index, ("auto", "full")),
    )


def _below_one(group: Group, name: str, index: int | None) -> float:
    """The weight of an average's past. At 1 it would never take in a gradient."""
    value = float(number(group, name, index))
    if value >= 1:
        where = name if index is None else f"{name} in parameter group {index}"
        raise ValueError(f"{where} must be below 1, but is {value:g}.")
    return value


def _check_params(group: Group, index: int) -> None:
    for i, param in enumerate(group["params"]):
        if param.layout != torch.strided:
            raise ValueError(
                f"Muon needs dense parameters, but {describe(group, index, i)} is sparse."
            )
        if group["algorithm"] == "muon" and param.ndim < 2:
            raise ValueError(
                f"Muon needs a matrix, but {describe(group, index, i)} has shape "
                f'{tuple(param.shape)}. Put it in a group with "algorithm": "adamw".'
            )


def _name_tensors(group: Group, index: int) -> None:
    """torch wants names in every group or in none, and the model's groups have them."""
    params = group["params"]
    if not isinstance(params, set):  # torch refuses a set, and says why.
        group["params"] = [
            (f"group{index}.{i}", param) if isinstance(param, Tensor) else param
            for i, param in enumerate([params] if isinstance(params, Tensor) else params)
        ]
