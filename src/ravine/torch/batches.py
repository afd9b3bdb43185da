"""Sorts a group's parameters into batches that one call can update, checking each on the way."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import is_
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C._dynamo.guards import TensorGuards

from ravine.torch import native, operations, shards
from ravine.torch.settings import Coefficients, Group, Settings, check_distinct, describe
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

# One parameter, its gradient and the state that the step uses.
Row = tuple[Any, ...]


class Kind(NamedTuple):
    """What the parameters of a batch have in common."""

    device: torch.device
    dtype: torch.dtype
    layout: torch.layout
    compensated: bool
    native: bool
    first: bool
    sharding: shards.Sharding


class Batch(NamedTuple):
    kind: Kind
    positions: list[int]
    """Where its parameters are in their group."""
    tensors: Tensors
    native_pass: native.Pass | None

    def update(self, coefficients: Coefficients, measure: bool) -> Sums | None:
        return (self.native_pass or operations).update(self.tensors, coefficients, measure)


class Sorter:
    """Sorts one group, and remembers the result while the tensors are described as they were.

    It holds no parameter or gradient between steps, and changes nothing: state that has to be
    made or refitted goes into `new_state`, for the caller to keep once every group has passed.
    """

    def __init__(self) -> None:
        self._key: object = None
        self._idle: list[int] = []
        self._batches: list[tuple[Kind, list[int], native.Pass | TensorGuards]] = []
        # For when the batches change, as they do when other parameters have gradients.
        self._kinds: dict[object, tuple[Kind, TensorGuards]] = {}

    def sort(
        self,
        group: Group,
        index: int,
        settings: Settings,
        state: State,
        cohorts: Sequence[int],
        new_state: State,
    ) -> list[Batch]:
        params = group["params"]
        grads = [param.grad for param in params]
        mode = (settings.buffered, torch.is_grad_enabled())
        key = (len(params), cohorts, mode)
        batches = self._recall(group, index, grads, settings, state) if key == self._key else None
        if batches is None:
            check_distinct(group, index)
            members: dict[tuple[Kind, int], dict[int, Row]] = defaultdict(dict)
            settled = True
            self._key, self._idle = None, []
            for i, grad in enumerate(grads):
                if grad is None:
                    self._idle.append(i)
                    continue
                param, entry = params[i], state.get(params[i], {})
                row = (param, grad, *map(entry.get, _wanted(param, settings)))
                known = self._kinds.get(slot := (i, len(row), mode))
                if known and known[1].check(*row):
                    kind = known[0]
                else:
                    _check(param, grad, entry, describe(group, index, i))
                    found = row
                    kind, row = _examine(param, grad, entry, settings, new_state)
                    if all(map(_is_used_as_found, row, found)):
                        self._kinds[slot] = (kind, _guards(row))
                    else:
                        settled = False
                members[kind, cohorts[i] if cohorts else 0][i] = row
            batches = [_batch(kind, rows, settings) for (kind, _), rows in members.items()]
            self._remember(key if settled else None, batches)
            for batch in batches:
                if batch.native_pass and not _located(batch.native_pass, batch, group, index):
                    raise RuntimeError("Another thread changed a tensor during the step.")
        return batches

    def _remember(self, key: object, batches: list[Batch]) -> None:
        self._batches = [
            (kind, positions, native_pass or _guards(tensors.flat()))
            for kind, positions, tensors, native_pass in (batches if key else [])
        ]
        self._key = key

    def _recall(
        self, group: Group, index: int, grads: list[Any], settings: Settings, state: State
    ) -> list[Batch] | None:
        # A gradient that has become None fails its batch's check.
        if any(grads[i] is not None for i in self._idle):
            return None
        params, batches = group["params"], []
        for kind, positions, checker in self._batches:
            everything = len(positions) == len(params)
            own = params if everything else [params[i] for i in positions]
            stateful = settings.buffered or kind.compensated
            entries = _entries(state, own) if stateful else []
            try:
                tensors = Tensors(
                    own,
                    grads if everything else [grads[i] for i in positions],
                    [entry[BUFFER] for entry in entries] if settings.buffered else [],
                    [entry[COMPENSATION] for entry in entries] if kind.compensated else [],
                )
            except (KeyError, TypeError):  # The user has cleared some state.
                return None
            if isinstance(checker, native.Pass):
                batch = Batch(kind, positions, tensors, checker)
                fits = _located(checker, batch, group, index)
            else:
                batch = Batch(kind, positions, tensors, None)
                fits = checker.check(*tensors.flat())
            if not fits:
                return None
            batches.append(batch)
        return batches


def _entries(state: State, params: list[Tensor]) -> list[Any]:
    # A tensor is hashed by a Python function, so lookups are slow. One batch usually needs none.
    if len(state) == len(params) and all(map(is_, state, params)):
        return list(state.values())
    return list(map(state.get, params))


def _located(native_pass: native.Pass, batch: Batch, group: Group, index: int) -> bool:
    try:
        return native_pass.locate(batch.tensors)
    except native.FreedError as error:
        name = describe(group, index, batch.positions[error.args[0]])
        message = f"The memory of {name}, its gradient or its state has been freed."
        raise ValueError(message) from None


def _guards(tensors: Iterable[Tensor]) -> TensorGuards:
    """torch.compile's check of each tensor's class, type, device, layout, shape and strides."""
    return TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)


def _is_used_as_found(used: Tensor, found: Tensor | None) -> bool:
    """Only then may a later step skip `_examine` for a tensor with the same description."""
    return used is found and type(used) in native.PLAIN_TYPES and used.layout == torch.strided


def _wanted(param: Tensor, settings: Settings) -> list[str]:
    """The state that a step uses, in the order of `Tensors`."""
    return [BUFFER] * settings.buffered + [COMPENSATION] * is_compensated(param)


def _check(param: Tensor, grad: Tensor, entry: dict[str, Any], name: str) -> None:
    check_shape(param, grad, "gradient", name)
    if grad.device != param.device:
        raise ValueError(f"The gradient of {name} is on {grad.device}, not {param.device}.")
    for what in (BUFFER, COMPENSATION):
        if entry.get(what) is not None:
            check_shape(param, entry[what], what, name)


def _examine(
    param: Tensor, grad: Tensor, old: dict[str, Any], settings: Settings, new_state: State
) -> tuple[Kind, Row]:
    """The parameter's kind, and its tensors on this process in forms that fit each other."""
    grad = shards.spread_like(param, grad)
    sparse = _stays_sparse(param, grad, old.get(BUFFER), settings)
    if sparse and settings.buffered:
        grad = grad.coalesce()
    elif not sparse and grad.layout != param.layout == torch.strided:
        grad = grad.to_dense()
    new_state[param] = entry = {
        name: torch.zeros_like(grad if sparse else param, dtype=state_dtype(param))
        if old.get(name) is None
        else fitted(param, old[name], sparse=sparse)
        for name in _wanted(param, settings)
    }
    own, *others = map(shards.local, (param, grad, *entry.values()))
    kind = Kind(
        own.device,
        own.dtype,
        grad.layout,
        compensated=COMPENSATION in entry,
        native=not torch.is_grad_enabled() and native.accepts(own, others),
        first=settings.buffered and old.get(BUFFER) is None,
        sharding=shards.sharding(param),
    )
    return kind, (own, *others)


def _stays_sparse(param: Tensor, grad: Tensor, buffer: Tensor | None, settings: Settings) -> bool:
    """A sparse step touches only the rows seen so far. Decay or dense state touches them all."""
    decays = isinstance(settings.weight_decay, Tensor) or settings.weight_decay != 0
    if not grad.is_sparse or decays or is_compensated(param):
        return False
    if buffer is None or not settings.buffered:
        return True
    return buffer.is_sparse and buffer.sparse_dim() == grad.sparse_dim()


def _batch(kind: Kind, rows: dict[int, Row], settings: Settings) -> Batch:
    params, grads, *state = map(list, zip(*rows.values(), strict=True))
    buffers = state[0] if settings.buffered else []
    tensors = Tensors(params, grads, buffers, state[-1] if kind.compensated else [])
    return Batch(kind, list(rows), tensors, native.Pass(tensors) if kind.native else None)
