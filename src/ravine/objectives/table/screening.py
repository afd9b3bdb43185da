"""Which columns and rows cannot take part in a fit, and why."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ravine.objectives.table import cells
from ravine.objectives.table.columns import FEW_NUMBERS, Column, Mask
from ravine.objectives.table.sheet import Floats, listing

MAX_CATEGORIES = 100
# Columns with gaps are left out, emptiest first, until this share of the rows is complete.
ROWS_TO_KEEP = 2 / 3

_ALWAYS_AN_ID = re.compile(
    r"(.* )?(id|uuid|guid)|id .*|unnamed (column 1|0( \d)?)|index level \d"
    r"|(sample|row|serial|case|record|order|customer|patient) (number|no|nr)"
)
_AN_ID_IF_UNIQUE = re.compile(r"|unnamed (column )?\d+|level 0|index|idx|row( ?names?)?|key|pid")
# `NO` may be a gas and `number` a count, so these must also run through nearly every value.
_AN_ID_IF_COUNTING = re.compile(r"(.* )?(no|nr|number)|order|obs")


@dataclass(frozen=True)
class RowsLeftOut:
    reason: str
    rows: NDArray[np.int64]

    def __str__(self) -> str:
        first = ", ".join(map(str, self.rows[:5])) + (", …" if len(self.rows) > 5 else "")
        which = f"{len(self.rows):,} rows ({first})" if len(self.rows) > 1 else f"row {first}"
        return f"Left out {which}: {self.reason}."


def unusable(column: Column, rows: Mask, chosen: bool) -> str | None:
    """Why a column says nothing that a fit can use. A column chosen by name is given the benefit
    of the doubt."""
    values = column.values[rows & column.present]
    if not len(values):
        return "empty"
    if values.min() == values.max():
        if len(values) == rows.sum():
            return (
                "constant, if capitals do not count"
                if column.notes and column.levels
                else "constant"
            )
        only = column.levels[int(values[0])] if column.levels else f"{values[0]:g}"
        return f"nothing but {cells.quote(only)} and gaps (if a gap means no, fill it in)"
    if chosen:
        return None
    if column.levels:
        return _unusable_text(column.levels, len(values))
    return _unusable_numbers(column.name, values)


def _unusable_numbers(name: str, values: Floats) -> str | None:
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).lower().strip()
    low, high = values.min(), values.max()
    # A spreadsheet's day numbers from 1941 to 2064, or digits such as 20240131.
    if "date" in words.split() and (15e3 < low < high < 60e3 or 18e6 < low < high < 22e6):
        return "dates or times"
    kinds = (_ALWAYS_AN_ID, _AN_ID_IF_UNIQUE, _AN_ID_IF_COUNTING)
    always, if_unique, if_counting = (kind.fullmatch(words) for kind in kinds)
    if not (always or if_unique or if_counting) or np.any(values % 1):
        return None
    different = len(np.unique(values))
    if always and different > 2:
        return "row index" if words.startswith(("unnamed", "index")) else "identifier"
    if different == len(values) and (if_unique or high - low < 1.25 * different):
        return "row index"
    return None


def _unusable_text(levels: tuple[str, ...], filled: int) -> str | None:
    sample = levels[:: len(levels) // 100 + 1]
    if 2 * sum(map(cells.is_date, sample)) > len(sample):
        return "dates or times"
    # In a small table, a few categories are too few to repeat much.
    few = len(levels) <= min(MAX_CATEGORIES, max(filled / 2, min(filled - 2, 5), 2))
    amounts = sum(map(cells.is_amount, sample) if few else map(bool, map(cells.number, sample)))
    if 2 * amounts > len(sample) and (amounts > FEW_NUMBERS or not few):
        examples = listing((levels[0], levels[-1]))
        return f"numbers mixed with text or in several units, such as {examples}"
    if few:
        return None
    if sum(level.count(" ") for level in sample) >= 3 * len(sample):
        return "free text"
    kind = "identifier" if 2 * len(levels) > filled else "too many categories"
    return f"{kind} ({len(levels):,} different values in {filled:,} rows)"


def too_empty(columns: list[Column], rows: Mask) -> dict[str, str]:
    """The columns whose gaps would cost too many rows."""
    # A row with no feature at all is lost whichever columns stay.
    gaps = np.zeros(len(rows), dtype=np.int32)
    for column in columns:
        gaps += ~column.present
    rows = rows & (gaps < len(columns))
    total = int(rows.sum())
    missing = {column.name: int((rows & ~column.present).sum()) for column in columns}
    reasons = {}
    for column in sorted(columns, key=lambda column: -missing[column.name]):
        if (rows & (gaps == 0)).sum() >= ROWS_TO_KEEP * total:
            break
        gaps -= ~column.present
        reasons[column.name] = f"missing in {missing[column.name]:,} of {total:,} rows"
    return reasons


def missing_reason(column: Column) -> str:
    strays = f" (it has {listing(column.strays, 3)})" if column.strays else ""
    return f"no usable value for {cells.quote(column.name)}{strays}"
