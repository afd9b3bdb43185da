"""Packs matrices into stacks: a product of many small ones costs little more than one's."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

# Up to this length, a matrix is turned and padded with zeros to join others. That changes no
# result, and costs less than the calls it saves.
_PADDED_UP_TO = 384


class Stack(NamedTuple):
    members: dict[torch.Size, list[int]]
    """For each shape of parameter, their places in the list that was packed."""
    rows: int
    columns: int

    @property
    def order(self) -> list[int]:
        return [i for places in self.members.values() for i in places]

    @property
    def shape(self) -> tuple[int, int, int]:
        return sum(map(len, self.members.values())), self.rows, self.columns

    def views(self, room: Tensor) -> list[Tensor]:
        """The members, in `order`, each in its parameter's shape."""
        views: list[Tensor] = []
        for shape, places in self.members.items():
            rows, columns = sides(shape)
            part = room[len(views) : len(views) + len(places)]
            part = part if rows == self.rows else part.mT
            views += part[:, :rows, :columns].view(len(places), *shape).unbind()
        return views


def sides(shape: torch.Size) -> tuple[int, int]:
    """A convolution is a matrix with a row for each filter."""
    return shape[0], math.prod(shape[1:])


def packed(shapes: Sequence[torch.Size], most: int) -> Iterator[Stack]:
    """Stacks of about `most` values at the most. Empty matrices are left out."""
    alike: dict[tuple[int, int], list[int]] = {}
    for i, (rows, columns) in enumerate(map(sides, shapes)):
        if rows and columns:
            small = max(rows, columns) <= _PADDED_UP_TO
            alike.setdefault((min(rows, columns), 0) if small else (rows, columns), []).append(i)
    for (rows, columns), places in alike.items():
        width = columns or max(max(sides(shapes[i])) for i in places)
        count = max(1, most // (rows * width))
        for start in range(0, len(places), count):
            members: dict[torch.Size, list[int]] = {}
            for i in places[start : start + count]:
                members.setdefault(shapes[i], []).append(i)
            yield Stack(members, rows, columns or max(max(sides(shape)) for shape in members))
