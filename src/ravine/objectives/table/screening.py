"""Which columns and rows cannot take part in a fit, and why."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ravine.objectives.table import cells
from ravine.objectives.table.columns import Column, Mask
from ravine.objectives.table.sheet import Sheet, listing

MAX_CATEGORIES = 100
# Columns with gaps are left out, emptiest first, until this share of the rows is complete.
ROWS_TO_KEEP = 2 / 3

_ALWAYS_AN_ID = re.compile(
    r"(.* )?(id|uuid|guid)|(sample|row|serial|case|record|order|customer|patient) (number|no|nr)"
)
_AN_ID_IF_UNIQUE = re.compile(
    r"|unnamed (column )?\d+|index( level \d)?|idx|row( ?names?)?|no|nr|number|order|key|obs|pid"
)
_SUMMARY = re.compile(rb"\W*(grand )?(totals?|sum|summe|gesamt|average|mean)\W*", re.IGNORECASE)
_FOOTER_ROWS = 3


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
        return "constant" if len(values) == rows.sum() else "constant where it is not missing"
    if chosen:
        return None
    if column.levels:
        return _unusable_text(column.levels, len(values))
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name)).lower().strip()
    if "date" in words.split() and values.min() > 15_000 and values.max() < 60_000:
        return "dates or times"  # As a spreadsheet's day numbers, from 1941 to 2064.
    if _ALWAYS_AN_ID.fullmatch(words) and np.all(values % 1 == 0):
        return "identifier"
    if _AN_ID_IF_UNIQUE.fullmatch(words) and np.all(values % 1 == 0):
        return "row index" if len(np.unique(values)) == len(values) else None
    return None


def _unusable_text(levels: tuple[str, ...], filled: int) -> str | None:
    sample = levels[:: len(levels) // 100 + 1]
    if 2 * sum(map(cells.is_date, sample)) > len(sample):
        return "dates or times"
    if len(levels) <= min(MAX_CATEGORIES, max(filled / 2, 2)):
        return None
    if 2 * sum(cells.number(level) is not None for level in sample) > len(sample):
        return f"numbers mixed with text or in several units, such as {listing(sample[::-1], 2)}"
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


def summary_rows(sheet: Sheet, target: Column) -> Mask:
    """Rows at the foot of the table that are labelled as a total, or that add up the target."""
    found = np.zeros(len(sheet.row_numbers), dtype=bool)
    for raw in sheet.columns.values():
        if isinstance(raw, bytearray) and len(found) > _FOOTER_ROWS:
            above, *footer, _ = raw.rsplit(b"\n", _FOOTER_ROWS + 1)
            for place, cell in enumerate(footer, -_FOOTER_ROWS):
                found[place] |= bool(_SUMMARY.fullmatch(cell)) and cell not in above
    filled = np.flatnonzero(target.present)
    values = target.values[filled]
    if not target.levels and len(values) > 10 and 0 <= values.min() < np.median(values):
        found[filled[-1]] |= np.isclose(values[-1], values[:-1].sum(), rtol=1e-6, atol=0)
    return found
