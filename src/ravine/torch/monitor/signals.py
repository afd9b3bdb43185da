"""The coming step's dot products, from the gradients and buffers of any SGD, which stay untouched.

They are read before the step, because torch's multi-tensor Nesterov overwrites the gradients.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ravine.torch.statistics import Statistics, Sums, total

# Numbers in the joined copy of a small model.
_MOST_JOINED = 1 << 19


class Signals(NamedTuple):
    statistics: Statistics
    terminal_share: float
    """The speed over the speed that this gradient would build up to if it stayed."""
    alignment: float
    """The cosine between downhill and the velocity before this step. NaN without momentum."""


def measure(optimizer: torch.optim.Optimizer) -> Signals:
    groups = optimizer.param_groups
    sums = [_coming_step(optimizer, group) for group in groups]
    scaled = [part.scaled(float(g["lr"])) for part, g in zip(sums, groups, strict=True)]
    whole = total(scaled) if len(scaled) > 1 else scaled[0]
    return _derive(whole.statistics(restarted=False), sums, groups)


def from_statistics(statistics: Statistics, group: dict[str, Any]) -> Signals:
    """For Ravine's SGD, which measures as it steps, when all its groups move alike."""
    gradient, velocity, cosine, _ = statistics
    buffer = velocity / lr if (lr := float(group["lr"])) else math.nan
    sums = Sums(gradient * gradient, buffer * buffer, gradient * buffer * cosine)
    return _derive(statistics, [sums], [group])


def _derive(statistics: Statistics, sums: list[Sums], groups: list[dict[str, Any]]) -> Signals:
    terminal = along = old = gradient = 0.0
    for (gg, bb, gb), group in zip(sums, groups, strict=True):
        lr, momentum = float(group["lr"]), float(group["momentum"])
        gain = 1 - float(group["dampening"]) if momentum else 1.0
        speed = lr * gain / (1 - momentum) if momentum < 1 else math.inf
        terminal += speed * speed * gg
        if momentum:
            # What the buffer kept from before is b − gain·g.
            along += lr * lr * (gb - gain * gg)
            old += lr * lr * (bb - 2 * gain * gb + gain * gain * gg)
            gradient += lr * lr * gg
    return Signals(
        statistics,
        statistics.velocity_norm / math.sqrt(terminal) if terminal > 0 else math.nan,
        along / math.sqrt(old * gradient)
        if old * gradient > 1e-9 * gradient * gradient
        else math.nan,
    )


def _coming_step(optimizer: torch.optim.Optimizer, group: dict[str, Any]) -> Sums:
    """Of the gradient g, weight decay included, and the buffer b ← μb + (1 − dampening)·g."""
    momentum, decay = float(group["momentum"]), float(group["weight_decay"])
    scale = (-1 if group["maximize"] else 1) / float(getattr(optimizer, "grad_scale", None) or 1)
    moving: list[list[Tensor]] = []
    starting: list[list[Tensor]] = []
    for p in group["params"]:
        if (gradient := p.grad) is not None:
            row = [gradient, p.detach()] if decay else [gradient]
            buffer = optimizer.state.get(p, {}).get("momentum_buffer") if momentum else None
            if buffer is None:
                starting.append(row)
            else:
                moving.append([*row, buffer])

    gg = bb = gb = 0.0
    for rows, keep, gain in (moving, momentum, 1 - float(group["dampening"])), (starting, 0, 1):
        if rows:
            dots = _dot_products(rows)
            square, across = scale * scale * dots[0][0], scale * dots[0][-1]
            if decay:
                square = max(square + decay * (2 * scale * dots[0][1] + decay * dots[1][1]), 0)
                across += decay * dots[1][-1]
            gg += square
            gb += keep * across + gain * square
            bb += keep * (keep * dots[-1][-1] + 2 * gain * across) + gain * gain * square
    return Sums(gg, max(bb, 0), gb)


def is_finite(tensor: Tensor) -> bool:
    return bool(_ordinary(tensor).isfinite().all())


def _dot_products(rows: list[list[Tensor]]) -> list[list[float]]:
    """Every column's dot product with every other, summed over the rows."""
    width = len(rows[0])
    if (matrix := _joined(rows)) is not None:
        with np.errstate(all="ignore"):
            products: list[list[float]] = matrix.dot(matrix.T).tolist()
        return products
    parts = []
    for row in rows:
        flat = [_ordinary(tensor) for tensor in row]
        pairs = itertools.combinations_with_replacement(flat, 2)
        parts.append(torch.stack([a.dot(b) for a, b in pairs]).to(rows[0][0].device))
    upper = np.zeros((width, width))
    upper[np.triu_indices(width)] = torch.stack(parts).sum(0).tolist()
    return list((upper + np.triu(upper, 1).T).tolist())


def _joined(rows: list[list[Tensor]]) -> NDArray[Any] | None:
    """A small model's columns as one matrix, since there a call costs more than its arithmetic."""
    try:
        arrays = [tensor.numpy() for column in zip(*rows, strict=True) for tensor in column]
    except (TypeError, RuntimeError):  # on an accelerator, sparse, sharded or bfloat16
        return None
    if sum([array.size for array in arrays]) > _MOST_JOINED:
        return None
    matrix = np.concatenate(arrays, axis=None).reshape(len(rows[0]), -1)
    return matrix if matrix.dtype.char in "fd" else None


def _ordinary(tensor: Tensor) -> Tensor:
    """Whole, dense, real, flat and at least 32 bits wide."""
    tensor = tensor.detach()
    if hasattr(tensor, "full_tensor"):
        tensor = tensor.full_tensor()
    tensor = tensor.to_dense()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    return tensor.reshape(-1).to(torch.promote_types(tensor.dtype, torch.float32))
