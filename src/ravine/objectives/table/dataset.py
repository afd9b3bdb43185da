"""From a table to the numbers that a fit uses, with a record of all that was left out."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ravine.objectives.table import algebra, limits, screening, summaries
from ravine.objectives.table.cells import number, quote
from ravine.objectives.table.columns import Column, Mask, Style, interpret
from ravine.objectives.table.screening import RowsLeftOut
from ravine.objectives.table.sheet import (
    Floats,
    RawColumn,
    Sheet,
    listing,
    pack,
    unique_names,
    unpack,
)
from ravine.objectives.table.sources import read

RARE_SHARE = 0.05
Names = str | Iterable[str] | None
Missing = str | float | Iterable[str | float] | None


@dataclass(frozen=True)
class Feature:
    name: str
    column: str
    share: float
    """The share of rows in which it is not zero, and so in which its weight gets a gradient."""
    indicator: bool

    @property
    def rare(self) -> bool:
        return self.share < RARE_SHARE


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    target: str
    classes: tuple[str, ...]
    """For a two-valued target, the labels of 0 and 1. Otherwise empty."""
    features: tuple[Feature, ...] = field(repr=False)
    x: Floats = field(repr=False)
    """A column of ones for the intercept, then the features in their own units."""
    y: Floats = field(repr=False)
    moments: algebra.Moments = field(repr=False)
    columns_left_out: dict[str, str] = field(repr=False)
    rows_left_out: tuple[RowsLeftOut, ...] = field(repr=False)
    references: dict[str, str] = field(repr=False)
    """For each text column, its most common category, which the others are measured against."""
    notes: tuple[str, ...] = field(repr=False)

    @property
    def rows(self) -> int:
        return len(self.y)

    @property
    def logistic(self) -> bool:
        return bool(self.classes)

    @cached_property
    def baseline(self) -> Floats:
        """The weights that ignore every feature. Descent starts here."""
        mean = float(self.y.mean())
        intercept = math.log(mean / (1 - mean)) if self.logistic else mean
        return np.array([intercept] + [0.0] * len(self.features))

    @cached_property
    def solution(self) -> tuple[Floats, Floats | None]:
        """A direct solver's weights for the standardised columns, and a direction that separates
        the classes, if there is one."""
        if self.logistic:
            return algebra.newton(self.x, self.y, self.moments, self.baseline)
        return self.moments.least_squares(), None

    def left_out(self) -> list[str]:
        """A sentence for each reason that cost columns or rows."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.columns_left_out.items():
            by_reason.setdefault(reason, []).append(name)
        return [
            *(f"Left out {listing(names, 12)}: {reason}." for reason, names in by_reason.items()),
            *map(str, self.rows_left_out),
        ]

    def with_values(self, x: Floats, y: Floats) -> "Dataset":
        return replace(self, x=x, y=y, moments=algebra.Moments.of(x, y))


def load(
    source: object,
    target: str,
    *,
    columns: Names = None,
    exclude: Names = None,
    decimal: str | None = None,
    missing: Missing = None,
    sheet: str | None = None,
) -> Dataset:
    """Read a table and encode it for predicting `target` from the other columns."""
    table = read(source, str(target), sheet)
    if table is source:  # Columns are released as they are read, and this one is the caller's.
        table = replace(table, columns=dict(table.columns))
    target = table.find(target)
    if not len(table.row_numbers):
        raise ValueError(f"{table.name} has a header but no rows.")
    chosen, excluded = _find_all(table, columns), _find_all(table, exclude)
    if target in chosen:
        raise ValueError(f"{quote(target)} is the target, so it cannot also be a feature.")
    style = Style.of(table, decimal)
    for given in [] if missing is None else np.ravel(np.array(missing, dtype=object)):
        where, _, codes = str(given).rpartition("=")
        for name in [table.find(where)] if where else table.columns:
            for code in codes.split(","):
                table.columns[name] = _blanked(table.columns[name], code.strip())
    rows = np.ones(len(table.row_numbers), dtype=bool)
    rows_left_out = []

    def leave_out_rows(lost: Mask, reason: str) -> None:
        if (lost := lost & rows).any():
            rows_left_out.append(RowsLeftOut(reason, table.row_numbers[lost]))
            rows[lost] = False

    outcome = interpret(target, table.columns[target], style)
    leave_out_rows(summaries.labelled(table, outcome), "a total or an average")
    leave_out_rows(~outcome.present, screening.missing_reason(outcome))
    _encode_target(outcome, rows)  # Refuse a hopeless target before the slow part.

    kept, left_out = [], {}
    for name in [name for name in table.columns if name != target]:
        raw = table.columns.pop(name)
        if name in excluded or (chosen and name not in chosen):
            left_out[name] = "excluded" if name in excluded else "not chosen"
        elif reason := screening.unusable(
            column := interpret(name, raw, style, rows, name in table.categorical),
            rows,
            name in chosen,
        ):
            left_out[name] = reason
        else:
            kept.append(column)
    leave_out_rows(summaries.unlabelled(outcome, kept, rows), "the sum of the rows above")
    if not chosen:
        left_out |= screening.too_empty(kept, rows)
        kept = [column for column in kept if column.name not in left_out]
    for column in kept:
        leave_out_rows(~column.present, screening.missing_reason(column))
    y, classes = _encode_target(outcome, rows)
    for column in kept:
        if np.ptp(column.values[rows]) == 0:
            left_out[column.name] = "constant in the complete rows"
    kept = [column for column in kept if column.name not in left_out]
    if not kept:
        reasons = "; ".join(f"{quote(n)}: {why}" for n, why in list(left_out.items())[:10])
        raise ValueError(
            f"No column is left to predict {quote(target)} from ({reasons or 'it stands alone'})."
        )

    notes = [*table.notes, *(note for column in (outcome, *kept) for note in column.notes)]
    references = {c.name: c.levels[_levels(c, rows)[0]] for c in kept if c.levels and not c.yes_no}
    features, x = _encode_features(kept, rows)
    moments = algebra.Moments.of(x, y)
    dataset = Dataset(
        table.name,
        target,
        classes,
        features,
        x,
        y,
        moments,
        left_out,
        tuple(rows_left_out),
        references,
        tuple(notes),
    )
    return _without_collinear(dataset)


def _blanked(raw: RawColumn, code: str) -> RawColumn:
    if isinstance(raw, bytearray):
        return bytearray(pack(["" if cell.strip() == code else cell for cell in unpack(raw)]))
    return np.where(raw == found.readings.get("."), np.nan, raw) if (found := number(code)) else raw


def _find_all(table: Sheet, names: Names) -> set[str]:
    found = set()
    for name in [names] if isinstance(names, str) else [] if names is None else names:
        try:
            found.add(table.find(name))
        except ValueError:
            if "," not in str(name):
                raise
            found.update(table.find(part) for part in name.split(","))
    return found


def _encode_target(column: Column, rows: Mask) -> tuple[Floats, tuple[str, ...]]:
    y = column.values[rows]
    values = np.unique(y)
    name = quote(column.name)
    if len(values) < 2:
        what = "the same value in every usable row" if len(y) else "no value in any usable row"
        raise ValueError(f"The target {name} has {what}, so there is nothing to fit.")
    _check_magnitude(column.name, y)
    labels = (column.levels[int(v)] if column.levels else f"{v:.15g}" for v in values)
    if len(values) == 2:
        return (y == values[1]).astype(np.float64), tuple(labels)
    if column.levels:
        raise ValueError(
            f"The target {name} is text with {len(values):,} values: {listing(labels)}. "
            "A target holds numbers in one unit, or exactly two values."
        )
    return y, ()


def _levels(column: Column, rows: Mask) -> list[int]:
    """The categories that occur: the most common first, then the others in their own order."""
    counts = np.bincount(column.values[rows].astype(np.intp))
    common = int(counts.argmax())
    return [common, *(level for level in np.flatnonzero(counts).tolist() if level != common)]


def _encoded(column: Column, rows: Mask) -> Iterator[tuple[str, Floats | Mask]]:
    values = column.values[rows]
    if column.levels and not column.yes_no:
        for level in _levels(column, rows)[1:]:
            yield f"{column.name}={column.levels[level]}", values == level
    else:
        _check_magnitude(column.name, values)
        yield column.name, values


def _encode_features(columns: list[Column], rows: Mask) -> tuple[tuple[Feature, ...], Floats]:
    """Empties `columns` as it goes, so that the table is not held twice."""
    widths = {c.name: len(_levels(c, rows)) - 1 if c.levels else 1 for c in columns}
    width, height = sum(widths.values()), int(rows.sum())
    if width > limits.MAX_FEATURES:
        raise ValueError(
            f"The columns make {width:,} features, and the limit is {limits.MAX_FEATURES:,}. "
            "Choose or exclude some of them."
        )
    limits.check_size(height, width, "With a column for each category, the table")
    x = np.ones((height, width + 1))
    features: list[Feature] = []
    while columns:
        column = columns.pop(0)
        for name, values in _encoded(column, rows):
            x[:, len(features) + 1] = values
            nonzero = int(np.count_nonzero(values))
            indicator = nonzero == int(np.count_nonzero(values == 1))
            features.append(Feature(name, column.name, nonzero / height, indicator))
    names = unique_names(["intercept", *(feature.name for feature in features)])[1:]
    return tuple(replace(f, name=name) for f, name in zip(features, names, strict=True)), x


def _check_magnitude(name: str, values: Floats) -> None:
    largest = float(np.abs(values).max())
    if not 1 / limits.MAX_MAGNITUDE <= largest <= limits.MAX_MAGNITUDE:
        raise ValueError(
            f"The largest value in {quote(name)} is {largest:g}. Rescale the column: it must be "
            f"between {1 / limits.MAX_MAGNITUDE:g} and {limits.MAX_MAGNITUDE:g}."
        )


def _without_collinear(data: Dataset) -> Dataset:
    """Leave out each feature that earlier ones determine, and name those that nearly do."""
    names = ["intercept", *(feature.name for feature in data.features)]
    exact, near = algebra.dependencies(data.moments)
    notes = [
        f"{quote(names[j])} is nearly collinear with {listing(names[k] for k in others)}: "
        "a small change in the data can move their coefficients a long way."
        for j, others in list(near.items())[:5]
    ]
    if len(names) - len(exact) >= data.rows:
        notes.append(f"With only {data.rows} rows, the fit passes through every one of them.")
    data = replace(data, notes=(*data.notes, *notes))
    if not exact:
        return data
    reasons = {
        names[j]: f"collinear with {listing(names[k] for k in others)}"
        for j, others in exact.items()
    }
    data = replace(
        data,
        features=tuple(feature for feature in data.features if feature.name not in reasons),
        columns_left_out=data.columns_left_out | reasons,
    )
    return data.with_values(data.x.take(np.delete(range(len(names)), list(exact)), axis=1), data.y)
