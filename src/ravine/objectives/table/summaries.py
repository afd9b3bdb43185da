"""Rows that sum up other rows. Fitted as data, one total would outweigh the whole table."""

import re
from collections.abc import Iterable

import numpy as np

from ravine.objectives.objective import Floats, Mask
from ravine.objectives.table.columns import Column
from ravine.objectives.table.sheet import Sheet

_TOTAL = re.compile(rb"\W*(grand )?(totals?|sum|summe|gesamt)\W*")
_STATISTIC = re.compile(rb"\W*(average|avg|mean|median|(min|max)(imum)?|count|sd|st\w*\W*d\w*)\W*")
_FOOTER_ROWS = 8
_ROUNDING = 1e-3  # Totals are often shown rounded.


def labelled(sheet: Sheet, target: Column, columns: Iterable[Column]) -> Mask:
    """Rows named as totals or statistics, if their numbers bear the name out: `Average` is a
    grade too, and `Total` a company. `columns` is read only if the target does not settle it."""
    totals, statistics, subtotals = named = np.zeros((3, len(target.values)), dtype=bool)
    for text in (bytes(c).lower() for c in sheet.columns.values() if isinstance(c, bytearray)):
        for place, cell in enumerate(text.rsplit(b"\n", _FOOTER_ROWS + 1)[-2:0:-1], 1):
            for found, label in (totals, _TOTAL), (statistics, _STATISTIC):
                found[-place] |= bool(label.fullmatch(cell) and text.count(b"\n%b\n" % cell) == 1)
        if b"t" in text or b"m" in text:  # Spares columns of numbers.
            ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
            mentions = [match.start() for match in re.finditer(rb"total|summe|gesamt", text)]
            subtotals[np.searchsorted(ends, mentions)] = True
    named[:2, : np.flatnonzero(target.present & ~named.any(axis=0)).max(initial=0)] = False
    body = target.present & ~named.any(axis=0)

    def adds_up(column: Column) -> bool:
        claimed, others = column.values[totals], np.nan_to_num(column.values[body])
        towers = np.abs(claimed) > 2 * np.abs(others).max(initial=0)
        return not column.levels and any(towers | np.isclose(claimed, others.sum(), _ROUNDING, 0))

    if totals.any() and not adds_up(target) and not any(map(adds_up, columns)):
        target.notes.append(f"Row {sheet.row_numbers[totals][0]} was kept: it is no true total.")
        totals[:] = False
    if target.levels or len(y := target.values[body]) < 2:
        return totals
    misses = np.abs(target.values[statistics, None] - [y.mean(), np.median(y)])
    totals |= statistics & (totals.any() or (misses < 0.05 * y.std()).any())
    return totals | _sums_of_neighbours(target.values, body, subtotals)


def unlabelled(target: Column, features: list[Column], rows: Mask) -> Mask:
    """The last row, if it adds up the target and a feature too."""

    def adds_up(column: Column) -> bool:
        sums = np.nancumsum(values := column.values[rows])
        # In 1, 2, 4, 8 the row before it is about the sum of those above it too.
        before, last = np.isclose(values[-2:], sums[-3:-1], [0.1, _ROUNDING], 0)
        return last and not before and not column.levels and values[-1] not in values[:-1]

    found = np.zeros_like(rows)
    if rows.sum() > 5 and adds_up(target):
        found[np.flatnonzero(rows)[-1]] = agreed = any(map(adds_up, features))
        target.notes += [] if agreed else ["The last row was kept, but may be a total."]
    return found


def _sums_of_neighbours(values: Floats, body: Mask, named: Mask) -> Mask:
    """The named rows, if most are the sum of the group above, the group below or all rows."""
    sums = np.bincount(np.cumsum(named)[body], values[body], minlength=named.sum() + 1)
    candidates = np.stack([sums[:-1], sums[1:], np.full(named.sum(), sums.sum())])
    adds_up = np.isclose(values[named], candidates, _ROUNDING, 0).any(axis=0) & (values[named] != 0)
    found = np.zeros_like(named)
    found[named] = adds_up & (2 * adds_up.sum() > named.sum())
    return found
