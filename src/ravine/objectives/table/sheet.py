"""From rows of cells to named columns: which rows hold data, and whether their cells line up."""

import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from ravine.checks import suggestion
from ravine.objectives.objective import Floats
from ravine.objectives.table import cells
from ravine.objectives.table.header import HEAD_ROWS, Row, find_header, is_header, name_key
from ravine.objectives.table.limits import check_size
from ravine.wording import listing, quote

# Numbers, or text as UTF-8 with a line for each cell: a tenth of the memory of Python strings.
RawColumn = Floats | bytearray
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
    sheets: list[str] = field(default_factory=list)  # A workbook's titles.
    marks: set[str] = field(default_factory=set)  # The decimal marks of columns read as numbers.

    def find(self, name: object) -> str:
        """The column with this name, in any case and with any spacing. `3` is `column 3`."""
        wanted = cells.clean(str(name))
        keys = name_key(wanted), name_key(f"column {wanted}")
        found = [*{wanted} & {*self.columns}] or [c for c in self.columns if name_key(c) in keys]
        found += [f"{column} (2)" for column in found if f"{column} (2)" in self.columns]
        if len(found) == 1:
            return found[0]
        if found:
            twice = f"More than one column is called {quote(wanted)}: {listing(found)}."
            raise ValueError(f"{twice} Rename one of them.")
        if self.separator and len(self.columns) == 1:
            advice = "Separate its cells with commas, semicolons, tabs or bars."
            raise ValueError(f"{self.name} reads as one column, {listing(self.columns)}. {advice}")
        raise ValueError(
            f"{self.name} has no column {quote(wanted)}.{suggestion(wanted, self.columns)} "
            + " ".join([*self.notes, f"Its columns are {listing(self.columns, 30)}."])
        )

    def without_padding(self) -> "Sheet":
        """Without the columns that have neither a name nor a cell."""
        columns = self.columns.items()
        kept = {n: c for n, c in columns if not n.startswith("unnamed column") or bytes(c).strip()}
        return replace(self, columns=kept)


def unique_names(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for position, given in enumerate(names, 1):
        name = base = cells.clean(given) or f"unnamed column {position}"
        copy = 1
        while name in taken:
            name = f"{base} ({(copy := copy + 1)})"
        taken[name] = None
    return list(taken)


def pack(texts: Sequence[str]) -> bytes:
    if (lines := "\n".join(texts)).count("\n") != len(texts) - 1:
        lines = "\n".join(text.replace("\n", " ") for text in texts)
    return lines.encode(errors="replace") + b"\n" * bool(texts)


def from_rows(name: str, rows: Iterable[Row], target: str | None, separator: str | None) -> Sheet:
    """Collect the rows under the header. Without a separator, cells cannot slip sideways."""
    head = list(islice(rows := iter(rows), HEAD_ROWS))
    at = find_header(head, target)
    (line, names), named = head[at], is_header(head[at:], target)
    what, head = "the header" if named else "the first row", head[at + named :]
    width = max(len(row) for _, row in [(line, names), *([] if separator else head)])
    notes = [f"{what.capitalize()} is row {line}. What stands above it was skipped."] * bool(at)
    if not named:
        filled = {j for _, row in head for j, cell in enumerate(row) if cell.strip()}
        names = [f"column {j + 1}" * (j in filled) for j in range(width)]
        notes.append("There is no header, so the columns are numbered from 1.")
    elif not at and 2 * len(cells.sizes(names)) > width:
        notes.append(f"Row {line} was read as the columns' names.")
    rows = _one_table(name, (line, names), chain(head, rows))
    texts, numbers = [bytearray() for _ in range(width)], array("q")
    while block := list(islice(rows, _CELLS_AT_ONCE // width + 1)):
        for number, row in _slipped(block, head, width, separator) if separator else ():
            raise ValueError(
                f"Line {number:,} of {name} has {len(row)} cells, but {what} on line {line} has "
                f"{width}. Give every row a cell for each column, if only an empty one, and put "
                f"quotes around a value or a footnote that contains {separator!r}."
            )
        numbers.extend(number for number, _ in block)
        check_size(len(numbers), width, f"The part of {name} read so far")
        even = (row + [""] * (width - len(row)) if len(row) < width else row for _, row in block)
        for text, column in zip(texts, zip(*even, strict=False), strict=False):
            text += pack(column)
    names = unique_names(names + [""] * (width - len(names)))
    return Sheet(name, dict(zip(names, texts, strict=True)), np.array(numbers), separator, notes)


def _slipped(block: list[Row], head: list[Row], width: int, separator: str) -> Iterator[Row]:
    """Rows with cells to spare, and short rows whose last cell would suit a later column."""
    full = {number: row for number, row in head + block if len(row) >= width}

    @cache
    def column(j: int) -> tuple[set[str], list[float]]:
        seen = {cells.clean(row[j]) for row in full.values()} - {""}
        return seen, sorted(cells.sizes(seen))

    def distance(cell: str, j: int) -> float:
        (seen, numbers), size = column(j), cells.sizes([cell])
        if size and numbers:
            return max(max(numbers[0] - size[0], size[0] - numbers[-1]) - abs(size[0]) / 10, 0)
        return 0 if cell in seen else 1 if len(seen) > len(numbers) and not size else math.inf

    for number, row in (each for each in block if len(each[1]) != width):
        last = max(j for j, cell in enumerate(row) if cell.strip())
        footnote = 2 * last < width - 1 and not cells.sizes(row[:1]) and number > max(full or [0])
        if last >= width or (separator == " " and not full):
            yield number, row
        elif len(row) < width and last and not footnote:
            own, *later = (distance(cells.clean(row[last]), j) for j in range(last, width))
            if math.inf > min(later) <= own:
                yield number, row


def _one_table(name: str, header: Row, rows: Iterator[Row]) -> Iterator[Row]:
    """Files joined end to end repeat their header. A different one begins a different table."""
    (last, names), heading = header, list[str]()
    known = set(names) - {""}
    for number, row in rows:
        if heading and not any(map(cells.is_amount, heading)):
            above = {a for a, b in zip(heading, row, strict=False) if cells.is_amount(b.strip())}
            new, old = ([name_key(cell) for cell in each if cell] for each in (heading, names))
            if sum(not cells.is_gap(cell) for cell in above) > 1 and new != old:
                where = f"Row {last:,} of {name} begins a second table, under {listing(heading)}."
                raise ValueError(f"{where} Keep one table in the file.")
        if row != names:
            apart = last != header[0] and (number > last + 1 or row[0] in known)
            last, heading = number, [*map(cells.clean, row)] if apart else []
            yield number, row
