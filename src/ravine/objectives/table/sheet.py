"""From rows of cells to named columns: where the header is, and which rows hold data."""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from ravine.checks import suggestion
from ravine.objectives.table import cells
from ravine.objectives.table.limits import check_size

Floats = NDArray[np.float64]
# Numbers, or text as UTF-8 with a line for each cell: a tenth of the memory of Python strings.
RawColumn = Floats | bytearray
Row = tuple[int, list[str]]

HEAD_ROWS = 100
_CELLS_AT_ONCE = 20_000


@dataclass
class Sheet:
    """A table as it was saved, before any column is interpreted."""

    name: str
    columns: dict[str, RawColumn] = field(repr=False)
    row_numbers: NDArray[np.int64] = field(repr=False)
    """As the user sees them: lines of a file, rows of a worksheet, or counted from 1."""
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    categorical: set[str] = field(default_factory=set)
    """Columns that a data frame declares to be categories, even if they look like numbers."""

    def find(self, name: object) -> str:
        """The column with this name, in any case and with any spacing."""
        wanted = cells.clean(str(name))
        found = [wanted] if wanted in self.columns else _matches(wanted, self.columns)
        if len(found) == 1 and f"{found[0]} (2)" in self.columns:
            found.append(f"{found[0]} (2)")
        if len(found) == 1:
            return found[0]
        if found:
            raise ValueError(
                f"More than one column is called {cells.quote(wanted)}: {listing(found)}. "
                "Rename one of them."
            )
        if all(map(cells.is_amount, self.columns)):
            raise ValueError(f"{self.name} has no header: add a first row that names its columns.")
        if self.separator and len(self.columns) == 1:
            raise ValueError(
                f"{self.name} reads as one column, {listing(self.columns)}. Separate its cells "
                "with commas, semicolons, tabs or bars."
            )
        raise ValueError(
            f"{self.name} has no column {cells.quote(wanted)}.{suggestion(wanted, self.columns)} "
            f"Its columns are {listing(self.columns, 30)}."
        )


def listing(names: Iterable[str], most: int = 5) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(cells.quote, names[:most])) + more


def unique_names(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for position, given in enumerate(names, 1):
        name = base = cells.clean(given) or f"unnamed column {position}"
        copy = 1
        while name in taken:
            copy += 1
            name = f"{base} ({copy})"
        taken[name] = None
    return list(taken)


def pack(texts: Sequence[str]) -> bytes:
    lines = "\n".join(texts)
    if lines.count("\n") != len(texts) - 1:
        lines = "\n".join(text.replace("\n", " ") for text in texts)
    return lines.encode(errors="replace") + b"\n"


def unpack(column: bytearray) -> list[str]:
    return column.decode(errors="ignore").split("\n")[:-1]


def names_column(row: Sequence[str], target: str | None) -> bool:
    return target is not None and bool(_matches(target, map(cells.clean, row)))


def find_header(head: Sequence[Row], target: str | None) -> int:
    """The header's place among the first rows, past titles and a row of group names."""
    filled = [[cell for cell in map(cells.clean, row) if cell] for _, row in head]
    width = max(map(len, filled[len(filled) // 2 :]))
    wide = [i for i, row in enumerate(filled) if 2 * len(row) > width]
    words = [i for i in wide if not any(map(cells.is_amount, filled[i]))]
    naming = [i for i in words if names_column(filled[i], target)]
    # A name that many rows have is a value, not a header.
    if 0 < len(naming) < 3:
        return max(naming, key=lambda i: len(set(filled[i])))
    data = next((i for i in wide if i not in words), wide[0])
    if [i for i in wide if names_column(filled[i], target)] == [data]:
        return data  # A header may hold numbers, such as years.
    return max((i for i in wide if i < data), key=lambda i: len(set(filled[i])), default=data)


def from_rows(name: str, rows: Iterator[Row], target: str | None, separator: str | None) -> Sheet:
    """Collect the rows under the header. Without a separator, cells cannot slip sideways."""
    head = list(islice(rows, HEAD_ROWS))
    at = find_header(head, target)
    line, names = head[at]
    rows = _one_table(name, head[at], chain(head[at + 1 :], rows))
    if not separator:
        names += [""] * (max(len(row) for _, row in head) - len(names))
    width = len(names)
    texts = [bytearray() for _ in names]
    numbers = array("q")
    while block := list(islice(rows, _CELLS_AT_ONCE // width + 1)):
        for number, row in block:
            if len(row) == width:
                continue
            if separator and "".join(row[width:]).strip():
                raise ValueError(
                    f"Line {number:,} of {name} has {len(row)} cells, but the header on line "
                    f"{line} has {width}. Name every column, and put quotes around a value "
                    f"that contains {separator!r}."
                )
            row[:] = row[:width] + [""] * (width - len(row))
        numbers.extend(number for number, _ in block)
        check_size(len(numbers), width, f"The part of {name} read so far")
        for text, column in zip(texts, zip(*(row for _, row in block), strict=True), strict=False):
            text += pack(column)
    columns: dict[str, RawColumn] = {
        unique: text
        for unique, given, text in zip(unique_names(names), names, texts, strict=True)
        if given.strip() or text.strip()
    }
    notes = [f"The header is row {line}. What stands above it was skipped."] if at else []
    return Sheet(name, columns, np.array(numbers, dtype=np.int64), separator, notes)


def _one_table(name: str, header: Row, rows: Iterator[Row]) -> Iterator[Row]:
    """Files joined end to end repeat their header. A different one begins a different table."""
    last, names = header
    known = set(names) - {""}
    heading: list[str] = []
    in_data = False
    for number, row in rows:
        if heading and _heads(heading, row) and _keys(heading) != _keys(names):
            raise ValueError(
                f"Row {last:,} of {name} begins a second table, under {listing(heading)}. "
                "Keep one table in the file."
            )
        if row == names:
            continue
        heading = row if in_data and (number > last + 1 or row[0] in known) else []
        last, in_data = number, True
        yield number, row


def _heads(row: list[str], below: list[str]) -> bool:
    """Whether a row has no numbers, and different words above two or more."""
    row = [cells.clean(cell) for cell in row]
    if any(map(cells.is_amount, row)):
        return False
    above = {a for a, b in zip(row, below, strict=False) if cells.is_amount(cells.clean(b))}
    return sum(not (cells.is_missing(cell) or cells.is_filler(cell)) for cell in above) > 1


def _matches(wanted: str, names: Iterable[str]) -> list[str]:
    key = _name_key(wanted)
    return [name for name in names if _name_key(name) == key]


def _keys(row: list[str]) -> list[str]:
    return [_name_key(cell) for cell in row if cell]


def _name_key(name: str) -> str:
    return re.sub(r"[\s_]", "", cells.fold(name))
