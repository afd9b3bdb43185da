"""Copies of a few steps' gradients and weights, or of a fixed sample of them in a large model."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ravine.torch.optimizers import shards

# A model with up to so many numbers is copied whole. A larger one gives about _SAMPLED of them.
_MOST_WHOLE, _SAMPLED, _FEWEST_OF_A_TENSOR = 1 << 16, 1 << 13, 32
# At most so many steps are held, in columns of about so many numbers.
MOST_STEPS, _MOST_HELD = 64, 1 << 19


class Sample:
    """`values[step, column]` holds the same numbers of every parameter, group after group.

    A call into torch costs more than copying a small model, so a step only copies, in one call.
    The arithmetic is left for many steps at once.
    """

    def __init__(self, groups: Sequence[Sequence[Tensor]], columns: int) -> None:
        self.parameters = [p for group in groups for p in group]
        parts = [real(p) for p in self.parameters]
        self._is_plain = all(map(_is_plain, self.parameters))
        self.is_whole = self._is_plain and sum(map(Tensor.numel, parts)) <= _MOST_WHOLE
        quota = _MOST_WHOLE
        if sum(map(Tensor.numel, parts)) > _MOST_WHOLE:
            quota = max(_SAMPLED // len(parts), _FEWEST_OF_A_TENSOR)
        random = torch.Generator().manual_seed(0)
        self._picks = [_picks(part, quota, random) for part in parts]
        shapes = [(p if i is None else i).shape for p, i in zip(parts, self._picks, strict=True)]
        self.sizes = [shape.numel() for shape in shapes]

        size = sum(self.sizes)
        self.capacity = min(max(_MOST_HELD // max(size, 1), 1), MOST_STEPS)
        wide = any(part.dtype == torch.float64 for part in parts)
        like = torch.zeros(
            (), dtype=torch.float64 if wide else torch.float32, device=parts[0].device
        )
        self.values = like.new_zeros(self.capacity, columns, size)
        self._zeros = [like.expand(shape) for shape in shapes]
        self._targets = [
            list(
                map(Tensor.view, torch.split(step.view(-1), self.sizes * columns), shapes * columns)
            )
            for step in self.values
        ]
        self.spans, first = [], 0
        """Where each group lies in a column."""
        for group in groups:
            start, first = sum(self.sizes[:first]), first + len(group)
            self.spans.append(slice(start, sum(self.sizes[:first])))
        self.weights = torch.cat(
            [
                like.new_full((taken,), math.sqrt(p.numel() * (1 + p.is_complex()) / max(taken, 1)))
                for p, taken in zip(self.parameters, self.sizes, strict=True)
            ]
        )
        """Scale a column so that its sums of products stand for the whole model's."""

    def copy(self, step: int, column: int, tensors: list[Tensor | None]) -> None:
        """Fill one column or several in a row, with a tensor for each parameter. None is zero."""
        count = len(self._zeros)
        if not self.is_whole:
            tensors = list(map(_picked, tensors, itertools.cycle(self._picks)))
        sources = [
            self._zeros[i % count] if x is None else x.detach() if x.requires_grad else x
            for i, x in enumerate(tensors)
        ]
        first = column * count
        torch._foreach_copy_(self._targets[step][first : first + len(sources)], sources)


def real(tensor: Tensor) -> Tensor:
    """This process's part, with a complex number as two real ones."""
    tensor = shards.local(tensor)
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _is_plain(parameter: Tensor) -> bool:
    is_sparse = parameter.grad is not None and parameter.grad.is_sparse
    return not (is_sparse or parameter.is_complex() or shards.sharding(parameter))


def _picks(part: Tensor, quota: int, random: torch.Generator) -> Tensor | None:
    """A place at random in each of `quota` equal stretches, or None to take them all."""
    if (size := part.numel()) <= quota:
        return None
    offsets = torch.randint(size, (quota,), generator=random, device="cpu")
    return ((torch.arange(quota, device="cpu") * size + offsets) // quota).to(part.device)


def _picked(tensor: Tensor | None, picks: Tensor | None) -> Tensor | None:
    if tensor is None:
        return None
    tensor = real(tensor.detach())
    if picks is None:
        return tensor.to_dense()
    if tensor.is_sparse:
        width = tensor.numel() // len(tensor)
        rows = tensor.index_select(0, picks // width).to_dense().reshape(len(picks), width)
        return rows.gather(1, picks[:, None] % width)[:, 0]
    return tensor.take(picks)
