"""Sorts a group's parameters into batches that one call can update, checking each on the way.

Every tensor is checked on every step, and nothing is remembered. A question is put to a whole list
with `map`, which takes half the time of a loop; only tensors that fail are looked at one by one.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from operator import add, attrgetter, countOf, eq, is_, lt
from typing import Any, NamedTuple

import torch
from torch import Tensor, UntypedStorage

from ravine.torch.optimizers import shards
from ravine.torch.optimizers.settings import Group, check_distinct, describe
from ravine.torch.optimizers.state import (
    COMPENSATION,
    State,
    Tensors,
    check_shape,
    fitted,
    is_compensated,
    same_layout,
    state_dtype,
)

# A subclass may give its operations any meaning.
_PLAIN_TYPES = {Tensor, torch.nn.Parameter}
_GRAD, _DTYPE, _DEVICE, _IS_CPU, _SHAPE, _NBYTES = map(
    attrgetter, ("grad", "dtype", "device", "is_cpu", "shape", "nbytes")
)


class Needs(NamedTuple):
    """What a step wants of a group."""

    moments: tuple[str, ...]
    """The keys of its state: none, a buffer, or a buffer and squares."""
    sparse: bool = False
    """Whether it can work on a sparse gradient as it is."""
    cohorts: Sequence[Hashable] = ()
    """A label for each parameter, if only those with equal labels may share a batch."""


class Kind(NamedTuple):
    """What the parameters of a batch have in common."""

    device: torch.device
    dtype: torch.dtype
    layout: torch.layout
    dense: bool
    """Whether a parameter, its gradient and its state are plain, gapless and in one order."""
    first: bool
    """Whether the state was made for this step."""
    sharding: shards.Sharding


class Batch(NamedTuple):
    kind: Kind
    positions: list[int]
    """Where its parameters are in their group."""
    tensors: Tensors
    lengths: Sequence[int] = ()
    """The bytes of each of `tensors.flat()`, if they are dense and found in the CPU's memory."""

    @property
    def is_fusable(self) -> bool:
        """Whether torch's fused optimizers can take it. They compare empty tensors' strides."""
        kind = self.kind
        return kind.dense and not kind.dtype.is_complex and all(map(Tensor.numel, self.tensors[0]))


def sort(group: Group, index: int, needs: Needs, state: State, new_state: State) -> list[Batch]:
    """Changes nothing: state that has to be made or refitted goes into `new_state`."""
    check_distinct(group, index)
    params = group["params"]
    grads, entries = list(map(_GRAD, params)), _entries(state, params)
    columns: tuple[list[Any], ...] = (params, grads, entries)

    def parts(cohort: list[int]) -> Iterator[Batch]:
        pending = [cohort]
        while pending:
            positions = pending.pop()
            own, their_grads, their_entries = (
                columns
                if len(positions) == len(params)
                else ([column[i] for i in positions] for column in columns)
            )
            if found := _as_found(own, their_grads, their_entries, needs):
                kind = Kind(own[0].device, own[0].dtype, torch.strided, True, False, None)
                yield Batch(kind, positions, found)
            elif half := len(positions) // 2:
                pending += positions[half:], positions[:half]
            else:
                (i,) = positions
                _check(params[i], grads[i], entries[i], needs, describe(group, index, i))
                kind, tensors = _examine(params[i], grads[i], entries[i], needs, new_state)
                yield Batch(kind, positions, tensors)

    merged = (
        batch for alike in _cohorts(params, grads, needs) for batch in _merged([*parts(alike)])
    )
    return [
        Batch(*batch[:3], _lengths(batch, group, index))
        for whole in merged
        for batch in _apart(whole)
    ]


def _entries(state: State, params: list[Tensor]) -> list[dict[str, Any]]:
    # A tensor is hashed by a Python function, so lookups are slow. One group usually needs none.
    if len(state) == len(params) and all(map(is_, state, params)):
        return list(state.values())
    return [state.get(param, {}) for param in params] if state else [{}] * len(params)


def _cohorts(params: list[Tensor], grads: list[Tensor | None], needs: Needs) -> list[list[int]]:
    """The positions of the parameters that have a gradient, by type and label."""
    positions = [i for i, grad in enumerate(grads) if grad is not None]
    if positions and not needs.cohorts and _all_equal(_DTYPE, params, params[0].dtype):
        return [positions]
    cohorts: dict[Hashable, list[int]] = {}
    for i in positions:
        cohorts.setdefault((params[i].dtype, needs.cohorts[i] if needs.cohorts else 0), []).append(
            i
        )
    return list(cohorts.values())


def _merged(parts: list[Batch]) -> list[Batch]:
    if len(parts) == 1:
        return parts
    by_kind: dict[Kind, list[Batch]] = {}
    for part in parts:
        by_kind.setdefault(part.kind, []).append(part)
    return [
        alike[0]
        if len(alike) == 1
        else Batch(
            kind,
            [i for part in alike for i in part.positions],
            Tensors(*([x for part in alike for x in part.tensors[k]] for k in range(5))),
        )
        for kind, alike in by_kind.items()
    ]


def _apart(batch: Batch) -> list[Batch]:
    """Parameters that share memory get a batch each: within one launch, a GPU would race on it."""
    params = batch.tensors.params
    if not batch.kind.dense or params[0].is_cpu or params[0].is_meta:
        return [batch]
    with suppress(RuntimeError):  # A tensor that is being traced has no address.
        if overlap(list(map(Tensor.data_ptr, params)), map(_NBYTES, params)):
            rows = (slice(i, i + 1) for i in range(len(params)))
            return [Batch(batch.kind, batch.positions[r], batch.tensors.rows(r)) for r in rows]
    return [batch]


def overlap(starts: list[int], lengths: Iterable[int]) -> bool:
    return any(map(lt, sorted(starts)[1:], sorted(map(add, starts, lengths))))


def _wanted(param: Tensor, needs: Needs) -> tuple[str, ...]:
    return (*needs.moments, COMPENSATION) if is_compensated(param) else needs.moments


def _arranged(
    params: list[Tensor], grads: list[Tensor], state: list[list[Tensor]], needs: Needs
) -> Tensors:
    count = len(needs.moments)
    buffers, squares = [*state[:count], [], []][:2]
    return Tensors(params, grads, buffers, squares, state[-1] if len(state) > count else [])


def _as_found(
    params: list[Tensor], grads: list[Tensor], entries: list[dict[str, Any]], needs: Needs
) -> Tensors | None:
    """The tensors of parameters of one type, if all are dense and fit each other as they are."""
    state: Any = [[entry.get(key) for entry in entries] for key in _wanted(params[0], needs)]
    tensors = _arranged(params, grads, state, needs)
    return tensors if _are_dense(tensors) else None


def _are_dense(tensors: Tensors) -> bool:
    params, grads = tensors[:2]
    state = tensors.buffers + tensors.squares + tensors.compensations
    others = grads + state
    every, first, columns = params + others, params[0], len(others) // len(params)
    try:
        return (
            _PLAIN_TYPES.issuperset(map(type, every))
            and _all_equal(_DTYPE, grads, first.dtype)
            and _all_equal(_DTYPE, state, state_dtype(first))
            and (
                all(map(_IS_CPU, every))
                if first.is_cpu
                else _all_equal(_DEVICE, every, first.device)
            )
            and all(map(eq, list(map(_SHAPE, params)) * columns, map(_SHAPE, others)))
            and not any(map(Tensor.is_neg, every))
            and not (first.is_complex() and any(map(Tensor.is_conj, every)))
            and (all(map(Tensor.is_contiguous, every)) or _in_one_order(params, others, columns))
        )
    except RuntimeError:  # Sparse and nested tensors have no strides or no shape.
        return False


def _all_equal(question: Callable[[Tensor], Any], tensors: list[Tensor], answer: Any) -> bool:
    return countOf(map(question, tensors), answer) == len(tensors)


def _in_one_order(params: list[Tensor], others: list[Tensor], columns: int) -> bool:
    return all(map(_is_gapless, params)) and (
        list(map(Tensor.stride, params)) * columns == list(map(Tensor.stride, others))
        or all(
            other.layout == torch.strided and same_layout(param, other)
            for param, other in zip(params * columns, others, strict=True)
        )
    )


def _is_gapless(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and (
        tensor.is_contiguous()
        or tensor.is_contiguous(memory_format=torch.channels_last)
        or tensor.permute(sorted(range(tensor.ndim), key=tensor.stride)[::-1]).is_contiguous()
    )


def _check(param: Tensor, grad: Tensor, entry: dict[str, Any], needs: Needs, name: str) -> None:
    check_shape(param, grad, "gradient", name)
    if grad.device != param.device:
        raise ValueError(f"The gradient of {name} is on {grad.device}, not {param.device}.")
    for what in _wanted(param, needs):
        if entry.get(what) is not None:
            check_shape(param, entry[what], what, name)


def _examine(
    param: Tensor, grad: Tensor, old: dict[str, Any], needs: Needs, new_state: State
) -> tuple[Kind, Tensors]:
    """The parameter's kind, and its tensors on this process in forms that fit each other."""
    grad = shards.spread_like(param, grad)
    buffer = old.get(needs.moments[0]) if needs.moments else None
    sparse = needs.sparse and _stays_sparse(param, grad, buffer)
    if sparse and needs.moments:
        grad = grad.coalesce()
    elif not sparse and grad.layout != param.layout == torch.strided:
        grad = grad.to_dense()
    if grad.dtype not in (param.dtype, state_dtype(param)):
        grad = grad.to(state_dtype(param))
    new_state[param] = entry = {
        name: torch.zeros_like(grad if sparse else param, dtype=state_dtype(param))
        if old.get(name) is None
        else fitted(param, old[name], sparse=sparse)
        for name in _wanted(param, needs)
    }
    params, grads, *state = ([shards.local(x)] for x in (param, grad, *entry.values()))
    tensors = _arranged(params, grads, state, needs)
    first = bool(needs.moments) and buffer is None
    dense, sharding = _are_dense(tensors), shards.sharding(param)
    return Kind(params[0].device, param.dtype, grad.layout, dense, first, sharding), tensors


def _stays_sparse(param: Tensor, grad: Tensor, buffer: Tensor | None) -> bool:
    """A sparse step touches only the rows seen so far. Dense state touches them all."""
    if not grad.is_sparse or is_compensated(param):
        return False
    return buffer is None or (buffer.is_sparse and buffer.sparse_dim() == grad.sparse_dim())


def _lengths(batch: Batch, group: Group, index: int) -> list[int]:
    """Sharding libraries free a flat buffer while its views live on. Writing there would crash."""
    params, every = batch.tensors.params, batch.tensors.flat()
    if not (batch.kind.dense and params[0].is_cpu):
        return []
    sizes = list(map(_NBYTES, params))
    wide = [2 * size for size in sizes] if batch.tensors.compensations else sizes
    lengths = sizes * 2 + wide * (len(every) // len(sizes) - 2)
    try:
        capacities = list(map(UntypedStorage.nbytes, map(Tensor.untyped_storage, every)))
    except RuntimeError:  # The tensors of `torch.func` have no storage.
        return []
    if capacities != lengths or any(map(Tensor.storage_offset, every)):
        for i, (x, length, capacity) in enumerate(zip(every, lengths, capacities, strict=True)):
            if length and x.storage_offset() * x.itemsize + length > capacity:
                name = describe(group, index, batch.positions[i % len(sizes)])
                raise ValueError(f"The memory of {name}, its gradient or its state has been freed.")
    return lengths


def note_writes(batch: Batch, group: Group) -> None:
    """Autograd must refuse a graph built before the step. A DTensor misses writes to its shard."""
    if batch.kind.sharding:
        torch.autograd.graph.increment_version([group["params"][i] for i in batch.positions])
