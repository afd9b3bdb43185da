"""Rows of numbers in bounded memory."""

from collections.abc import Iterator

Row = dict[str, float]


class Thinned:
    """Keeps at most `limit` rows, evenly spaced from the first, and always the latest.

    The rows are real steps and never averages. When full it drops every other one.
    """

    def __init__(self, limit: int) -> None:
        self._limit, self._stride, self._count = limit, 1, 0
        self._kept: list[Row] = []
        self.latest: Row | None = None

    def append(self, row: Row) -> None:
        if len(self._kept) == self._limit - 1 and self._count % self._stride == 0:
            self._kept, self._stride = self._kept[::2], 2 * self._stride
        if self._count % self._stride == 0:
            self._kept.append(row)
        self.latest, self._count = row, self._count + 1

    def __iter__(self) -> Iterator[Row]:
        yield from self._kept
        if self.latest is not None and self.latest is not self._kept[-1]:
            yield self.latest
