"""The path for whatever the kernel does not take, in torch's multi-tensor operations.

That is other devices, sparse gradients, tensor subclasses, tensors with gaps and differentiable
steps. The arithmetic is the kernel's, in the same order.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from ravine.torch.optimizers import lists
from ravine.torch.optimizers.batches import Batch
from ravine.torch.optimizers.settings import Scalar
from ravine.torch.optimizers.sgd.coefficients import Coefficients
from ravine.torch.optimizers.state import Tensors


def update(batch: Batch, coefficients: Coefficients, measure: bool) -> Tensor | None:
    """If measured, returns g·g, b·b and g·b, on the device, so that nothing waits for it."""
    sums = None
    for tensors in _parts(batch):
        with lists.widened(tensors) as (values, grads):
            part = _update(tensors, values, grads, coefficients, measure)
        del values, grads  # Before the next part's are made.
        sums = part if sums is None or part is None else sums + part
    return sums


def _parts(batch: Batch) -> Iterable[Tensors]:
    tensors = batch.tensors
    # As torch's SGD does on a CPU, which matters if tensors share memory.
    if batch.kind.device.type in lists.IN_TURN or not batch.kind.dense or torch.is_grad_enabled():
        return (tensors.rows(slice(i, i + 1)) for i in range(len(tensors.params)))
    return lists.chunks(tensors)


def _update(
    tensors: Tensors,
    values: list[Tensor],
    grads: list[Tensor],
    coefficients: Coefficients,
    measure: bool,
) -> Tensor | None:
    scale, decay, keep, gain, direct, lookahead, lr = coefficients

    def combined(xs: list[Tensor], factor: Scalar, ys: list[Tensor], alpha: Scalar) -> list[Tensor]:
        """factor·x + alpha·y, written over x unless x is the user's or autograd needs it."""
        if torch.is_grad_enabled() or (xs is tensors.grads and factor == 1):
            xs = _scaled(xs, factor)
            return _plus(xs, ys, alpha) if _counts(alpha) else xs
        if xs is tensors.grads:
            xs = _scaled(xs, factor)
        elif factor != 1:
            torch._foreach_mul_(xs, factor)
        if alpha:
            _add(xs, ys, alpha)
        return xs

    grads = combined(grads, scale, values, decay)
    buffers = direction = tensors.buffers or grads
    if tensors.buffers:
        if isinstance(keep, Tensor):
            lists.copy(buffers, _scaled(buffers, keep))
        else:
            torch._foreach_mul_(buffers, keep)
        _add(buffers, grads, gain)
        if buffers[0].is_sparse and not buffers[0].is_coalesced():
            buffers[0].copy_(buffers[0].coalesce())
    sums = _sums(grads, buffers) if measure else None
    if tensors.buffers and _counts(lookahead):
        direction = combined(grads, direct, buffers, lookahead)
    _add(values, direction, -lr)
    return sums


def move_to_position(tensors: Tensors, distance: Scalar) -> None:
    """From Nesterov's lookahead back to the position, p + distance·b, where distance is μη."""
    with lists.widened(tensors._replace(grads=[])) as (values, _):
        _add(values, tensors.buffers, distance)


def restart(batch: Batch, coefficients: Coefficients) -> None:
    """Keep the move just made and drop the velocity, which leaves no lookahead."""
    if _counts(coefficients.lookahead):
        for tensors in _parts(batch):
            move_to_position(tensors, coefficients.lookahead * coefficients.lr)
    torch._foreach_zero_(batch.tensors.buffers)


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


@torch.no_grad()
def _sums(grads: list[Tensor], buffers: list[Tensor]) -> Tensor:
    # Squares overflow float32 long before a run does. Apple's GPUs have nothing wider.
    wide = torch.float32 if grads[0].is_mps else torch.float64
    if grads[0].device.type in lists.IN_TURN or grads[0].layout != torch.strided:
        g, b = (x.to(wide.to_complex() if x.is_complex() else wide) for x in (*grads, *buffers))
        return torch.stack([_dot(g, g), _dot(b, b), _dot(g, b)])
    if grads[0].is_complex():
        grads, buffers = (
            [torch.view_as_real(x.resolve_conj()) for x in xs] for xs in (grads, buffers)
        )

    def norm(xs: list[Tensor], order: int) -> Tensor:
        norms = torch.stack(torch._foreach_norm(xs, order, dtype=wide))
        return norms.square().sum().sqrt() if order == 2 else norms.sum()

    # There is no multi-tensor dot product: Σx = 2Σ|max(x, 0)| − Σ|x|. With g scaled to length 1,
    # no product overflows.
    length = norm(grads, 2)
    unit = length.clamp(1e-30, 1e30).to(grads[0].dtype)
    products = torch._foreach_div(grads, unit)
    torch._foreach_mul_(products, buffers)
    magnitude = norm(list(products), 1)
    torch._foreach_clamp_min_(products, 0)
    dot = (2 * norm(list(products), 1) - magnitude) * unit
    return torch.stack([length.square(), norm(buffers, 2).square(), dot])


def _dot(x: Tensor, y: Tensor) -> Tensor:
    product = x.conj() * y
    if product.layout != torch.strided:
        product = product.to_sparse().coalesce().values()
    return product.sum().real
