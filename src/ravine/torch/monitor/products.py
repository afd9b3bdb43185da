"""Dot products of a step's gradients, weights and buffers, which stay untouched."""

import itertools

import numpy as np
import torch
from torch import Tensor
from torch._utils import _flatten_dense_tensors

# Numbers in a column that is worth copying.
_MOST_COPIED = 1 << 17


class Products:
    """Every column's dot product with every other. The first column holds the gradients.

    On a small model a call costs more than its arithmetic, so the columns are only copied, in one
    call, and multiplied when asked for. A large one is multiplied at once and never copied.
    """

    def __init__(self, parameters: list[Tensor], columns: list[list[Tensor]]) -> None:
        self._parameters, self._width = parameters, len(columns)
        self._copy = _joined(columns)
        self.numbers_held = 0 if self._copy is None else self._copy.numel()
        if self._copy is None:
            self._values = _multiplied(columns)
            self._broken = [] if np.isfinite(self._values[0][0]) else non_finite(parameters)

    def values(self) -> list[list[float]]:
        if self._copy is None:
            return self._values
        matrix = self._copy.numpy().reshape(self._width, -1)
        return [[float(a.dot(b)) for b in matrix] for a in matrix]

    def non_finite(self) -> list[Tensor]:
        """The parameters whose gradients were NaN or infinite."""
        if self._copy is None:
            return self._broken
        sizes = [p.numel() for p in self._parameters]
        gradients = torch.split(self._copy[: sum(sizes)], sizes)
        return [p for p, g in zip(self._parameters, gradients, strict=True) if not _is_finite(g)]


def non_finite(parameters: list[Tensor]) -> list[Tensor]:
    return [p for p in parameters if p.grad is not None and not _is_finite(p.grad)]


def _is_finite(tensor: Tensor) -> bool:
    return bool(_ordinary(tensor).isfinite().all())


def _joined(columns: list[list[Tensor]]) -> Tensor | None:
    size = 0
    for gradient in columns[0]:
        if type(gradient) is not Tensor or gradient.is_sparse or not gradient.is_cpu:
            return None
        size += gradient.numel()
    if size > _MOST_COPIED:
        return None
    tensors = list(itertools.chain(*columns))
    # A lone tensor would come back as a view, and a buffer may be sparse from earlier gradients.
    if len(tensors) == 1 or any([buffer.is_sparse for buffer in columns[-1]]):  # noqa: C419
        return None
    joined: Tensor = _flatten_dense_tensors(tensors)  # type: ignore[no-untyped-call]
    if joined.dtype not in (torch.float32, torch.float64):
        return None
    return joined.detach() if joined.requires_grad else joined


def _multiplied(columns: list[list[Tensor]]) -> list[list[float]]:
    parts = []
    for row in zip(*columns, strict=True):
        pairs = itertools.combinations_with_replacement(map(_ordinary, row), 2)
        parts.append(torch.stack([a.dot(b) for a, b in pairs]).to(columns[0][0].device))
    upper = np.zeros((len(columns), len(columns)))
    upper[np.triu_indices(len(columns))] = torch.stack(parts).sum(0).tolist()
    return list((upper + np.triu(upper, 1).T).tolist())


def _ordinary(tensor: Tensor) -> Tensor:
    """Whole, dense, real, flat and at least 32 bits wide."""
    tensor = tensor.detach()
    if hasattr(tensor, "full_tensor"):
        tensor = tensor.full_tensor()
    tensor = tensor.to_dense()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    return tensor.reshape(-1).to(torch.promote_types(tensor.dtype, torch.float32))
