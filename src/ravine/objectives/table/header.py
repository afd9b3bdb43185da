"""Which of a table's first rows names its columns, if any does."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest

import numpy as np

from ravine.objectives.table import cells

Row = tuple[int, list[str]]
HEAD_ROWS = 100


def name_key(name: str) -> str:
    return re.sub(r"[\s_]", "", cells.fold(cells.clean(name)))


def names_column(row: Iterable[str], target: str | None) -> bool:
    return target is not None and name_key(target) in map(name_key, row)


def find_header(head: Sequence[Row], target: str | None) -> int:
    """The place of the header, or else of the first data, past titles and a row of group names."""
    filled = [[cell for cell in row if cell.strip()] for _, row in head]
    width = max(map(len, filled[len(filled) // 2 :]))
    wide = [i for i, row in enumerate(filled) if 2 * len(row) > width]
    words = [i for i in wide if not any(cells.is_amount(cells.clean(c)) for c in filled[i])]
    naming = [i for i in words if names_column(filled[i], target)]
    data = next((i for i in wide if i not in words), wide[0])
    if not 0 < len(naming) < 3 or (naming[0] > data and data not in words):  # Or it is a value.
        if names_column(filled[data], target) and is_header(head[data:], target):
            return data  # A header may hold numbers, such as years.
        naming = [i for i in wide if i < data]
    return max(naming, key=lambda i: len(set(filled[i])), default=data)


def is_header(rows: Sequence[Row], target: str | None) -> bool:
    """Whether the first row is unlike the rows below it."""
    top = [cells.clean(cell) for cell in rows[0][1]]
    below = [[*map(cells.clean, row)] for _, row in rows[1:20] if row != rows[0][1]]
    alike = []
    for cell, *others in zip_longest(top, *below, fillvalue=""):
        kinds, kind = [_kind(other) for other in others if not cells.is_gap(other)], _kind(cell)
        over_numbers = 2 * kinds.count("0") > len(kinds)
        if kind != "0" and not cells.is_gap(cell):
            alike.append(kind in kinds)
            if not alike[-1] and (over_numbers or names_column([cell], target)):
                return True
    numbers = cells.sizes(filter(cells.is_amount, top))
    if not numbers or any(alike):
        return not numbers and 2 * sum(alike) <= len(alike)
    # Numbers are names if they are years, or count as 0, 1, 2 and 400, 410, 420, 430 do.
    steps, first_below = np.diff(numbers), cells.sizes(below[0] if below else [])
    if _are_years(numbers) and steps.all() and np.abs(steps).max(initial=0) <= 25:
        return len(numbers) > 2 or names_column(top, target) or not _are_years(first_below)
    even = len(set(steps)) == 1 and steps.all() and len(set(np.diff(first_below))) > 1
    return bool(even and (len(numbers) > 3 or numbers == [0, 1, 2]))


def _kind(cell: str) -> str:
    """What the cells of one column share: being a number, a date, a unit, or the label itself."""
    if found := cells.number(cell):
        return "0" if cells.is_amount(cell) else f"0 {found.unit}"
    return "1 May" if cells.DATE.fullmatch(cell) else cell


def _are_years(numbers: list[float]) -> bool:
    return all(number in range(1700, 2101) for number in numbers)
