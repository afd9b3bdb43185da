"""From a table to the numbers that a fit uses, with a record of all that was left out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ravine import wording
from ravine.objectives.objective import Floats, Mask
from ravine.objectives.table import algebra, limits, screening, summaries
from ravine.objectives.table.cells import clean, number
from ravine.objectives.table.columns import Column, interpret
from ravine.objectives.table.numerals import Style
from ravine.objectives.table.sheet import Sheet, unique_names
from ravine.objectives.table.sources import read
from ravine.wording import listing, quote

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
    rows_left_out: tuple[screening.RowsLeftOut, ...] = field(repr=False)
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
    def solution(self) -> tuple[Floats, Floats | None]:
        """A direct solver's weights for the standardised columns, and a direction that separates
        the classes, if there is one."""
        if self.logistic:
            return algebra.newton(self.x, self.y, self.moments)
        return self.moments.whitening() @ self.moments.triangle[:-1, -1], None

    def left_out(self) -> list[str]:
        """A sentence for each reason that cost columns or rows."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.columns_left_out.items():
            by_reason.setdefault(reason, []).append(name)
        columns = [f"Left out {listing(names, 12)}: {why}." for why, names in by_reason.items()]
        return [*columns, *map(str, self.rows_left_out)]

    def with_values(self, x: Floats, y: Floats) -> "Dataset":
        return replace(self, x=x, y=y, moments=algebra.Moments.of(x, y))


def load(
    source: object,
    target: str,
    columns: Names = None,
    exclude: Names = None,
    decimal: str | None = None,
    missing: Missing = None,
    sheet: str | None = None,
) -> Dataset:
    """Read a table and encode it for predicting `target` from the other columns."""
    if (table := read(source, str(target), sheet)) is source:  # Columns are released once read.
        table = replace(table, columns=dict(table.columns))
    target = table.find(target)
    if not len(table.row_numbers):
        raise ValueError(f"{table.name} has a header but no rows.")
    chosen, excluded = _find_all(table, columns), _find_all(table, exclude)
    if target in chosen:
        raise ValueError(f"{quote(target)} is the target, so it cannot also be a feature.")
    codes = _codes_by_column(table, missing, style := Style.of(table, decimal))
    rows, rows_left_out = np.ones(len(table.row_numbers), dtype=bool), []

    def leave_out_rows(lost: Mask, reason: str) -> None:
        if (lost := lost & rows).any():
            rows_left_out.append(screening.RowsLeftOut(reason, table.row_numbers[lost]))
            rows[lost] = False

    def feature(name: str) -> Column:
        raw = table.columns[name]
        return interpret(name, raw, style, codes[name], rows, name in table.categorical)

    outcome = interpret(target, table.columns[target], style, codes[target], None, False)
    left_out = {n: "not chosen" for n in table.columns if chosen and n not in {target, *chosen}}
    left_out |= {name: "excluded" for name in table.columns if name in excluded - {target}}
    names = [name for name in table.columns if name != target and name not in left_out]
    leave_out_rows(summaries.labelled(table, outcome, map(feature, names)), "a total or an average")
    leave_out_rows(~outcome.present, screening.missing_reason(outcome))
    _encode_target(outcome, rows)  # Refuse a hopeless target before the slow part.

    kept = []
    for column in map(feature, names):
        del table.columns[column.name]
        if reason := screening.unusable(column, rows, column.name in chosen):
            left_out[column.name] = reason
        else:
            kept.append(column)
    leave_out_rows(summaries.unlabelled(outcome, kept, rows), "the sum of the rows above")
    left_out |= {} if chosen else screening.too_empty(kept, rows)
    for column in (kept := [column for column in kept if column.name not in left_out]):
        leave_out_rows(~column.present, screening.missing_reason(column))
    y, classes = _encode_target(outcome, rows)
    for column in (outcome, *kept):
        column.values = column.values if rows.all() else column.values[rows]
        if np.ptp(column.values) == 0:
            left_out[column.name] = "constant in the complete rows"
    if not (kept := [column for column in kept if column.name not in left_out]):
        reasons = "; ".join(f"{quote(n)}: {why}" for n, why in list(left_out.items())[:10])
        nothing = f"No column is left to predict {quote(target)} from"
        raise ValueError(f"{nothing} ({reasons or 'it stands alone'}).")

    notes = [note for c in (outcome, *kept) for note in (*c.notes, *screening.suspicions(c))]
    features, references, x = _encode_features(kept)
    record = left_out, tuple(rows_left_out), references, (*table.notes, *notes)
    data = Dataset(table.name, target, classes, features, x, y, algebra.Moments.of(x, y), *record)
    return _without_collinear(data)


def _codes_by_column(table: Sheet, missing: Missing, style: Style) -> dict[str, set[str]]:
    """Each entry is a value, a list such as `-200,NA`, or one for a column: `age=99,999`."""
    codes: dict[str, set[str]] = {name: set() for name in table.columns}
    if isinstance(missing, Mapping):
        missing = [f"{name}={code}" for name, each in missing.items() for code in np.ravel(each)]
    if isinstance(missing, str) or not isinstance(missing, Iterable):
        missing = [] if missing is None else [missing]
    for given in missing:
        where, _, text = str(given).rpartition("=")
        whole = "," in (style.given or style.shown) and number(text)
        for name in [table.find(where)] if where else codes:
            codes[name].update(map(clean, [text] if whole else text.split(",")))
    return codes


def _find_all(table: Sheet, names: Names) -> set[str]:
    found = set()
    for name in [names] if isinstance(names, str) else [] if names is None else names:
        try:
            found.add(table.find(name))
        except ValueError:
            found.update(map(table.find, str(name).split(",")))
    return found


def _encode_target(column: Column, rows: Mask) -> tuple[Floats, tuple[str, ...]]:
    values, name = np.unique(y := column.values[rows]), quote(column.name)
    if len(values) < 2:
        what = "the same value in every usable row" if len(y) else "no value in any usable row"
        raise ValueError(f"The target {name} has {what}, so there is nothing to fit.")
    _check_magnitude(column.name, y)
    labels = (column.levels[int(v)] if column.levels else wording.number(v, 15) for v in values)
    if len(values) == 2:
        return (y == values[1]).astype(np.float64), tuple(labels)
    if column.levels:
        text = f"The target {name} is text with {len(values):,} values: {listing(labels)}."
        raise ValueError(f"{text} It needs numbers in one unit, or two values, besides --missing.")
    return y, ()


def _encode_features(columns: list[Column]) -> tuple[tuple[Feature, ...], dict[str, str], Floats]:
    """Empties `columns` as it goes, so that the table is held twice only meanwhile."""
    levels, references = {}, {}
    for column in (c for c in columns if c.levels and not c.yes_no):
        counts = np.bincount(column.values.astype(np.intp))
        references[column.name] = column.levels[common := counts.argmax()]
        levels[column.name] = {column.levels[j]: j for j in np.flatnonzero(counts) if j != common}
    width, height = sum(len(levels.get(c.name, [0])) for c in columns), len(columns[0].values)
    if width > limits.MAX_FEATURES:
        excess = f"The columns make {width:,} features, and the limit is {limits.MAX_FEATURES:,}."
        raise ValueError(f"{excess} Choose or exclude some of them.")
    limits.check_size(height, width, "With a column for each category, the table")
    x = np.ones((height, width + 1))
    features: list[Feature] = []
    while columns:
        column = columns.pop(0)
        _check_magnitude(name := column.name, column.values)
        each = ((f"{name}={text}", column.values == j) for text, j in levels.get(name, {}).items())
        for label, values in each if name in levels else [(name, column.values)]:
            x[:, len(features) + 1] = values
            nonzero, ones = int(np.count_nonzero(values)), int(np.count_nonzero(values == 1))
            features.append(Feature(label, name, nonzero / height, nonzero == ones))
    names = unique_names(["intercept", *(feature.name for feature in features)])[1:]
    return tuple(replace(f, name=n) for f, n in zip(features, names, strict=True)), references, x


def _check_magnitude(name: str, values: Floats) -> None:
    if not 1 / (most := limits.MAX_MAGNITUDE) <= (largest := np.abs(values).max()) <= most:
        low, high, found = map(wording.number, (1 / most, most, largest))
        raise ValueError(f"{quote(name)} reaches {found}. Rescale the column to {low} … {high}.")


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
    reasons = {names[j]: f"collinear with {listing(names[k] for k in exact[j])}" for j in exact}
    data.columns_left_out.update(reasons)
    features = tuple(feature for feature in data.features if feature.name not in reasons)
    data = replace(data, features=features, notes=(*data.notes, *notes))
    kept = [j for j in range(len(names)) if j not in exact]
    return data.with_values(data.x.take(kept, axis=1), data.y) if exact else data
