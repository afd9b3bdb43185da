"""Exact sums over a model that is too large to copy. They stay on its device until asked for."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ravine.torch.monitor.sample import real
from ravine.torch.optimizers import lists, shards

Group = dict[str, Any]


def squares(tensors: Sequence[Tensor]) -> Tensor:
    """Each tensor's sum of squares."""
    parts = list(map(_numbers, tensors))
    if parts[0].is_cpu:  # Its norm is several times slower than its dot product.
        return _across_ranks(tensors, list(map(_dot, parts, parts)), power=1)
    wide = any(part.dtype == torch.float64 for part in parts)
    norms = torch._foreach_norm(parts, 2, dtype=torch.float64 if wide else torch.float32)
    return _across_ranks(tensors, norms, power=2)


def gradients(parameters: Sequence[Tensor]) -> list[Tensor]:
    return [gradient for p in parameters if (gradient := p.grad) is not None]


def descended(group: Group, parameters: list[Tensor], scale: float) -> list[Tensor]:
    """The gradients as SGD takes them, in tensors that its step will not overwrite."""
    taken, decay = gradients(parameters), float(group["weight_decay"])
    # torch's multi-tensor Nesterov, the default off the CPU, adds the buffer to them in place.
    overwrites = group["nesterov"] and (group["foreach"] or not parameters[0].is_cpu)
    if scale != 1 or decay or overwrites:
        taken = list(torch._foreach_mul(taken, scale))
    if decay:
        torch._foreach_add_(taken, parameters, alpha=decay)
    return taken


def products(xs: list[Tensor], ys: list[Tensor]) -> tuple[Tensor, Tensor]:
    """x·x and x·y, each list being one vector."""
    kinds = {(type(x), x.device, x.dtype, x.layout) for x in xs + ys}
    if kinds == {(Tensor, xs[0].device, torch.float32, torch.strided)} and not xs[0].is_cpu:
        square, _, across = lists.products(xs, ys, torch.float32)
        return square, across
    return squares(xs).sum(), _across_ranks(xs, list(map(_dot, xs, ys)), power=1).sum()


def stacked(tensors: Sequence[Tensor]) -> Tensor:
    """On the first one's device, since a model may lie on several."""
    device = tensors[0].device
    return torch.stack([x if x.device == device else x.to(device) for x in tensors])


def is_finite(tensor: Tensor) -> bool:
    return bool(_numbers(tensor).isfinite().all())


def _numbers(tensor: Tensor) -> Tensor:
    return real(tensor.coalesce().values() if tensor.is_sparse else tensor)


def _dot(first: Tensor, second: Tensor) -> Tensor:
    first, second = real(first), real(second)
    if first.itemsize < 4 or first.dtype != second.dtype:
        first, second = first.float(), second.float()
    if first.is_sparse or second.is_sparse:
        return (first * second).sum()
    return first.reshape(-1).dot(second.reshape(-1))


def _across_ranks(tensors: Sequence[Tensor], numbers: Sequence[Tensor], power: int) -> Tensor:
    totals = stacked(numbers) ** power
    shardings = list(map(shards.sharding, tensors))
    for key in filter(None, dict.fromkeys(shardings)):
        places = [i for i, other in enumerate(shardings) if other == key]
        totals[places] = shards.summed(totals[places], key)
    return totals
