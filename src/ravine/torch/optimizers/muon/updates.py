"""One step of Muon or of AdamW, on a batch of tensors that have been checked."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.adamw import adamw as torch_adamw

from ravine.torch.optimizers import lists, shards
from ravine.torch.optimizers.batches import Batch
from ravine.torch.optimizers.muon import orthogonal, stacks
from ravine.torch.optimizers.muon.stacks import Stack
from ravine.torch.optimizers.state import Tensors

# Values in one stack of matrices on a CPU. Larger stacks fall out of the cache and gain nothing.
_CPU_STACK = 1 << 19


class Settings(NamedTuple):
    algorithm: str
    lr: float
    momentum: float
    beta2: float
    eps: float
    weight_decay: float
    nesterov: bool
    maximize: bool
    ns_steps: int
    ns_precision: str


def muon(batch: Batch, params: list[Tensor], now: Settings) -> None:
    """`params` are the batch's, whole, so every process makes the same stacks."""
    most = _CPU_STACK if batch.kind.device.type == "cpu" else lists.CHUNK
    with _without_autocast(batch.kind.device.type):
        for stack in stacks.packed([param.shape for param in params], most):
            order = stack.order
            tensors = Tensors(*([xs[i] for i in order] if xs else [] for xs in batch.tensors))
            sharded = [params[i] for i in order] if batch.kind.sharding else []
            with lists.widened(tensors) as (values, grads):
                directions = _directions(grads, tensors.buffers, now)
                _move(values, _orthogonalised(directions, stack, sharded, now), stack, now)


def _directions(grads: list[Tensor], buffers: list[Tensor], now: Settings) -> Sequence[Tensor]:
    if now.maximize:
        grads = list(torch._foreach_neg(grads))
    torch._foreach_lerp_(buffers, grads, 1 - now.momentum)
    return torch._foreach_lerp(grads, buffers, now.momentum) if now.nesterov else buffers


def _orthogonalised(
    directions: Sequence[Tensor], stack: Stack, sharded: list[Tensor], now: Settings
) -> list[Tensor]:
    like = directions[0]
    if sharded:
        directions = list(map(shards.gathered, sharded, directions))
    dtype = orthogonal.fastest_type(like, stack.shape) if now.ns_precision == "auto" else like.dtype
    padded = len(stack.members) > 1
    room = (like.new_zeros if padded else like.new_empty)(stack.shape, dtype=dtype)
    lists.copy(stack.views(room), list(directions))
    updates = stack.views(orthogonal.orthogonalised(room, now.ns_steps).to(like.dtype))
    if sharded:
        return list(map(shards.local, map(shards.spread_like, sharded, updates)))
    return updates


def _move(values: list[Tensor], updates: list[Tensor], stack: Stack, now: Settings) -> None:
    if now.weight_decay:
        torch._foreach_mul_(values, 1 - now.lr * now.weight_decay)
    end = 0
    for shape, places in stack.members.items():
        start, end = end, end + len(places)
        # An orthogonal matrix's entries have a root mean square of 1/√(longer side), AdamW's 0.2.
        size = 0.2 * math.sqrt(max(stacks.sides(shape)))
        torch._foreach_add_(values[start:end], updates[start:end], alpha=-now.lr * size)


def _without_autocast(device: str) -> AbstractContextManager[object]:
    active = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return torch.autocast(device, enabled=False) if active else nullcontext()


def adamw(batch: Batch, entries: list[dict[str, Any]], now: Settings) -> None:
    """torch's own arithmetic. Its fused form trusts the layouts, which here have been checked."""
    kind, tensors = batch.kind, batch.tensors
    fused = kind.device.type in ("cpu", "cuda") and batch.is_fusable
    # Where the step reads its count without waiting for a device.
    where = kind.device if fused else "cpu"
    for entry in entries:
        count = entry["step"] if "step" in entry else torch.zeros((), device=where)
        entry["step"] = torch.as_tensor(count, dtype=torch.float32, device=where)
    counts = [entry["step"] for entry in entries]
    for rows in lists.runs(tensors):
        part = tensors.rows(rows)
        with lists.widened(part) as (values, grads):
            torch_adamw(
                values,
                grads,
                part.buffers,
                part.squares,
                [],
                counts[rows],
                fused=fused,
                foreach=not fused and kind.dense,
                has_complex=kind.dtype.is_complex,
                amsgrad=False,
                beta1=now.momentum,
                beta2=now.beta2,
                lr=now.lr,
                weight_decay=now.weight_decay,
                eps=now.eps,
                maximize=now.maximize,
            )
    torch.autograd.graph.increment_version(tensors.params)
