"""Rows of numbers in bounded memory."""

from collections.abc import Iterator
from dataclasses import dataclass, field

Row = dict[str, float]


@dataclass
class Thinned:
    """Keeps at most `limit` rows, evenly spaced from the first, and always the latest.

    The rows are real steps and never averages. When full it drops every other one.
    """

    limit: int
    stride: int = 1
    count: int = 0
    kept: list[Row] = field(default_factory=list)
    latest: Row = field(default_factory=dict)

    def append(self, row: Row) -> None:
        if self.count % self.stride == 0 and len(self.kept) == self.limit - 1:
            self.kept, self.stride = self.kept[::2], 2 * self.stride
        if self.count % self.stride == 0:
            self.kept.append(row)
        self.latest, self.count = row, self.count + 1

    def amend(self, values: Row) -> None:
        """Add to the latest row. Once stored and loaded, it is no longer one object."""
        self.latest.update(values)
        if (self.count - 1) % self.stride == 0:
            self.kept[-1] = self.latest

    def __iter__(self) -> Iterator[Row]:
        yield from self.kept
        if self.count and (self.count - 1) % self.stride:
            yield self.latest
