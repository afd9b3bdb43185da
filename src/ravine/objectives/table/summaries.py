"""Rows that sum up other rows. Fitted as data, one total would outweigh the whole table."""

import re
from collections.abc import Iterator

import numpy as np

from ravine.objectives.table.columns import Column, Mask
from ravine.objectives.table.sheet import Floats, Sheet

_FOOTER_ROWS = 8
_FOOTER_TOTAL = re.compile(rb"\W*(grand )?(totals?|sum|summe|gesamt)\W*", re.IGNORECASE)
_FOOTER_STATISTIC = re.compile(
    rb"\W*(average|avg|mean|median|min(imum)?|max(imum)?|count|sd|st\w*\W*d(ev\w*)?)\W*",
    re.IGNORECASE,
)
_TOTAL = re.compile(rb"total|summe|gesamt")
# Totals are often shown rounded.
_ROUNDING = 1e-3


def labelled(sheet: Sheet, target: Column) -> Mask:
    """Rows named as totals or statistics. `Average` and `Total` can be categories too, so the
    target's value must bear the name out, unless it is a lone total at the foot."""
    totals, statistics, subtotals = np.zeros((3, len(target.values)), dtype=bool)
    for raw in sheet.columns.values():
        if isinstance(raw, bytearray):
            totals[list(_at_the_foot(raw, _FOOTER_TOTAL))] = True
            statistics[list(_at_the_foot(raw, _FOOTER_STATISTIC))] = True
            subtotals[list(_mentioning_a_total(raw))] = True
    foot = np.flatnonzero(target.present & ~(totals | statistics | subtotals)).max(initial=0)
    totals[:foot] = statistics[:foot] = False
    body = target.present & ~(totals | statistics | subtotals)
    if target.levels or body.sum() < 2:
        return totals
    y = target.values[body]
    misses = np.abs(target.values[statistics, None] - [y.mean(), np.median(y)])
    if (misses < 0.05 * y.std()).any() or totals.any():
        totals |= statistics
    return totals | _sums_of_neighbours(target.values, body, subtotals)


def unlabelled(target: Column, features: list[Column], rows: Mask) -> Mask:
    """The last row, if it adds up the target. Where that could be chance, a feature must agree."""
    found = np.zeros_like(rows)
    y = target.values[rows]
    if len(y) > 5 and not target.levels and _ends_in_its_sum(y):
        beyond_chance = len(y) > 10 and 0 <= y.min() < np.median(y)
        found[np.flatnonzero(rows)[-1]] = beyond_chance or any(
            not column.levels and _ends_in_its_sum(column.values[rows]) for column in features
        )
    return found


def _ends_in_its_sum(values: Floats) -> bool:
    last = values[-1]
    return bool(np.isclose(last, np.nansum(values[:-1]), _ROUNDING, 0)) and last not in values[:-1]


def _at_the_foot(raw: bytearray, label: re.Pattern[bytes]) -> Iterator[int]:
    """Places, counted from the end, of such labels that no other row has."""
    footer = raw.rsplit(b"\n", _FOOTER_ROWS + 1)[1:-1]
    for place, cell in enumerate(footer, -len(footer)):
        if label.fullmatch(cell) and raw.count(b"\n%b\n" % bytes(cell)) == 1:
            yield place


def _mentioning_a_total(raw: bytearray) -> Iterator[int]:
    row = start = 0
    if any(letter in raw for letter in b"tTmM"):  # Spares columns of numbers.
        for match in _TOTAL.finditer(raw.lower()):
            row += raw.count(b"\n", start, match.start())
            start = match.start()
            yield row


def _sums_of_neighbours(values: Floats, body: Mask, named: Mask) -> Mask:
    """The named rows, if most are the sum of the group above, the group below or all rows."""
    places = np.flatnonzero(named)
    groups = np.cumsum(named)[body]
    sums = np.bincount(groups, values[body], minlength=len(places) + 1)
    candidates = np.stack([sums[:-1], sums[1:], np.full(len(places), sums.sum())])
    adds_up = np.isclose(values[places], candidates, _ROUNDING, 0).any(axis=0) & (
        values[places] != 0
    )
    found = np.zeros_like(named)
    found[places] = adds_up & (2 * adds_up.sum() > len(places))
    return found
