"""One step of Muon or of AdamW, on a batch of tensors that have been checked."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adamw import adamw as torch_adamw

from ravine.torch.optimizers import lists, shards
from ravine.torch.optimizers.batches import Batch
from ravine.torch.optimizers.muon import orthogonal
from ravine.torch.optimizers.state import Tensors

# Values in one stack of matrices on a CPU. Larger stacks fall out of the cache and gain nothing.
_CPU_STACK = 1 << 20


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


def muon(batch: Batch, param: Tensor, now: Settings) -> None:
    """`param` is one of the batch's, whole. They all have its shape."""
    most = _CPU_STACK if batch.kind.device.type == "cpu" else lists.CHUNK
    count = max(1, most // max(1, param.numel()))
    for start in range(0, len(batch.positions), count):
        _muon(batch.tensors.rows(slice(start, start + count)), param, now)


def _muon(tensors: Tensors, param: Tensor, now: Settings) -> None:
    buffers = tensors.buffers
    stack = torch.stack(tensors.grads).to(buffers[0].dtype)
    rows = list(stack.neg_() if now.maximize else stack)
    torch._foreach_lerp_(buffers, rows, 1 - now.momentum)
    if now.nesterov:
        torch._foreach_lerp_(rows, buffers, now.momentum)
    else:
        lists.copy(rows, buffers)
    sharded = shards.sharding(param) is not None
    if sharded:
        stack = torch.stack([shards.gathered(param, row) for row in rows])
    matrices = stack.flatten(2)
    dtype = orthogonal.fastest_type(matrices) if now.ns_precision == "auto" else matrices.dtype
    with _without_autocast(stack.device.type):
        stack.copy_(orthogonal.orthogonalised(matrices, now.ns_steps, dtype).view(stack.shape))
    if sharded:
        rows = [shards.local(shards.spread_like(param, whole)) for whole in stack]
    # An orthogonal matrix's entries have a root mean square of 1/√(longer side). AdamW's have 0.2.
    size = 0.2 * math.sqrt(max(matrices.shape[1:]))
    with lists.widened(tensors._replace(grads=[])) as (values, _):
        if now.weight_decay:
            torch._foreach_mul_(values, 1 - now.lr * now.weight_decay)
        torch._foreach_add_(values, rows, alpha=-now.lr * size)


def _without_autocast(device: str) -> AbstractContextManager[object]:
    active = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return torch.autocast(device, enabled=False) if active else nullcontext()


def adamw(batch: Batch, counts: list[Tensor], now: Settings) -> None:
    """torch's own arithmetic. Its fused form trusts the layouts, which here have been checked."""
    kind, tensors = batch.kind, batch.tensors
    fused = kind.dense and kind.device.type in ("cpu", "cuda") and not kind.dtype.is_complex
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
