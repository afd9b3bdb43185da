"""Arithmetic on lists of tensors, in a number of operations that does not grow with the list.

A multi-tensor operation is one launch on a GPU only if its lists have one type. Copying is the
exception, so it does all the converting here.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from ravine.torch.optimizers.state import Tensors

# Values updated at once, which bounds the temporaries. It is enough to keep a GPU busy.
CHUNK = 1 << 25
# On these devices a multi-tensor operation is only a loop, and saves nothing.
IN_TURN = ("cpu",)


def runs(tensors: Tensors) -> Iterator[slice]:
    """Runs of tensors with at most CHUNK values in all. A larger tensor is a run of its own."""
    start = held = 0
    for i, size in enumerate(map(Tensor.numel, tensors.params)):
        if i > start and held + size > CHUNK:
            yield slice(start, i)
            start, held = i, 0
        held += size
    yield slice(start, None)


def chunks(tensors: Tensors) -> Iterator[Tensors]:
    """The runs of dense tensors, with any larger tensor cut along its memory."""
    for run in map(tensors.rows, runs(tensors)):
        size = run.params[0].numel()
        if size <= CHUNK:
            yield run
            continue
        for start in range(0, size, CHUNK):
            length = min(CHUNK, size - start)
            yield Tensors(
                *(
                    [x.as_strided((length,), (1,), x.storage_offset() + start) for x in column]
                    for column in run
                )
            )


def copy(targets: list[Tensor], sources: list[Tensor]) -> None:
    if torch.is_grad_enabled():  # The multi-tensor copy has no derivative.
        for target, source in zip(targets, sources, strict=True):
            target.copy_(source)
    else:
        torch._foreach_copy_(targets, sources)


def products(xs: list[Tensor], ys: list[Tensor], dtype: torch.dtype) -> Tensor:
    """x·x, y·y and x·y, each list being one real vector, summed in `dtype`."""

    def norms(tensors: Sequence[Tensor], order: int) -> Tensor:
        each = torch.stack(torch._foreach_norm(list(tensors), order, dtype=dtype))
        total: Tensor = torch.linalg.vector_norm(each, order)
        return total

    # There is no multi-tensor dot product: Σz = 2Σ|max(z, 0)| − Σ|z|. With x scaled to length 1,
    # no product overflows.
    length = norms(xs, 2)
    unit = length.clamp(1e-30, 1e30).to(torch.promote_types(xs[0].dtype, torch.float32))
    terms = torch._foreach_div(xs, unit)
    torch._foreach_mul_(terms, ys)
    magnitude = norms(terms, 1)
    torch._foreach_clamp_min_(terms, 0)
    dot = (2 * norms(terms, 1) - magnitude) * unit
    return torch.stack([length.square(), norms(ys, 2).square(), dot])


@contextmanager
def widened(tensors: Tensors) -> Iterator[tuple[list[Tensor], list[Tensor]]]:
    """The values to update, and the gradients in their type.

    These are the tensors themselves, except in 16 bits: there the values are float32, with what
    rounding lost put back, and are rounded into the parameters when the block ends.
    """
    params, lost = tensors.params, tensors.compensations
    if not lost:
        yield params, tensors.grads
        return
    if torch.is_grad_enabled() or params[0].is_complex() or params[0].device.type in IN_TURN:
        values = list(map(_whole, params, lost))
        yield values, [grad.to(values[0].dtype) for grad in tensors.grads]
        copy(params, values)
        with torch.no_grad():
            copy(lost, values)
            torch._foreach_sub_(lost, params)
        return
    # The compensations hold the values meanwhile, so one float32 list is all the room needed.
    room = list(torch._foreach_neg(lost))
    _drop_stale(params, lost, room)
    copy(room, params)
    torch._foreach_add_(lost, room)
    if tensors.grads:
        copy(room, tensors.grads)
    yield lost, room
    copy(params, lost)
    copy(room, params)
    torch._foreach_sub_(lost, room)


def _whole(param: Tensor, lost: Tensor) -> Tensor:
    """A compensation that no longer rounds away belongs to an overwritten value."""
    whole = lost + param
    return torch.where(whole.to(param.dtype) == param, whole, param)


def _drop_stale(params: list[Tensor], lost: list[Tensor], room: list[Tensor]) -> None:
    """The test in `_whole`, without `==` and `where`, which have no multi-tensor forms."""
    copy(room, params)
    torch._foreach_add_(room, lost)
    fits = list(torch._foreach_neg(params))
    copy(fits, room)
    torch._foreach_sub_(fits, params)
    # From a difference to 1 where it is 0, and to 0 elsewhere. torch's sign of NaN is 0.
    torch._foreach_abs_(fits)
    torch._foreach_ceil_(fits)
    torch._foreach_sub_(fits, 0.5)
    torch._foreach_clamp_max_(fits, 0)
    torch._foreach_sign_(fits)
    torch._foreach_abs_(fits)
    copy(room, fits)
    # After a divergence the compensation is NaN. NaN × 0 is NaN, but NaN⁰ is 1.
    torch._foreach_pow_(lost, room)
    torch._foreach_mul_(lost, room)
