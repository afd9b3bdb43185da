"""Sorts a group's parameters into batches that one call can update, checking each on the way."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C._dynamo.guards import TensorGuards

from ravine.torch import native, operations, shards
from ravine.torch.settings import Coefficients, Group, Settings, describe
from ravine.torch.state import (
    BUFFER,
    COMPENSATION,
    State,
    Tensors,
    check_shape,
    fitted,
    is_compensated,
    state_dtype,
)
from ravine.torch.statistics import Sums


class Kind(NamedTuple):
    """What the parameters of a batch have in common."""

    device: torch.device
    dtype: torch.dtype
    layout: torch.layout
    compensated: bool
    native: bool
    first: bool
    sharding: shards.Sharding
    last_lr: float


class Batch(NamedTuple):
    kind: Kind
    positions: list[int]
    """Where its parameters are in their group."""
    tensors: Tensors
    native_pass: native.Pass | None

    def update(self, coefficients: Coefficients, measure: bool) -> Sums | None:
        return (self.native_pass or operations).update(self.tensors, coefficients, measure)


class Sorter:
    """Sorts one group, and keeps the result while every tensor is described as it was.

    It holds no parameter or gradient between steps, and changes nothing: state that has to be
    made or refitted goes into `new_state`, for the caller to keep once every group has passed.
    """

    def __init__(self) -> None:
        self._key: object = None
        self._known: list[tuple[Kind, list[int], native.Pass | None, TensorGuards]] = []

    def sort(
        self,
        group: Group,
        index: int,
        settings: Settings,
        state: State,
        last_lrs: Sequence[float],
        new_state: State,
    ) -> list[Batch]:
        params = group["params"]
        grads = [param.grad for param in params]
        positions = [i for i, grad in enumerate(grads) if grad is not None]
        key = (positions, settings.buffered, last_lrs, torch.is_grad_enabled())
        batches = self._recall(params, grads, settings, state) if key == self._key else None
        if batches is None:
            self._key = None
            members: dict[Kind, list[tuple[int, list[list[Tensor]]]]] = {}
            for i in positions:
                old = state.get(params[i], {})
                _check(params[i], grads[i], old, describe(group, index, i))
                grad, entry = _prepare(params[i], grads[i], old, settings)
                if any(value is not old.get(name) for name, value in entry.items()):
                    new_state[params[i]] = entry
                first = settings.buffered and old.get(BUFFER) is None
                kind, row = _classify(params[i], grad, entry, first, last_lrs[i] if last_lrs else 0)
                members.setdefault(kind, []).append((i, row))
            batches = [_batch(kind, rows) for kind, rows in members.items()]
            if all(_is_repeatable(batch, grads) for batch in batches):
                self._key = key
                self._known = [
                    (kind, rows, native_pass, _guards(tensors))
                    for kind, rows, tensors, native_pass in batches
                ]
        for batch in batches:
            if batch.native_pass and (row := batch.native_pass.locate(batch.tensors)) is not None:
                name = describe(group, index, batch.positions[row])
                raise ValueError(f"The memory of {name}, its gradient or its state has been freed.")
        return batches

    def _recall(
        self, params: list[Tensor], grads: list[Any], settings: Settings, state: State
    ) -> list[Batch] | None:
        batches = []
        for kind, positions, native_pass, guards in self._known:
            everything = len(positions) == len(params)
            own = params if everything else [params[i] for i in positions]
            entries = list(map(state.get, own)) if settings.buffered or kind.compensated else []
            try:
                tensors = Tensors(
                    own,
                    grads if everything else [grads[i] for i in positions],
                    [entry[BUFFER] for entry in entries] if settings.buffered else [],
                    [entry[COMPENSATION] for entry in entries] if kind.compensated else [],
                )
            except (KeyError, TypeError):  # The user has cleared some state.
                return None
            if not guards.check(*own, *tensors.grads, *tensors.buffers, *tensors.compensations):
                return None
            batches.append(Batch(kind, positions, tensors, native_pass))
        return batches


def _guards(tensors: Tensors) -> TensorGuards:
    """torch.compile's check of each tensor's class, type, device, layout, shape and strides.

    The same checks in Python would take longer than the rest of a small model's step.
    """
    return TensorGuards(*chain(*tensors), dynamic_dims_sizes=None, dynamic_dims_strides=None)


def _is_repeatable(batch: Batch, grads: list[Any]) -> bool:
    """Whether the next step may find the same tensors, and can use them just as it finds them."""
    return (
        not batch.kind.first
        and batch.kind.sharding is None
        and batch.kind.layout == torch.strided
        and all(type(param) in (Tensor, torch.nn.Parameter) for param in batch.tensors.params)
        and all(g is grads[i] for i, g in zip(batch.positions, batch.tensors.grads, strict=True))
    )


def _check(param: Tensor, grad: Tensor, entry: dict[str, Any], name: str) -> None:
    check_shape(param, grad, "gradient", name)
    if grad.device != param.device:
        raise ValueError(f"The gradient of {name} is on {grad.device}, not {param.device}.")
    for what in (BUFFER, COMPENSATION):
        if entry.get(what) is not None:
            check_shape(param, entry[what], what, name)


def _prepare(
    param: Tensor, grad: Tensor, old: dict[str, Any], settings: Settings
) -> tuple[Tensor, dict[str, Tensor]]:
    """The gradient and the state that this step uses, in forms that fit the parameter."""
    grad = shards.spread_like(param, grad)
    compensated, buffer = is_compensated(param), old.get(BUFFER) if settings.buffered else None
    # A sparse step touches only the rows seen so far. Decay or a dense buffer touches them all.
    sparse = (
        grad.is_sparse
        and not (compensated or isinstance(settings.weight_decay, Tensor) or settings.weight_decay)
        and (buffer is None or (buffer.is_sparse and buffer.sparse_dim() == grad.sparse_dim()))
    )
    if sparse:
        grad = grad.coalesce() if settings.buffered else grad
    elif grad.layout != param.layout == torch.strided:
        grad = grad.to_dense()

    entry = {}
    for name, wanted in ((BUFFER, settings.buffered), (COMPENSATION, compensated)):
        if wanted and old.get(name) is None:
            entry[name] = torch.zeros_like(grad if sparse else param, dtype=state_dtype(param))
        elif wanted:
            entry[name] = fitted(param, old[name], sparse=sparse)
    return grad, entry


def _classify(
    param: Tensor, grad: Tensor, entry: dict[str, Tensor], first: bool, last_lr: float
) -> tuple[Kind, list[list[Tensor]]]:
    """The batch that a parameter belongs in, and what it adds to each of that batch's lists."""
    own, *others = map(shards.local, (param, grad, *entry.values()))
    kind = Kind(
        own.device,
        own.dtype,
        grad.layout,
        compensated=COMPENSATION in entry,
        native=not torch.is_grad_enabled() and native.accepts(own, others),
        first=first,
        sharding=shards.sharding(param),
        last_lr=last_lr,
    )
    split = 1 + (BUFFER in entry)
    return kind, [[own], others[:1], others[1:split], others[split:]]


def _batch(kind: Kind, members: list[tuple[int, list[list[Tensor]]]]) -> Batch:
    positions, rows = zip(*members, strict=True)
    tensors = Tensors(*(list(chain(*column)) for column in zip(*rows, strict=True)))
    return Batch(kind, list(positions), tensors, native.Pass(tensors) if kind.native else None)
