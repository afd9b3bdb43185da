"""The path for whatever the kernel does not take, in torch's multi-tensor operations.

That is other devices, sparse gradients, tensor subclasses, tensors with gaps and differentiable
steps. The arithmetic is the kernel's, in the same order.
"""

import torch
from torch import Tensor

from ravine.torch.settings import Coefficients, Scalar
from ravine.torch.state import Tensors
from ravine.torch.statistics import Sums, total

# On these devices torch's SGD takes one tensor at a time, which matters if they share memory.
IN_TURN = ("cpu",)


def update(tensors: Tensors, coefficients: Coefficients, measure: bool) -> Sums | None:
    count = len(tensors.params)
    if count == 1 or tensors.params[0].device.type not in IN_TURN:
        return _update(tensors, coefficients, measure)
    rows = (Tensors(*(column[i : i + 1] for column in tensors)) for i in range(count))
    sums = [_update(row, coefficients, measure) for row in rows]
    return total(filter(None, sums)) if measure else None


def _update(tensors: Tensors, coefficients: Coefficients, measure: bool) -> Sums | None:
    scale, decay, keep, gain, direct, lookahead, lr = coefficients
    values = _values(tensors)
    grads = [grad.to(value.dtype) for grad, value in zip(tensors.grads, values, strict=True)]
    grads = _scaled(grads, scale)
    if _counts(decay):
        grads = _plus(grads, values, decay)
    buffers = direction = tensors.buffers or grads
    if tensors.buffers:
        if isinstance(keep, Tensor):
            _copy(buffers, _scaled(buffers, keep))
        else:
            torch._foreach_mul_(buffers, keep)
        _add(buffers, grads, gain)
        for buffer in buffers:
            if buffer.is_sparse and not buffer.is_coalesced():
                buffer.copy_(buffer.coalesce())
        if _counts(lookahead):
            direction = _plus(_scaled(grads, direct), buffers, lookahead)
    sums = _sums(grads, buffers) if measure else None
    _add(values, direction, -lr)
    _store(tensors, values)
    return sums


def move_to_position(tensors: Tensors, distance: Scalar) -> None:
    """From Nesterov's lookahead back to the position, p + distance·b, where distance is μη."""
    values = _values(tensors)
    _add(values, tensors.buffers, distance)
    _store(tensors, values)


def restart(tensors: Tensors, coefficients: Coefficients) -> None:
    """Keep the move just made and drop the velocity, which leaves no lookahead."""
    if tensors.buffers:
        if _counts(coefficients.lookahead):
            move_to_position(tensors, coefficients.lookahead * coefficients.lr)
        torch._foreach_zero_(tensors.buffers)


def _values(tensors: Tensors) -> list[Tensor]:
    """The parameters themselves, or float32 copies of 16-bit ones with what rounding lost."""
    if not tensors.compensations:
        return tensors.params
    wholes = map(torch.add, tensors.compensations, tensors.params)
    # A compensation that no longer rounds away belongs to an overwritten value.
    return [
        torch.where(whole.to(param.dtype) == param, whole, param)
        for whole, param in zip(wholes, tensors.params, strict=True)
    ]


def _store(tensors: Tensors, values: list[Tensor]) -> None:
    if tensors.compensations:
        _copy(tensors.params, values)
        with torch.no_grad():
            torch._foreach_copy_(tensors.compensations, values)
            torch._foreach_sub_(tensors.compensations, tensors.params)


def _counts(factor: Scalar) -> bool:
    """A term with a factor of 0 still has a derivative by that factor."""
    return isinstance(factor, Tensor) or factor != 0


def _scaled(xs: list[Tensor], factor: Scalar) -> list[Tensor]:
    if isinstance(factor, Tensor):
        # Autograd keeps x for the factor's derivative, and a later step overwrites x.
        return [x.clone() * factor for x in xs]
    return xs if factor == 1 else list(torch._foreach_mul(xs, factor))


def _plus(xs: list[Tensor], ys: list[Tensor], alpha: Scalar) -> list[Tensor]:
    if isinstance(alpha, Tensor):
        ys, alpha = _scaled(ys, alpha), 1
    return list(torch._foreach_add(xs, ys, alpha=alpha))


def _add(xs: list[Tensor], ys: list[Tensor], alpha: Scalar) -> None:
    if isinstance(alpha, Tensor):
        ys, alpha = _scaled(ys, alpha), 1
    if any(x.is_conj() or x.is_neg() for x in xs):  # Multi-tensor operations refuse such views.
        for x, y in zip(xs, ys, strict=True):
            x.add_(y, alpha=alpha)
    else:
        torch._foreach_add_(xs, ys, alpha=alpha)


def _copy(xs: list[Tensor], ys: list[Tensor]) -> None:
    if torch.is_grad_enabled():  # The multi-tensor copy has no derivative.
        for x, y in zip(xs, ys, strict=True):
            x.copy_(y)
    else:
        torch._foreach_copy_(xs, ys)


@torch.no_grad()
def _sums(grads: list[Tensor], buffers: list[Tensor]) -> Sums:
    # Squares overflow float32 long before a run does. Apple's GPUs have nothing wider.
    wide = torch.float32 if grads[0].is_mps else torch.float64
    sums = torch.zeros(3, dtype=wide, device=grads[0].device)
    for pair in zip(grads, buffers, strict=True):
        g, b = (x.to(wide.to_complex() if x.is_complex() else wide) for x in pair)
        sums += torch.stack([_dot(g, g), _dot(b, b), _dot(g, b)])
    return Sums(*sums.tolist())


def _dot(x: Tensor, y: Tensor) -> Tensor:
    if x.layout == torch.strided:
        return torch.vdot(x.reshape(-1), y.reshape(-1)).real
    return (x.conj() * y).to_sparse().coalesce().values().sum().real
