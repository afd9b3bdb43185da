"""The coming step's dot products, from the gradients and buffers of any SGD, which stay untouched.

They are read before the step, because torch's multi-tensor Nesterov overwrites the gradients.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ravine.torch.monitor.products import Products
from ravine.torch.optimizers.statistics import Statistics, Sums, total

Motion = tuple[float, float, float]
"""A group's step size, momentum and dampening."""


class Part(NamedTuple):
    """Parameters of one group, whose buffers are about to become keep·b + gain·g.

    Here g is scale × the gradient + decay × the weights.
    """

    group: int
    keep: float
    gain: float
    scale: float
    decay: float
    products: Products


class Signals(NamedTuple):
    statistics: Statistics
    terminal_share: float
    """The speed over the speed that this gradient would build up to if it stayed."""
    alignment: float
    """The cosine between downhill and the velocity before this step. NaN without momentum."""


def motions(optimizer: torch.optim.Optimizer) -> list[Motion]:
    return [
        (float(group["lr"]), float(group["momentum"]), float(group["dampening"]))
        for group in optimizer.param_groups
    ]


def read(optimizer: torch.optim.Optimizer) -> list[Part]:
    parts, state = [], optimizer.state
    unscale = 1 / float(getattr(optimizer, "grad_scale", None) or 1)
    for index, group in enumerate(optimizer.param_groups):
        momentum, decay = float(group["momentum"]), float(group["weight_decay"])
        scale = -unscale if group["maximize"] else unscale
        moving: list[Tensor] = []
        starting: list[Tensor] = []
        buffers: list[Tensor] = []
        for p in group["params"]:
            if p.grad is None:
                continue
            if momentum and (buffer := state.get(p, {}).get("momentum_buffer")) is not None:
                moving.append(p)
                buffers.append(buffer)
            else:
                starting.append(p)
        if moving:
            products = Products(moving, [*_columns(moving, decay), buffers])
            gain = 1 - float(group["dampening"])
            parts.append(Part(index, momentum, gain, scale, decay, products))
        if starting:
            products = Products(starting, _columns(starting, decay))
            parts.append(Part(index, 0.0, 1.0, scale, decay, products))
    return parts


def _columns(parameters: list[Tensor], decay: float) -> list[list[Tensor]]:
    gradients: list[Tensor] = [p.grad for p in parameters]  # type: ignore[misc]
    return [gradients, [p.detach() for p in parameters]] if decay else [gradients]


def from_parts(parts: list[Part], motions: list[Motion]) -> Signals:
    sums, each = [_coming_step(part) for part in parts], [motions[part.group] for part in parts]
    whole = total(part.scaled(motion[0]) for part, motion in zip(sums, each, strict=True))
    return _derive(whole.statistics(restarted=False), sums, each)


def from_statistics(statistics: Statistics, motion: Motion) -> Signals:
    """For Ravine's SGD, which measures as it steps, when all its groups move alike."""
    gradient, velocity, cosine, _ = statistics
    buffer = velocity / lr if (lr := motion[0]) else math.nan
    sums = Sums(gradient * gradient, buffer * buffer, gradient * buffer * cosine)
    return _derive(statistics, [sums], [motion])


def _derive(statistics: Statistics, sums: list[Sums], motions: list[Motion]) -> Signals:
    terminal = along = old = gradient = 0.0
    for (gg, bb, gb), (lr, momentum, dampening) in zip(sums, motions, strict=True):
        gain = 1 - dampening if momentum else 1.0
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


def _coming_step(part: Part) -> Sums:
    _, keep, gain, scale, decay, products = part
    dots = products.values()
    square, across = scale * scale * dots[0][0], scale * dots[0][-1]
    if decay:
        square = max(square + decay * (2 * scale * dots[0][1] + decay * dots[1][1]), 0)
        across += decay * dots[1][-1]
    buffer = keep * (keep * dots[-1][-1] + 2 * gain * across) + gain * gain * square
    return Sums(square, max(buffer, 0), keep * across + gain * square)
