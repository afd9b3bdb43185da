"""The path for whatever the kernel does not take, in torch's multi-tensor operations.

That is other devices, sparse gradients, tensor subclasses, tensors with gaps and differentiable
steps. The arithmetic is the kernel's, in the same order. On a GPU, dense tensors get torch's fused
pass, which trusts the layouts that here have been checked.
"""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.sgd import sgd as torch_sgd

from ravine.torch.optimizers import lists
from ravine.torch.optimizers.batches import Batch
from ravine.torch.optimizers.settings import Scalar
from ravine.torch.optimizers.sgd.coefficients import Coefficients
from ravine.torch.optimizers.state import Tensors

FUSED_ON = ("cuda",)


def update(batch: Batch, coefficients: Coefficients, measure: bool) -> Tensor | None:
    """If measured, returns g·g, b·b and g·b, on the device, so that nothing waits for it."""
    sums, fused = None, _is_fusable(batch, coefficients)
    needs_room = measure or batch.tensors.compensations or abs(coefficients.scale) != 1
    for tensors in [batch.tensors] if fused and not needs_room else _parts(batch):
        with lists.widened(tensors) as (values, grads):
            part = (_fused if fused else _update)(tensors, values, grads, coefficients, measure)
        del values, grads  # Before the next part's are made.
        sums = part if sums is None or part is None else sums + part
    return sums


def _parts(batch: Batch) -> Iterable[Tensors]:
    tensors = batch.tensors
    # As torch's SGD does on a CPU, which matters if tensors share memory.
    if batch.kind.device.type in lists.IN_TURN or not batch.kind.dense or torch.is_grad_enabled():
        return (tensors.rows(slice(i, i + 1)) for i in range(len(tensors.params)))
    return lists.chunks(tensors)


def _is_fusable(batch: Batch, step: Coefficients) -> bool:
    """torch's form cannot coast at a step size of 0, or keep a buffer at a momentum of 0."""
    if batch.kind.device.type not in FUSED_ON or torch.is_grad_enabled():
        return False
    return step.direct == 1 and (step.keep > 0 or not batch.tensors.buffers) and batch.is_fusable


def _fused(
    tensors: Tensors, values: list[Tensor], grads: list[Tensor], step: Coefficients, measure: bool
) -> Tensor | None:
    scale, decay, keep, gain, _, lookahead, lr = step
    buffers, momentum = tensors.buffers, lookahead or keep
    # torch's `grad_scale` would write to the gradients.
    if scale != -1 or measure:
        grads, scale = _scaled(grads, scale), 1
    descended = _plus(grads, values, decay) if measure and decay else grads
    if buffers and keep != momentum:
        torch._foreach_mul_(buffers, keep / momentum)
    torch_sgd(
        values,
        grads,
        list(buffers) or [None] * len(values),
        fused=True,
        weight_decay=decay,
        momentum=momentum if buffers else 0,
        lr=lr,
        dampening=1 - gain,
        nesterov=bool(lookahead),
        maximize=scale == -1,
    )
    torch.autograd.graph.increment_version(values + buffers)
    return _sums(descended, buffers or descended) if measure else None


def _update(
    tensors: Tensors, values: list[Tensor], grads: list[Tensor], step: Coefficients, measure: bool
) -> Tensor | None:
    scale, decay, keep, gain, direct, lookahead, lr = step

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
    return lists.products(grads, buffers, wide)


def _dot(x: Tensor, y: Tensor) -> Tensor:
    product = x.conj() * y
    if product.layout != torch.strided:
        product = product.to_sparse().coalesce().values()
    return product.sum().real
